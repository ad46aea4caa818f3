#pragma once

#include "core/operator.h"
#include "index_args.h"

// See ScatterPlan. The indices cannot be bad.
typedef struct {
    Operator op;
    char *out;
    const char *in, *indices;
    DType dtype, in_dtype;
    IndexCheck check;
    Loop loop, rows;
} ScatterArgs;

// An open hash table of entries, keyed by their positions. It holds entry + 1, and 0 when free.
typedef struct {
    char *positions;
    DType dtype;
    int shift; // from a 64-bit hash to a slot
    int64_t count, slots;
    unsigned long long *table;
} KeepLastArgs;
