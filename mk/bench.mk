# `make bench` measures the server beside its peers; ROWS=latency,fused picks rows or groups, and
# BENCH_FLAGS passes anything else to tests/bench/run.py.

.PHONY: bench
programs: $(BUILD)/bin/bench_load

$(BUILD)/bin/bench_load: $(call objects,$(call sources,tests/bench/load))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ -lm

bench: $(BUILD)/bin/tensorpostd $(BUILD)/bin/bench_load
	@python=$$(scripts/python-with torch numpy aiohttp uvloop torchvision transformers onnx PIL \
	    sklearn pandas opt_einsum qiskit tritonclient) && \
	    $$python tests/bench/run.py --bin $(BUILD)/bin --rows '$(ROWS)' $(BENCH_FLAGS)
