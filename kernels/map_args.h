#pragma once

#include "core/loop.h"
#include "core/operator.h"

// The bytes that a thread of the typed kernels takes from each array at once.
enum { MAP_PACKET_BYTES = 16 };

typedef struct {
    char *out;
    const char *in, *aux;
    Operator op;
    DType dtype, dtypes[LOOP_ARRAYS];
    Loop loop;
} MapArgs;
