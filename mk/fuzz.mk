# `make fuzz FUZZER=csv SECONDS=600` runs one of libFuzzer's targets; without FUZZER, each in turn.
# FUZZ_FLAGS passes anything else to libFuzzer. `fuzz_replay` runs the targets in any other build.

FUZZ_CC ?= clang-14
FUZZ_CXX ?= clang++-14
FUZZER ?= request npy safetensors onnx csv qasm forest fusion
SECONDS ?= 60

FUZZ_ENTRIES := tests/fuzz/libfuzzer.c tests/fuzz/replay.c
FUZZ_TARGETS := $(call objects,$(filter-out $(FUZZ_ENTRIES),$(call sources,tests/fuzz)) \
    $(addprefix tests/unit/,fusion_graphs.c fusion_random.c random.c run_graph.c))

.PHONY: fuzz
programs: $(BUILD)/bin/fuzz_replay

fuzz:
	@scripts/install-packages build fuzz
	@$(MAKE) $(PARALLEL) -s SANITIZE=fuzz CUDA=0 build/fuzz/bin/fuzzer
	@$$(scripts/python-with numpy onnx) tests/fuzz/seeds.py build/fuzz
	@for name in $(FUZZER); do tests/fuzz/run $$name $(SECONDS) $(FUZZ_FLAGS) || exit; done

$(BUILD)/bin/fuzz_replay: $(call objects,tests/fuzz/replay.c) $(FUZZ_TARGETS) $(ENGINE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(SERVER_LIBS)

ifeq ($(SANITIZE),fuzz)
CC := $(FUZZ_CC)
CXX := $(FUZZ_CXX)
# GCC's warnings are the ones that count. Unlike GCC, this clang does not say that ASan is on.
FUZZ_CHECKS := $(SANITIZER_address) -Wno-error -w -fsanitize=fuzzer-no-link
CFLAGS += $(FUZZ_CHECKS)
CXXFLAGS += $(FUZZ_CHECKS)
$(call objects,kernels/core/region.c): CFLAGS += -D__SANITIZE_ADDRESS__
# What a loop over elements compares tells the fuzzer nothing, and costs half of its time.
$(filter $(call objects,kernels/fusion/% kernels/core/dtype.c kernels/core/minifloat.c \
    tests/unit/%),$(ENGINE) $(FUZZ_TARGETS)): CFLAGS += -fno-sanitize-coverage=trace-cmp

$(BUILD)/bin/fuzzer: $(call objects,tests/fuzz/libfuzzer.c) $(FUZZ_TARGETS) $(ENGINE)
	@mkdir -p $(@D)
	$(CXX) $(LDFLAGS) $(SANITIZER_address) -fsanitize=fuzzer -o $@ $^ $(SERVER_LIBS)
endif
