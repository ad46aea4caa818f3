#pragma once

#include "core/operator.h"
#include "nest.h"

// The bytes that a thread of the typed kernels takes from each array at once.
enum { MAP_PACKET_BYTES = 16 };

// The dtypes that have kernels of their own.
#define FOR_EACH_GPU_MAP(X) X(INT8) X(UINT8) X(INT16) X(INT32) X(INT64) FOR_EACH_FLOAT(X)

typedef struct {
    char *out;
    const char *in, *aux;
    Operator op;
    DType dtype, dtypes[LOOP_ARRAYS];
    Axis items;      // of a line
    Divisor packets; // in a line; single items for the kernel that converts
    Nest lines;
} MapArgs;
