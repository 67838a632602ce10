// The processor's vector registers. This is the only file that depends on the instruction set.
//
// It uses the vector extensions of GCC and Clang, and intrinsics where those have no equivalent.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "span.h"

// Arithmetic on lanes has to be inlined and unrolled, or the lanes would not stay in registers.
// Under the sanitizers that would take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define KRKGPU_INLINE inline
#define KRKGPU_UNROLL
#else
#define KRKGPU_INLINE [[gnu::always_inline]] inline
#define KRKGPU_UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(__AVX512F__)
#define KRKGPU_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define KRKGPU_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define KRKGPU_X86(name) _mm_##name
#endif

namespace krkgpu::registers {

#if defined(__AVX512F__)
constexpr Index BYTES = 64;
#elif defined(__AVX2__)
constexpr Index BYTES = 32;
#else
constexpr Index BYTES = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr Index COUNT = 32;
#else
constexpr Index COUNT = 16;
#endif

// A register of T, the same bits as whole numbers, and one that lies anywhere in an array of T.
template <class T>
struct Of;

template <>
struct Of<double> {
    using Bit = std::uint64_t;
    using Values [[gnu::vector_size(BYTES)]] = double;
    using Bits [[gnu::vector_size(BYTES)]] = Bit;
    using Unaligned [[gnu::vector_size(BYTES), gnu::aligned(8)]] = double;
};

template <>
struct Of<float> {
    using Bit = std::uint32_t;
    using Values [[gnu::vector_size(BYTES)]] = float;
    using Bits [[gnu::vector_size(BYTES)]] = Bit;
    using Unaligned [[gnu::vector_size(BYTES), gnu::aligned(4)]] = float;
};

template <class Register>
constexpr std::size_t LANES = sizeof(Register) / sizeof(Register{}[0]);

template <class Register>
constexpr bool HOLDS_DOUBLES = sizeof(Register{}[0]) == sizeof(double);

// Return a * b + c, rounded once where the processor can. The compiler is told not to fuse anything
// by itself, so a formula gives the same bits wherever it is inlined.
template <class Register>
KRKGPU_INLINE Register multiply_add(Register a, Register b, Register c) {
#if defined(__FMA__)
    if constexpr (HOLDS_DOUBLES<Register>) {
        return KRKGPU_X86(fmadd_pd)(a, b, c);
    } else {
        return KRKGPU_X86(fmadd_ps)(a, b, c);
    }
#elif defined(__aarch64__)
    if constexpr (HOLDS_DOUBLES<Register>) {
        return vfmaq_f64(c, a, b);
    } else {
        return vfmaq_f32(c, a, b);
    }
#else
    return a * b + c;
#endif
}

// The same for one number, with the same rounding.
KRKGPU_INLINE double multiply_add(double a, double b, double c) {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_fma(a, b, c);
#else
    return a * b + c;
#endif
}

// Return a > b ? a : b, lane by lane.
template <class Register>
KRKGPU_INLINE Register larger(Register a, Register b) {
#if defined(__AVX512F__)  // GCC 12 warns falsely of the form without a mask.
    if constexpr (HOLDS_DOUBLES<Register>) {
        return _mm512_maskz_max_pd(0xFF, a, b);
    } else {
        return _mm512_maskz_max_ps(0xFFFF, a, b);
    }
#elif defined(__x86_64__)
    if constexpr (HOLDS_DOUBLES<Register>) {
        return KRKGPU_X86(max_pd)(a, b);
    } else {
        return KRKGPU_X86(max_ps)(a, b);
    }
#else
    return a > b ? a : b;
#endif
}

// Return a < b ? a : b, lane by lane.
KRKGPU_INLINE Of<double>::Values smaller(Of<double>::Values a, Of<double>::Values b) {
#if defined(__AVX512F__)
    return _mm512_maskz_min_pd(0xFF, a, b);
#elif defined(__x86_64__)
    return KRKGPU_X86(min_pd)(a, b);
#else
    return a < b ? a : b;
#endif
}

// Return a number in which bit k says whether a < b in lane k.
KRKGPU_INLINE std::uint64_t less_bits(Of<double>::Values a, Of<double>::Values b) {
#if defined(__AVX512F__)
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#elif defined(__x86_64__)
    const auto is_less = reinterpret_cast<Of<double>::Values>(a < b);
    return static_cast<std::uint64_t>(KRKGPU_X86(movemask_pd)(is_less));
#else
    const auto is_less = a < b;
    return static_cast<std::uint64_t>((is_less[0] & 1) | (is_less[1] & 2));
#endif
}

// Return these lanes of a and b, which are numbered through, from a's first to b's last.
template <std::size_t... LANE, class Register>
KRKGPU_INLINE Register pick(Register a, Register b) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, LANE...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){LANE...});
#endif
}

template <std::size_t FIRST, class Register, std::size_t... K>
KRKGPU_INLINE Register every_other(Register a, Register b, std::index_sequence<K...> /*lanes*/) {
    return pick<(2 * K + FIRST)...>(a, b);
}

// Return every other lane of a and then of b, from lane FIRST on.
template <std::size_t FIRST, class Register>
KRKGPU_INLINE Register every_other(Register a, Register b) {
    return every_other<FIRST>(a, b, std::make_index_sequence<LANES<Register>>());
}

template <std::size_t DISTANCE, class Register, std::size_t... K>
KRKGPU_INLINE Register swapped(Register a, std::index_sequence<K...> /*lanes*/) {
    return pick<(K ^ DISTANCE)...>(a, a);
}

// Combine the upper half of the lanes with the lower half, and so on until one is left.
template <class Register, class Combine, std::size_t DISTANCE = LANES<Register> / 2>
KRKGPU_INLINE auto fold(Register a, Combine combine) {
    if constexpr (DISTANCE == 0) {
        return a[0];
    } else {
        const Register other = swapped<DISTANCE>(a, std::make_index_sequence<LANES<Register>>());
        return fold<Register, Combine, DISTANCE / 2>(combine(a, other), combine);
    }
}

// Tell the processor that this thread is only waiting.
inline void pause() {
#if defined(__x86_64__)
    _mm_pause();
#endif
}

}  // namespace krkgpu::registers
