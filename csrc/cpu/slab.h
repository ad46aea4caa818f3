// Moving one layer of a stencil's tile between the arrays and a buffer of values.
#pragma once

#include "cpu/ring.h"

// The offsets of the tile's first output at `depth`.
INLINE Offsets slab_corner(const Grid *grid, const Region *tile, int64_t depth) {
    Offsets at = advance(tile->at, grid->axes[DEPTH].stride, depth);
    for (int d = HEIGHT; d < GRID_AXES; d++)
        at = advance(at, grid->axes[d].stride, tile->first[d]);
    return at;
}

// The step in bytes between the values of a row of `array`, or 0 if they are not evenly spaced.
INLINE int64_t row_stride(const Grid *grid, const Region *tile, int array) {
    int64_t point = grid->axes[WIDTH].stride.of[array];
    int64_t channel = grid->axes[CHANNELS].stride.of[array];
    if (tile->spans[CHANNELS] == 1)
        return point;
    return point == tile->spans[CHANNELS] * channel ? channel : 0;
}

// Fills a slab with the tile and its halo at `depth`, which may lie outside the array.
void load_slab(char *slab, const RingLayout *layout, const Region *tile, int64_t depth);
// Rounds a slab of float64 into the output, by way of `spare`, which is as large.
void store_slab(const char *slab, char *spare, const RingLayout *layout, const Region *tile,
                int64_t depth);
