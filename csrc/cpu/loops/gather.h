// Indexed copies, keyed by the width of an item.
#pragma once

#include "core/index.h"
#include "cpu/isa.h"

typedef struct {
    bool prefetch;
    bool stream;   // write around the cache
    bool hardware; // use gather instructions
} GatherTuning;

typedef struct {
    // out[i] = in[indices[i]] for contiguous arrays and indices of 4 or 8 bytes. Stops at or a
    // little before the first index outside [0, size), and returns how many it has done.
    int64_t (*elements)(char *out, const char *in, const char *indices, int64_t count,
                        int64_t width, IndexRule rule, GatherTuning tuning);
    // positions[i] = positions[i] * scale + i * step
    void (*scale)(int64_t *positions, int64_t count, int64_t scale, int64_t step);
    // Copies the items at in + offsets[i].
    void (*items)(char *out, int64_t out_stride, const char *in, const int64_t *offsets,
                  int64_t count, int64_t width, GatherTuning tuning);
} GatherLoops;

DECLARE_LOOPS(GatherLoops, gather_loops);
