# The console and the OpenAPI description, whose files the assembler embeds, and the console's checks.

TSC ?= tsc
BIOME ?= biome

$(BUILD)/obj/api/route_console.c.o: $(wildcard api/console/*)
$(BUILD)/obj/api/openapi/document.c.o: $(wildcard api/openapi/*.json)

.PHONY: lint-console format-console
lint-console:
	@$(TSC) -p api/console/jsconfig.json
	@cd api/console && $(BIOME) ci --error-on-warnings --colors=off

format-console:
	@cd api/console && $(BIOME) check --write --colors=off
