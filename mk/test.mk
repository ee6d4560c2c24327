# `make test`: installs what is missing, makes each build that is tested, and runs every suite.

TEST_PROGRAMS := unit_tests tensorpostd_faulty
TEST_MODULES := pytest xdist numpy onnx PIL sklearn pandas qiskit cirq schemathesis \
    openapi_spec_validator

.PHONY: test
test:
	@scripts/install-packages build test
	@echo "Building with ASan and UBSan, with TSan$(if $(filter 1,$(CUDA)), and with CUDA)"
	@$(MAKE) $(PARALLEL) -s SANITIZE=address CUDA=0 all $(TEST_PROGRAMS:%=build/address/bin/%)
	@$(MAKE) $(PARALLEL) -s SANITIZE=thread CUDA=0 build/thread/bin/unit_tests
ifeq ($(CUDA),1)
	@$(MAKE) $(PARALLEL) -s all $(TEST_PROGRAMS:%=build/bin/%)
endif
	@PYTHON=$$(scripts/python-with $(TEST_MODULES)) && export PYTHON && \
	    CUDA=$(CUDA) CUDA_HOME=$(CUDA_HOME) scripts/test-all
