#pragma once

#include "core/operator.h"
#include "index_args.h"

// The dtypes that have atomic kernels of their own.
#define FOR_EACH_GPU_ATOMIC(X) X(INT32) X(INT64) X(FLOAT32) X(FLOAT64)

enum { MOST_PRIVATE_BYTES = 32768 };

// See ScatterPlan. The indices cannot be bad.
typedef struct {
    Operator op;
    char *out;
    const char *in, *indices;
    DType dtype, in_dtype;
    IndexCheck check;
    // The part of the target that a block keeps its own copy of, and what that starts as.
    int64_t private_begin;
    int private_bytes;
    uint64_t identity;
    Nest nest;
    Loop rows;
} ScatterArgs;

// An open hash table of entries, keyed by their positions. It holds entry + 1, and 0 when free.
typedef struct {
    char *positions;
    DType dtype;
    int shift; // from a 64-bit hash to a slot; 0 if each position has its own
    int64_t count, slots;
    unsigned long long *table;
} KeepLastArgs;
