# The client library, the command, the examples and their tests. `make client` leaves the command
# out, and needs only libcurl and jansson.

OBJCOPY ?= objcopy
CLIENT_SONAME := libtensorpost.so.0
CLIENT_LIBS := -lcurl -ljansson
CLIENT := $(call objects,$(call sources,client/src))
CLIENT_TESTS := $(call objects,$(call sources,tests/client) client/src/arena.c client/src/value.c)
EXAMPLES := $(patsubst client/examples/%.c,$(BUILD)/bin/example_%,$(wildcard client/examples/*.c))

# The command reads files with the server's own code, and JSON with the library's. It takes the
# former from an archive, and so only the parts that it uses.
COMMAND := $(call objects,$(call sources,client/cli) \
    $(patsubst %,client/src/%.c,arena failure value verbatim))
COMMAND_FORMATS := $(filter-out api/formats/onnx/%,$(call sources,api/formats)) \
    $(patsubst %,kernels/core/%.c,buffer dtype error host minifloat names parallel region shape tensor text)

.PHONY: client
client: $(BUILD)/lib/libtensorpost.so $(BUILD)/lib/libtensorpost.a $(EXAMPLES)
programs: client $(BUILD)/bin/tensorpost $(BUILD)/bin/client_tests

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

$(BUILD)/obj/libformats.a: $(call objects,$(COMMAND_FORMATS))
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/bin/tensorpost: $(COMMAND) $(BUILD)/obj/libformats.a $(BUILD)/lib/libtensorpost.a
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS) -lxxhash -lstdc++ -lm -ldl

$(EXAMPLES): $(BUILD)/bin/example_%: $(BUILD)/obj/client/examples/%.c.o $(BUILD)/lib/libtensorpost.so
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $< -L$(BUILD)/lib -ltensorpost

$(BUILD)/bin/client_tests: $(CLIENT_TESTS) $(BUILD)/lib/libtensorpost.a
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS) -lcunit -lm

programs bench: $(BUILD)/bin/bench_client
$(BUILD)/bin/bench_client: $(call objects,$(call sources,tests/bench/client)) $(BUILD)/lib/libtensorpost.a
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS)
