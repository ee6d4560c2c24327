# `make docs` writes the pages that come from the ops' declarations.

.PHONY: docs
docs: $(BUILD)/bin/tensorpostd
	python3 scripts/ops_table.py $< > $(BUILD)/ops.md
	python3 scripts/op_reference.py $< > $(BUILD)/op-reference.md
	mv $(BUILD)/ops.md $(BUILD)/op-reference.md docs/
