// One operator on each pair of elements.
#pragma once

#include "core/loop.h"
#include "core/operator.h"
#include "cpu/isa.h"

enum { SHORT_LINE_BYTES = 32 };

// Along `items` the output is contiguous, and each input is contiguous or stays put. The output
// may be one of the inputs.
typedef struct {
    char *data[LOOP_ARRAYS];
    Axis lines, items;
    bool stream; // write around the cache; the caller must finish_streaming
    bool uncached;
} MapLines;

typedef struct {
    void (*map)(Operator op, DType dtype, const MapLines *lines);
} MapLoops;

DECLARE_LOOPS(MapLoops, map_loops);
