# From a fresh machine to a running server: `make run`, with the server's flags in ARGS.

JOBS ?= $(shell nproc)
# For targets that install first: a second make sees the machine as it then is.
PARALLEL := --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: setup run
setup:
	@scripts/install-packages build

run:
	@scripts/install-packages build run
	@echo "Building $(BUILD)/bin/tensorpostd"
	@$(MAKE) $(PARALLEL) -s $(BUILD)/bin/tensorpostd
	@exec scripts/serve $(BUILD)/bin/tensorpostd $(ARGS)

CUDA_ADVICE := install the CUDA Toolkit 13 and cuDNN 9 (in NVIDIA's apt repository, \
    cuda-toolkit-13-0 and libcudnn9-dev-cuda-13), or set CUDA_HOME to where they are
ifeq ($(CUDA),1)
ifeq ($(and $(HAS_NVCC),$(HAS_CUDNN)),)
$(error CUDA=1, but $(if $(HAS_NVCC),cuDNN 9,nvcc) is missing: $(CUDA_ADVICE))
endif
else ifeq ($(origin CUDA) $(MAKELEVEL),file 0)
ifneq ($(HAS_NVCC)$(wildcard /dev/nvidiactl),)
$(info Building for the CPU alone, as $(if $(HAS_NVCC),cuDNN 9,nvcc) is missing. \
    For the GPU, $(CUDA_ADVICE).)
endif
endif

# Objects depend on these settings as on a header, so installing CUDA later takes effect.
CUDA_STAMP := $(BUILD)/obj/cuda-$(CUDA).stamp
ARCHS_STAMP := $(BUILD)/obj/archs-$(subst $() ,_,$(strip $(CUDA_ARCHS))).stamp
$(ENGINE) $(SERVER) $(UNIT): $(CUDA_STAMP)
$(filter %.cu.o,$(ENGINE) $(UNIT)): $(ARCHS_STAMP)
$(CUDA_STAMP) $(ARCHS_STAMP):
	@mkdir -p $(@D)
	@rm -f $(@D)/$(firstword $(subst -, ,$(@F)))-*.stamp
	@touch $@
