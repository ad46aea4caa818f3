#pragma once

#include "core/dtype.h"
#include "nest.h"

// A step of the nest moves one word, or casts one number.
typedef struct {
    char *out;
    const char *in;
    DType out_dtype, in_dtype;
    Nest nest;
} CopyArgs;

#define TRANSPOSE_SIDE(word_size) ((word_size) <= 8 ? 64 : 32)
// Words in a tile of shared memory, padding included.
#define TRANSPOSE_TILE(word_size) ((TRANSPOSE_SIDE(word_size) + 1) * TRANSPOSE_SIDE(word_size))

typedef struct {
    char *out;
    const char *in;
    Axis read, write; // finest in the input and in the output
    int read_span, write_span;
    Divisor read_tiles, write_tiles;
    Loop batch;
} TransposeArgs;
