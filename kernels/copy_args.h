#pragma once

#include "core/dtype.h"
#include "core/loop.h"

// A step of `loop` moves one word, or casts one number.
typedef struct {
    char *out;
    const char *in;
    DType out_dtype, in_dtype;
    Loop loop;
} CopyArgs;

// Words in a tile of shared memory, padding included.
#define TRANSPOSE_TILE(word_size) ((word_size) <= 8 ? 65 * 64 : 33 * 32)

typedef struct {
    char *out;
    const char *in;
    Axis read, write; // finest in the input and in the output
    int read_span, write_span;
    int64_t read_tiles, write_tiles;
    Loop batch;
} TransposeArgs;
