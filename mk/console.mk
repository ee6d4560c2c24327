# The console and the OpenAPI description, whose files the assembler embeds; the console's checks.

TSC ?= tsc
# Debian has no Biome, so it comes from conda-forge. Other versions lay code out differently.
BIOME_VERSION := 2.4.10
BIOME ?= build/biome/bin/biome

$(BUILD)/obj/api/route_console.c.o: $(wildcard api/console/*)
$(BUILD)/obj/api/openapi/document.c.o: $(wildcard api/openapi/*.json)

.PHONY: lint-console format-console
lint-console: $(BIOME)
	@$(TSC) -p api/console/jsconfig.json
	@cd api/console && $(abspath $(BIOME)) ci --error-on-warnings --colors=off

format-console: $(BIOME)
	@cd api/console && $(abspath $(BIOME)) check --write --colors=off

build/biome/bin/biome:
	@command -v micromamba >/dev/null || \
	    { echo "Install micromamba, or give the path of Biome $(BIOME_VERSION) as BIOME="; exit 1; }
	@micromamba create -y -q -p $(abspath build/biome) -c conda-forge biome=$(BIOME_VERSION)
