#pragma once

#include "core/grid.h"

// Enough for an 11 x 11 or 5 x 5 x 5 window.
enum { INLINE_WEIGHTS = 128 };

// A box of at most HALO_TILE points, with ceil(2^31 / side) for dividing by each side.
typedef struct {
    int sides[GRID_AXES];
    uint32_t reciprocals[GRID_AXES];
    int volume;
} Box;

typedef struct {
    char *out;
    const char *in;
    DType out_dtype, in_dtype;
    Grid grid;
    Box outputs, inputs; // of one tile
    int64_t tiles[GRID_AXES], tile_count;
    const double *weights; // NULL if they are inline
    double inline_weights[INLINE_WEIGHTS];
    Loop batch;
} StencilArgs;
