#pragma once

#include "index_args.h"

// Elements that a thread of the vector kernel loads and stores as one packet.
enum { GATHER_PACKET = 4 };

// What a missing item reads: `period` bytes that repeat, or zeros if there are none.
typedef struct {
    const char *bytes;
    int period;
} Fill;

// Contiguous indices and results, aligned to whole packets.
typedef struct {
    char *out;
    const char *in, *indices;
    int64_t count, in_stride;
    IndexCheck check;
    Fill fill;
} VectorGatherArgs;

// A contiguous result, and one indexed axis. All counts and strides fit 32 bits.
typedef struct {
    char *out;
    const char *in, *indices;
    uint32_t words;
    int32_t in_stride;
    Divisor row_words;
    IndexCheck check;
    Fill fill;
    QuickLoop rows;
} PackedGatherArgs;

// Any layout. Each step of `rows` moves a row of `row_words` words.
typedef struct {
    char *out;
    const char *in, *indices;
    Divisor row_words;
    IndexCheck check;
    Fill fill;
    Nest rows;
    Loop source;
} GatherArgs;
