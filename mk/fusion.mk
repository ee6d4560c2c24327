# The assembler embeds the prelude of generated kernels, so the compiler's list of headers lacks it.
$(BUILD)/obj/kernels/fusion/emit.c.o: kernels/fusion/prelude.cuh
