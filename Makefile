# Builds tensorpost into build/. Sources are found by folder, so a new file needs no line here.
#
#   CUDA=0              leave the GPU back end out (the default where nvcc or cuDNN 9 is missing)
#   CUDA_ARCHS="90"     the GPU generations to compile for
#   SANITIZE=address    build into build/address with ASan and UBSan; `thread` for TSan

CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(or $(shell command -v nvcc),/usr/local/cuda/bin/nvcc))
NVCC ?= $(CUDA_HOME)/bin/nvcc
HAS_NVCC := $(wildcard $(CUDA_HOME)/bin/nvcc)
HAS_CUDNN := $(wildcard $(addsuffix /cudnn_graph.h,$(CUDA_HOME)/include /usr/include /usr/include/*))
CUDA ?= $(if $(and $(HAS_NVCC),$(HAS_CUDNN)),1,0)
CUDA_ARCHS ?= 75 80 90 100 120
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))

SANITIZER_address := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZER_thread := -fsanitize=thread
# With the sanitizers, -O1 compiles several times more slowly than -Og.
OPTIMIZE ?= $(if $(SANITIZE),-Og -g1 -fno-omit-frame-pointer,-O2 -g)
CUDA_OPTIMIZE ?= -O3 -lineinfo
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-missing-field-initializers -Werror
COMMON := $(OPTIMIZE) $(SANITIZER_$(SANITIZE)) $(WARNINGS) -pthread
CPPFLAGS += -I. -Iclient/include -D_GNU_SOURCE
CFLAGS += -std=c11 $(COMMON) -Wstrict-prototypes -Wmissing-prototypes
CXXFLAGS += -std=c++17 $(COMMON) -fno-exceptions
# An rpath of the old kind also serves the libraries' own needs, which a bundle relies on.
LDFLAGS += $(COMMON) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'

sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cc' -o -name '*.cu' 2>/dev/null))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))
gpu_only = $(filter %.cu %_cuda.c kernels/cuda/%,$(1))

SERVER_LIBS := -lmicrohttpd -lgnutls -ljansson -lopenblas -lxxhash -ljpeg -lpng -lz -lstdc++ -lm
ifeq ($(CUDA),1)
CPPFLAGS += -DTENSORPOST_CUDA -isystem $(CUDA_HOME)/include
SERVER_LIBS += -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 -lcudart -lcublasLt -lcudnn -lnvrtc
SERVER_LIBS += -lcublas -lcusolver
NVCCFLAGS += -std=c++17 $(CUDA_OPTIMIZE) -Werror all-warnings -Xcompiler -Wall,-Wextra
GENERATIONS := $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
usable = $(1)
else
usable = $(filter-out $(call gpu_only,$(1)),$(1))
endif

# Objects are linked directly, not from an archive: ops register themselves and nothing names them.
ENGINE := $(call objects,$(call usable,$(call sources,kernels scheduler api)))
SERVER := $(call objects,$(call sources,server))
UNIT := $(call objects,$(call usable,$(call sources,tests/unit)))

.PHONY: all programs clean
all: programs
programs: $(BUILD)/bin/tensorpostd

$(BUILD)/bin/tensorpostd: $(SERVER) $(ENGINE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(SERVER_LIBS)

$(BUILD)/bin/unit_tests: $(UNIT) $(ENGINE)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(SERVER_LIBS) -lcunit

$(BUILD)/obj/%.c.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.cc.o: %.cc
	@mkdir -p $(@D)
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) $(CPPFLAGS) $(NVCCFLAGS) $(GENERATIONS) -MMD -MP -MF $(@:.o=.d) -c -o $@ $<

# These use instructions that Hopper alone has, and are launched on no other GPU.
$(BUILD)/obj/%_sm90.cu.o: GENERATIONS := -gencode arch=compute_90a,code=sm_90a

clean:
	rm -rf build

-include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
