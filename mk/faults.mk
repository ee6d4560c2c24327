# tensorpostd_faulty: the server with tests/faults/ linked in, for tests that make things go wrong.

FAULT_SOURCES := $(call sources,tests/faults)
WRAPPED := $(if $(FAULT_SOURCES),$(shell sed -nE 's/^WRAP.[^,]*, (\w+),.*/\1/p' $(FAULT_SOURCES)))

$(BUILD)/bin/tensorpostd_faulty: $(call objects,$(FAULT_SOURCES)) $(SERVER) $(ENGINE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(SERVER_LIBS)
