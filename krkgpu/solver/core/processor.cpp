// Which vector instructions this processor and its operating system allow.
//
// This is a library of its own, which Python asks before it loads one of the builds of the core.

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "export.h"

// Return the place of the best instruction set among those that are built for this architecture.
// On x86-64 that is 0 for the baseline, 1 for AVX2 with FMA, and 2 for AVX-512.
KRKGPU_EXPORT int krkgpu_best_instruction_set() {
#if defined(__x86_64__)
    const auto has_all = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 ||
        !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) {
        return 0;
    }
    // The system has to save the wider registers when it switches between threads.
    constexpr unsigned AVX_STATE = 0x06;
    constexpr unsigned AVX512_STATE = 0xE6;
    unsigned saved = 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!has_all(saved, AVX_STATE) || __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0 ||
        !has_all(ebx, bit_AVX2)) {
        return 0;
    }
    const bool has_avx512 = has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL);
    return has_avx512 && has_all(saved, AVX512_STATE) ? 2 : 1;
#else
    return 0;
#endif
}
