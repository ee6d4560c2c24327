// The start of every generated kernel's source, after the type `Index`. It is compiled by NVRTC
// with all functions on the device, includes nothing, and works from sm_75 up.

#define INLINE __forceinline__

// Arrays stay in registers only while every index into them is a constant.
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

typedef long long i64;
typedef unsigned long long u64;

template <class To, class From> INLINE To reinterpret(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// ---- What the formulas of scalar_table.h may call ----

INLINE unsigned bits(int x) {
    return x;
}
INLINE unsigned bits(unsigned x) {
    return x;
}
INLINE u64 bits(i64 x) {
    return x;
}
INLINE u64 bits(u64 x) {
    return x;
}

template <class T> INLINE T quotient(T x, T y) {
    if (T(-1) < T(1) && y == T(-1))
        return 0 - bits(x);
    return y == 0 ? 0 : x / y;
}

template <class T> INLINE T power(T base, T exponent) {
    if (i64(exponent) < 0 && base != 1 && base != T(-1))
        return 0;
    auto result = bits(T(1));
    auto square = bits(base);
    for (auto rest = bits(exponent); rest != 0; rest >>= 1) {
        if (rest & 1)
            result *= square;
        square *= square;
    }
    return result;
}

INLINE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}

INLINE float quick_sigmoid(float x) {
    float y = 1 + quick_exp2(x * -1.44269504f);
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(y));
    return y;
}

// The polynomial is a minimax fit of log2(cdf(-a)). Fitting the logarithm keeps the relative error
// small far into the tail: under 7e-5 up to 5.5, where FP16 ends, and under 7e-4 beyond.
INLINE float quick_normal_cdf(float x) {
    const float terms[] = {-1.95867119e-6f, 5.26323493e-5f, -8.01091432e-4f, 7.76735693e-3f,
                           -5.19194305e-2f, -0.461077541f,  -1.150002f,      -1.00009561f};
    float a = fminf(fabsf(x), 14);
    float logarithm = 3.1199157e-8f;
    EACH(i, 8) logarithm = fmaf(logarithm, a, terms[i]);
    float tail = quick_exp2(logarithm);
    return x < 0 ? tail : 1 - tail;
}

// ---- Datatypes. Each has a Stored form in memory, and a Value that arithmetic is done on ----

// A float that rounds to a narrower type as `x` itself would: the bits that it has no room for
// collapse into its last one.
INLINE float sticky(float x) {
    return x;
}
INLINE float sticky(double x) {
    float near = float(x);
    if (near == x || isnan(x))
        return near;
    return reinterpret<float>((reinterpret<unsigned>(near) - (fabs(near) > fabs(x))) | 1);
}
INLINE float sticky(u64 x) {
    return sticky(double(x >> 53 != 0 && (x & 0x7ff) != 0 ? (x & ~0x7ffULL) | 0x800 : x));
}
INLINE float sticky(i64 x) {
    return x < 0 ? -sticky(0 - bits(x)) : sticky(bits(x));
}
INLINE float sticky(int x) {
    return sticky(double(x));
}
INLINE float sticky(unsigned x) {
    return sticky(double(x));
}

template <class S, class V> struct Plain {
    typedef S Stored;
    typedef V Value;
    static constexpr bool PAIRS = false; // whether it has encode_pair
    static INLINE V decode(S stored) {
        return stored;
    }
    static INLINE S encode(V value) {
        return S(value);
    }
    template <class X> static INLINE V cast(X x) {
        return S(x);
    }
};

template <class S, class V> struct Integer : Plain<S, V> {
    template <class X> static INLINE V cast(X x) {
        if constexpr (X(0.5) == 0) {
            return S(x);
        } else {
            constexpr bool is_signed = S(-1) < S(1);
            constexpr S highest = S(~0ULL >> (64 - 8 * sizeof(S) + is_signed));
            constexpr S lowest = S(~highest);
            if (isnan(x))
                return 0;
            return x >= X(highest) ? highest : (x <= X(lowest) ? lowest : S(x));
        }
    }
};

struct BOOL : Plain<unsigned char, unsigned> {
    template <class X> static INLINE unsigned cast(X x) {
        return x != 0;
    }
};

typedef Integer<signed char, int> INT8;
typedef Integer<short, int> INT16;
typedef Integer<int, int> INT32;
typedef Integer<i64, i64> INT64;
typedef Integer<unsigned char, unsigned> UINT8;
typedef Integer<unsigned short, unsigned> UINT16;
typedef Integer<unsigned, unsigned> UINT32;
typedef Integer<u64, u64> UINT64;
typedef Plain<float, float> FP32;
typedef Plain<double, double> FP64;

struct FP16 : Plain<unsigned short, float> {
    static constexpr bool PAIRS = true;
    static INLINE float decode(Stored stored) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored));
        return value;
    }
    static INLINE Stored encode(float value) {
        Stored stored;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(value));
        return stored;
    }
    static INLINE unsigned encode_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        return encode(low) | unsigned(encode(high)) << 16;
#endif
    }
    template <class X> static INLINE float cast(X x) {
        return decode(encode(sticky(x)));
    }
};

// Drops the low bits of a float's pattern, rounding to nearest even.
INLINE unsigned shift_rounding(unsigned pattern, int dropped) {
    return (pattern + (1u << (dropped - 1)) - 1 + (pattern >> dropped & 1)) >> dropped;
}

struct BF16 : Plain<unsigned short, float> {
    static constexpr bool PAIRS = true;
    static INLINE float decode(unsigned stored) {
        return reinterpret<float>(stored << 16);
    }
    static INLINE unsigned encode_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        auto half = [](float x) {
            return isnan(x) ? 0x7fff : shift_rounding(reinterpret<unsigned>(x), 16);
        };
        return half(low) | half(high) << 16;
#endif
    }
    static INLINE Stored encode(float value) {
        return Stored(encode_pair(value, 0));
    }
    // A pair whose low half is zero is the rounded float itself, in one instruction.
    template <class X> static INLINE float cast(X x) {
        return reinterpret<float>(encode_pair(0, sticky(x)));
    }
};

// The code after LARGEST is infinity where the format has one; all later codes are NaN.
template <int MANTISSA, int BIAS, unsigned LARGEST> struct Float8 : Plain<unsigned char, float> {
    static constexpr float SMALLEST = 1.0f / (1 << (BIAS - 1 + MANTISSA));
    static constexpr unsigned REBIAS = (127 - BIAS) << MANTISSA;
    static INLINE float decode(unsigned stored) {
        unsigned code = stored & 0x7f;
        float value = reinterpret<float>((code + REBIAS) << (23 - MANTISSA));
        if (code < 1 << MANTISSA)
            value = code * SMALLEST;
        if (code > LARGEST)
            value = reinterpret<float>(code == 0x7c ? 0x7f800000 : 0x7fc00000);
        return stored & 0x80 ? -value : value;
    }
    static INLINE unsigned char encode(float value, bool saturate = false) {
        if (isnan(value))
            return 0x7f;
        float size = fabsf(value);
        unsigned code = size < SMALLEST * (1 << MANTISSA)
                            ? unsigned(rintf(size * (1 / SMALLEST)))
                            : shift_rounding(reinterpret<unsigned>(size), 23 - MANTISSA) - REBIAS;
        if (code > LARGEST)
            code = saturate ? LARGEST : LARGEST + 1;
        return code | (reinterpret<unsigned>(value) >> 24 & 0x80);
    }
    template <class X> static INLINE float cast(X x) {
        return decode(encode(sticky(x)));
    }
    template <class X> static INLINE float saturate(X x) {
        return decode(encode(sticky(x), true));
    }
};

typedef Float8<3, 7, 0x7e> FP8E4M3;
typedef Float8<2, 15, 0x7b> FP8E5M2;

// ---- Memory ----

// From Hopper on, a kernel is launched while the one before it still runs. This waits for that
// one's results, and then lets the next be launched.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <bool WHOLE_WORDS, class Stored> struct WordOf { typedef Stored Type; };
template <class Stored> struct WordOf<true, Stored> { typedef unsigned Type; };

// N neighbouring elements, moved by accesses of up to 16 bytes. Narrow ones share registers.
template <class Type, int N> struct Pack {
    typedef typename Type::Stored Stored;
    static constexpr int BYTES = N * sizeof(Stored);
    typedef typename WordOf<(sizeof(Stored) < 4 && BYTES >= 4), Stored>::Type Word;
    static constexpr int SHARING = sizeof(Word) / sizeof(Stored);
    static constexpr int BITS = 8 * sizeof(Stored);

    alignas(BYTES < 16 ? BYTES : 16) Word words[N / SHARING];

    INLINE void load(const Stored *address) {
        *this = *(const Pack *)address;
    }
    INLINE typename Type::Value get(int e) const {
        if constexpr (SHARING == 1)
            return Type::decode(words[e]);
        else
            return Type::decode(Stored(words[e / SHARING] >> (e % SHARING * BITS)));
    }
    static INLINE void store(Stored *address, const typename Type::Value *values) {
        Pack pack = {};
        if constexpr (SHARING == 1) {
            EACH(e, N) pack.words[e] = Type::encode(values[e]);
        } else if constexpr (Type::PAIRS) {
            EACH(w, N / 2) pack.words[w] = Type::encode_pair(values[2 * w], values[2 * w + 1]);
        } else {
            EACH(e, N) {
                unsigned code = Type::encode(values[e]) & ((1u << BITS) - 1);
                pack.words[e / SHARING] |= code << (e % SHARING * BITS);
            }
        }
        *(Pack *)address = pack;
    }
};

// An axis's size, with the multiplier and shift that divide indices below 2^31 by it.
struct Axis {
    Index size, multiplier, shift;
    INLINE Index divide(Index index) const {
        if constexpr (sizeof(Index) == 4)
            return (__umulhi(index, multiplier) + index) >> shift;
        else
            return index / size;
    }
};

// `inner` is every axis but the first.
template <int RANK>
INLINE Index offset_of(Index index, const Axis (&inner)[RANK - 1], const Index (&strides)[RANK]) {
    Index offset = 0;
    EACH(k, RANK - 1) {
        const Axis &axis = inner[RANK - 2 - k];
        Index rest = axis.divide(index);
        offset += (index - rest * axis.size) * strides[RANK - 1 - k];
        index = rest;
    }
    return offset + index * strides[0];
}

struct Fault {
    i64 step, value;
};

// As in kernels/core/fault.h.
INLINE void raise_fault(Fault *fault, i64 step, i64 value) {
    if (fault->step != 0)
        return;
    *fault = {step, value};
    __threadfence_system();
}

// ---- Reductions. A team is the threads that share a row; all of them get its total ----

constexpr Index NOWHERE = ~Index(0);

template <class T> struct Found {
    T value;
    Index position;
};

template <bool LARGEST, bool LAST, class T> INLINE Found<T> better(Found<T> a, Found<T> b) {
    bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    bool tie = a.value == b.value || (a_is_nan && b_is_nan);
    bool a_wins = tie ? (a.position > b.position) == LAST
                      : a_is_nan || (LARGEST ? a.value > b.value : a.value < b.value);
    return b.position == NOWHERE || (a_wins && a.position != NOWHERE) ? a : b;
}

template <class T> INLINE T exchange(T value, unsigned distance) {
    return __shfl_xor_sync(0xffffffff, value, distance);
}

template <class T> INLINE Found<T> exchange(Found<T> found, unsigned distance) {
    return {exchange(found.value, distance), exchange(found.position, distance)};
}

template <class T, class Merge> INLINE T merge_lanes(T total, unsigned lanes, Merge merge) {
    EACH(level, 5) {
        if (1u << level < lanes)
            total = merge(total, exchange(total, 1u << level));
    }
    return total;
}

// The team lies along x: a power of two up to a warp, or whole warps that fill the block.
// `slots` has 32 entries that nothing else uses.
template <class T, class Merge> INLINE T merge_row(T total, T identity, T *slots, Merge merge) {
    if (blockDim.x <= 32)
        return merge_lanes(total, blockDim.x, merge);
    unsigned lane = threadIdx.x % 32;
    total = merge_lanes(total, 32, merge);
    if (lane == 0)
        slots[threadIdx.x / 32] = total;
    __syncthreads();
    return merge_lanes(lane < blockDim.x / 32 ? slots[lane] : identity, 32, merge);
}

// The team lies along y, and is a power of two. `slots` has an entry for each thread.
template <class T, class Merge> INLINE T merge_column(T total, T, T *slots, Merge merge) {
    if (blockDim.y == 1)
        return total;
    T *own = &slots[threadIdx.y * blockDim.x + threadIdx.x];
    *own = total;
    __syncthreads();
    for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
        if (threadIdx.y < half)
            *own = merge(*own, own[half * blockDim.x]);
        __syncthreads();
    }
    total = slots[threadIdx.x];
    __syncthreads();
    return total;
}
