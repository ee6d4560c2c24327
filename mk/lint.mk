# `make lint` runs every check, going on past failures; `make format` mends the layout.
# LLVM's version is fixed because other versions lay code out, and judge it, differently.

CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
# How far the analyser follows a function's paths. Its own default, 225000, takes four times as long.
ANALYZER_NODES ?= 50000

LAYERED := api client kernels scheduler server
native_files = $(call sources,$(1)) $(shell find $(1) -name '*.h' -o -name '*.cuh')
PYTHON_FILES = $(shell find client scripts tests -name '*.py')
TYPED_FOLDERS = $(filter-out client/python/% tests/http/%,$(sort $(dir $(PYTHON_FILES))))
SHELL_FILES = $(shell grep -rlIE '^\#(!.*sh$$| shellcheck shell=)' .ci client docker packaging scripts tests)
TIDIED := $(filter-out %.cu,$(call usable,$(call sources,$(LAYERED) tests)))
LINT_PYTHON = $$(scripts/python-with ruff mypy numpy)
CHECKS := lint-format lint-layers lint-shell lint-python lint-console lint-tidy

.PHONY: lint format $(CHECKS) $(TIDIED:%=tidy/%)
lint:
	@scripts/install-packages build test lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync $(CHECKS)
	@echo "Lint is clean."

format: format-console
	@scripts/install-packages lint
	@$(CLANG_FORMAT) -i $(call native_files,$(LAYERED) tests)
	@$(LINT_PYTHON) -m ruff format -q $(PYTHON_FILES)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(call native_files,$(LAYERED) tests)

lint-layers:
	@python3 scripts/check_layers.py $(call native_files,$(LAYERED))

lint-shell:
	@shellcheck --external-sources $(SHELL_FILES)

# Each folder's scripts import each other by their bare names, so mypy takes a folder at a time.
lint-python:
	@python=$(LINT_PYTHON) || exit; status=0; \
	$$python -m ruff check -q $(PYTHON_FILES) || status=1; \
	$$python -m ruff format -q --check $(PYTHON_FILES) || status=1; \
	$$python -m mypy --no-error-summary --cache-dir build/mypy -p tensorpost || status=1; \
	for folder in $(TYPED_FOLDERS); do \
	    $$python -m mypy --no-error-summary --cache-dir build/mypy $$folder*.py || status=1; \
	done; exit $$status

# `make tidy/FILE` checks one file.
lint-tidy: $(TIDIED:%=tidy/%)
$(TIDIED:%=tidy/%): tidy/%:
	@$(CLANG_TIDY) --quiet $* -- $(CPPFLAGS) -fno-caret-diagnostics \
	    -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) \
	    $(if $(filter %.cc,$*),-std=c++17,-std=c11)
