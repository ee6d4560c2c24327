# `make docs` writes the pages that come from the ops' declarations.

.PHONY: docs
docs: $(BUILD)/bin/tensorpostd
	python3 scripts/ops_table.py $< > $(BUILD)/ops.md
	mv $(BUILD)/ops.md docs/ops.md
