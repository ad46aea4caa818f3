// Moving one layer of a stencil's tile between the arrays and a buffer of float64.
#pragma once

#include "plan/stencil.h"

// The outputs of a tile, and where its volume begins in the arrays.
typedef struct {
    Offsets at;
    int64_t first[GRID_AXES], spans[GRID_AXES];
} Tile;

// Values in a row of a tile's outputs.
INLINE int64_t tile_columns(const Tile *tile) { return tile->spans[WIDTH] * tile->spans[CHANNELS]; }

// The offsets of the tile's first output at `depth`.
INLINE Offsets slab_corner(const Grid *grid, const Tile *tile, int64_t depth) {
    Offsets at = advance(tile->at, grid->axes[DEPTH].stride, depth);
    for (int d = HEIGHT; d < GRID_AXES; d++)
        at = advance(at, grid->axes[d].stride, tile->first[d]);
    return at;
}

// The step in bytes between the values of a row of `array`, or 0 if they are not evenly spaced.
int64_t row_stride(const Grid *grid, const Tile *tile, int array);
// Fills rows `pitch` values apart with the tile and its halo at `depth`, which may lie outside.
void load_slab(double *slab, int64_t pitch, const StencilPlan *plan, const Tile *tile,
               int64_t depth);
// Rounds rows of results into the output, by way of `spare`, which is as large as the slab.
void store_slab(const double *slab, int64_t pitch, char *spare, const StencilPlan *plan,
                const Tile *tile, int64_t depth);
