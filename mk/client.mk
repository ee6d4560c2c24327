# The client library, its examples and its tests. `make client` needs only libcurl and jansson.

OBJCOPY ?= objcopy
CLIENT_SONAME := libtensorpost.so.0
CLIENT_LIBS := -lcurl -ljansson
CLIENT := $(call objects,$(call sources,client/src))
CLIENT_TESTS := $(call objects,$(call sources,tests/client))
EXAMPLES := $(patsubst client/examples/%.c,$(BUILD)/bin/example_%,$(wildcard client/examples/*.c))

.PHONY: client
client: $(BUILD)/lib/libtensorpost.so $(BUILD)/lib/libtensorpost.a $(EXAMPLES)
programs: client $(BUILD)/bin/client_tests

$(CLIENT): CFLAGS += -fPIC

# One object whose only global names are tp_*, so that neither library clashes with a user's names.
$(BUILD)/obj/libtensorpost.o: $(CLIENT)
	$(LD) -r -o $@ $^
	$(OBJCOPY) --wildcard --keep-global-symbol='tp_*' $@

$(BUILD)/lib/libtensorpost.a: $(BUILD)/obj/libtensorpost.o
	@mkdir -p $(@D)
	$(AR) rcs $@ $<

$(BUILD)/lib/$(CLIENT_SONAME): $(BUILD)/obj/libtensorpost.o
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -Wl,-soname,$(CLIENT_SONAME) -o $@ $< $(CLIENT_LIBS)

$(BUILD)/lib/libtensorpost.so: $(BUILD)/lib/$(CLIENT_SONAME)
	ln -sf $(CLIENT_SONAME) $@

$(EXAMPLES): $(BUILD)/bin/example_%: $(BUILD)/obj/client/examples/%.c.o $(BUILD)/lib/libtensorpost.so
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $< -L$(BUILD)/lib -ltensorpost

$(BUILD)/bin/client_tests: $(CLIENT_TESTS) $(BUILD)/lib/libtensorpost.a
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS) -lcunit -lm
