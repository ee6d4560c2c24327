# `make bench` measures the server beside its peers; ROWS=latency,fused picks rows or groups, and
# BENCH_FLAGS passes anything else to tests/bench/run.py.

.PHONY: bench
BENCH_PROGRAMS := $(BUILD)/bin/bench_load $(BUILD)/bin/bench_echo
programs: $(BENCH_PROGRAMS)

$(BUILD)/bin/bench_load: $(call objects,$(call sources,tests/bench/load))
$(BUILD)/bin/bench_echo: $(call objects,$(call sources,tests/bench/echo))
$(BENCH_PROGRAMS):
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ -lm

# Triton needs an older NumPy than the other peers. Where it does not install, its row says so.
$(BUILD)/triton:
	@scripts/install-packages venv
	@python3 -m venv $@ && $@/bin/pip install -q nvidia-pytriton==0.7.0 onnxruntime || rm -rf $@

bench: $(BUILD)/bin/tensorpostd $(BENCH_PROGRAMS) | $(BUILD)/triton
	@python=$$(scripts/python-with torch numpy aiohttp uvloop torchvision transformers onnx PIL \
	    sklearn pandas opt_einsum qiskit tritonclient) && \
	    $$python tests/bench/run.py --bin $(BUILD)/bin --rows '$(ROWS)' $(BENCH_FLAGS)
