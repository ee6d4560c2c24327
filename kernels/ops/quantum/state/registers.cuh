// Fused gates on the amplitudes that one thread holds. Registers cannot be indexed at run time, so
// each pair of a target and a selector has its own unrolled code.
#pragma once

#include <type_traits>

#include "kernels/ops/quantum/state/launchers.h"

template <typename Real> using Complex = std::conditional_t<sizeof(Real) == 8, double2, float2>;

template <typename Real> struct alignas(16) GateMatrix { Complex<Real> at[4]; };

// Each result's last operation reads the register that it writes, so nothing has to be moved.
template <typename Real>
__device__ __forceinline__ void turn_pair(const GateMatrix<Real> &m, Complex<Real> &a,
                                          Complex<Real> &b) {
    Real ax = fma(-m.at[0].y, a.y, fma(-m.at[1].y, b.y, m.at[1].x * b.x));
    Real ay = fma(m.at[0].y, a.x, fma(m.at[1].y, b.x, m.at[1].x * b.y));
    Real bx = fma(-m.at[3].y, b.y, fma(-m.at[2].y, a.y, m.at[2].x * a.x));
    Real by = fma(m.at[3].y, b.x, fma(m.at[2].y, a.x, m.at[2].x * a.y));
    a.x = fma(m.at[0].x, a.x, ax);
    a.y = fma(m.at[0].x, a.y, ay);
    b.x = fma(m.at[3].x, b.x, bx);
    b.y = fma(m.at[3].x, b.y, by);
}

// A gate of a pass, and its two matrices.
template <typename Real> struct Cursor {
    const RegisterGate *gate;
    const GateMatrix<Real> *sides;

    __device__ __forceinline__ void advance() {
        gate++;
        sides += 2;
    }

    __device__ __forceinline__ bool side(uint32_t coordinate) const {
        return coordinate & gate->selector;
    }

    // The product of the gate and those linked to it, at the last of which it stops.
    __device__ __forceinline__ GateMatrix<Real> take_linked(uint32_t coordinate) {
        GateMatrix<Real> product = sides[side(coordinate)];
#pragma unroll 1
        for (int links = gate->links; links > 0; links--) {
            advance();
            GateMatrix<Real> next = sides[side(coordinate)];
            turn_pair(next, product.at[0], product.at[2]);
            turn_pair(next, product.at[1], product.at[3]);
        }
        return product;
    }
};

// 2^QUBITS amplitudes of the state, and in a backward pass as many of the adjoint.
template <typename Real, int QUBITS, bool BACKWARD> struct Registers {
    static constexpr int COUNT = 1 << QUBITS;
    static constexpr int VECTORS = BACKWARD ? 2 : 1;

    Complex<Real> held[VECTORS][COUNT];
    Real moments[GATE_MOMENTS];

    __device__ __forceinline__ void add_moments(int low, int high, Real *sums) const {
        Complex<Real> a = held[0][low], b = held[0][high];
        Complex<Real> p = held[VECTORS - 1][low], q = held[VECTORS - 1][high];
        sums[0] = fma(a.y, p.x, fma(-a.x, p.y, sums[0]));
        sums[1] = fma(b.y, q.x, fma(-b.x, q.y, sums[1]));
        sums[2] = fma(a.x, q.x, fma(a.y, q.y, fma(-p.x, b.x, fma(-p.y, b.y, sums[2]))));
        sums[3] = fma(a.y, q.x, fma(-a.x, q.y, fma(-p.y, b.x, fma(p.x, b.y, sums[3]))));
    }

    // On the pairs for which `chosen(pair, index of its lower amplitude)` holds.
    template <int TARGET, typename Chosen>
    __device__ __forceinline__ void turn(const GateMatrix<Real> matrix, Real *sums, Chosen chosen) {
#pragma unroll
        for (int pair = 0; pair < COUNT / 2; pair++) {
            int low = pair + (pair >> TARGET << TARGET), high = low + (1 << TARGET);
            if (!chosen(pair, low))
                continue;
            if constexpr (BACKWARD)
                add_moments(low, high, sums);
#pragma unroll
            for (int vector = 0; vector < VECTORS; vector++)
                turn_pair(matrix, held[vector][low], held[vector][high]);
        }
    }

    template <int TARGET, int SELECTOR>
    __device__ __forceinline__ void apply(Cursor<Real> &cursor, uint32_t coordinate) {
        const RegisterGate *gate = cursor.gate;
        const GateMatrix<Real> *sides = cursor.sides;

        if constexpr (TARGET >= QUBITS) {
            __builtin_unreachable();
        } else if constexpr (SELECTOR == STAGE_MAX_QUBITS) {
            unsigned pairs = (coordinate & gate->controls) == gate->values ? gate->pairs : 0;
            turn<TARGET>(sides[0], moments, [=](int pair, int) { return pairs >> pair & 1; });
        } else if constexpr (SELECTOR == TARGET && BACKWARD) {
            bool side = cursor.side(coordinate);
            Real sums[4] = {};
            turn<TARGET>(sides[side], sums, [](int, int) { return true; });
#pragma unroll
            for (int i = 0; i < GATE_MOMENTS; i++)
                moments[i] = side == (i >= 4) ? sums[i % 4] : 0;
        } else if constexpr (SELECTOR == TARGET) {
            turn<TARGET>(cursor.take_linked(coordinate), moments, [](int, int) { return true; });
        } else if constexpr (SELECTOR < QUBITS) {
            turn<TARGET>(sides[0], moments, [](int, int low) { return !(low >> SELECTOR & 1); });
            turn<TARGET>(sides[1], moments + 4, [](int, int low) { return low >> SELECTOR & 1; });
        } else {
            __builtin_unreachable();
        }
    }

    // Applies the cursor's gate, and in a forward pass those linked to it.
    __device__ __forceinline__ void apply(Cursor<Real> &cursor, uint32_t coordinate) {
#pragma unroll
        for (int i = 0; BACKWARD && i < GATE_MOMENTS; i++)
            moments[i] = 0;
#define VARIANT(target, selector)        \
    case GATE_VARIANT(target, selector): \
        return apply<target, selector>(cursor, coordinate)
#define VARIANTS(target) \
    VARIANT(target, 0);  \
    VARIANT(target, 1);  \
    VARIANT(target, 2);  \
    VARIANT(target, 3);  \
    VARIANT(target, STAGE_MAX_QUBITS)
        switch (cursor.gate->variant) {
            VARIANTS(0);
            VARIANTS(1);
            VARIANTS(2);
            VARIANTS(3);
        default:
            __builtin_unreachable();
        }
#undef VARIANTS
#undef VARIANT
    }

    // Sums the moments over the warp. Lanes trade halves, so lane 4 i ends up with moment i.
    __device__ __forceinline__ Real warp_moment() {
#pragma unroll
        for (int half = GATE_MOMENTS / 2; half > 0; half /= 2) {
            bool upper = threadIdx.x & 4 * half;
#pragma unroll
            for (int i = 0; i < half; i++) {
                Real given = upper ? moments[i] : moments[i + half];
                Real kept = upper ? moments[i + half] : moments[i];
                moments[i] = kept + __shfl_xor_sync(~0U, given, 4 * half);
            }
        }
        Real sum = moments[0] + __shfl_xor_sync(~0U, moments[0], 2);
        return sum + __shfl_xor_sync(~0U, sum, 1);
    }
};
