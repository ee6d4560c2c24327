# The assembler embeds the prelude of generated kernels, so the compiler's list of headers lacks it.
$(BUILD)/obj/kernels/fusion/emit.c.o: kernels/fusion/prelude.cuh

# The evaluator's loops are vectorised only at this level, and without branches only with no traps.
ifeq ($(SANITIZE),)
$(call objects,kernels/fusion/cells.c kernels/fusion/scalar.c): CFLAGS += -O3 -fno-trapping-math
endif
