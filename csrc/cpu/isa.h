// The choice of instruction set. Each file in loops/ is compiled once for each, with ISA defined.
#pragma once

#include "core/base.h"

typedef enum { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_COUNT } Isa;

extern const char *const ISA_NAMES[ISA_COUNT];
extern Isa active_isa;

// Selects the best that this CPU has, up to `cap`.
void isa_select(Isa cap);

// The name under which a file in loops/ defines its table of functions.
#define THIS_ISA(name) PASTE(name##_, ISA)

#ifdef __x86_64__
#define DECLARE_LOOPS(Type, name) extern const Type name##_portable, name##_avx2, name##_avx512
#define LOOPS(name)                                                                                \
    (active_isa == ISA_AVX512 ? &name##_avx512                                                     \
     : active_isa == ISA_AVX2 ? &name##_avx2                                                       \
                              : &name##_portable)
#else
#define DECLARE_LOOPS(Type, name) extern const Type name##_portable
#define LOOPS(name) (&name##_portable)
#endif
