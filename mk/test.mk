# `make test`: installs what is missing, makes each build that is tested, and runs every suite.

.PHONY: test
test:
	@scripts/install-packages build test
	@echo "Building with ASan and UBSan, with TSan$(if $(filter 1,$(CUDA)), and with CUDA)"
	@$(MAKE) $(PARALLEL) -s SANITIZE=address CUDA=0 all build/address/bin/unit_tests
	@$(MAKE) $(PARALLEL) -s SANITIZE=thread CUDA=0 build/thread/bin/unit_tests
ifeq ($(CUDA),1)
	@$(MAKE) $(PARALLEL) -s all build/bin/unit_tests
endif
	@PYTHON=$$(scripts/python-with pytest xdist numpy onnx PIL sklearn) && export PYTHON && \
	    CUDA=$(CUDA) CUDA_HOME=$(CUDA_HOME) scripts/test-all
