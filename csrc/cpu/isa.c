#include "cpu/isa.h"

const char *const ISA_NAMES[ISA_COUNT] = {"portable", "avx2", "avx512"};
HOT_DATA Isa active_isa;

// These checks must cover the compiler flags in setup.py. Every CPU with AVX2 has F16C.
static Isa best_isa(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
        !__builtin_cpu_supports("fma"))
        return ISA_PORTABLE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? ISA_AVX512 : ISA_AVX2;
#else
    return ISA_PORTABLE;
#endif
}

void isa_select(Isa cap) { active_isa = (Isa)least(best_isa(), cap); }
