// The canonical shape of a stencil: a batch of volumes, whose points have channels.
#pragma once

#include "core/boundary.h"
#include "core/loop.h"

enum { DEPTH, HEIGHT, WIDTH, CHANNELS, GRID_AXES };

// Weights are float64. Dense ones lie in C order over `window`. Separable ones are symmetric, so
// each axis whose window is wider than 1 lists only those from its centre outwards.
typedef struct {
    Axis axes[GRID_AXES];
    int64_t window[GRID_AXES]; // 1 along the channels; the centre is at window / 2
    bool separable;
    Boundary boundary;
    double fill;
} Grid;

INLINE int64_t half_window(int64_t window) { return window > 1 ? window / 2 + 1 : 0; }

// How many separable weights come before those of `axis`.
INLINE int64_t weights_before(const Grid *grid, int axis) {
    int64_t count = 0;
    for (int d = 0; d < axis; d++)
        count += half_window(grid->window[d]);
    return count;
}

INLINE int64_t weight_count(const Grid *grid) {
    return grid->separable ? weights_before(grid, CHANNELS)
                           : grid->window[DEPTH] * grid->window[HEIGHT] * grid->window[WIDTH];
}

// Values in a GPU block's tile, halo included. Two tiles are all the shared memory there is.
enum { HALO_TILE = 3072 };
