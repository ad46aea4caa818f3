#pragma once

#include "core/grid.h"
#include "nest.h"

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
    Divisor tiles[GRID_AXES];
    int64_t tile_count;
    const double *weights; // NULL if they are inline
    double inline_weights[INLINE_WEIGHTS];
    Loop batch;
} StencilArgs;

// The rows that a thread of the strip kernel computes, for a square window of this side.
#define STRIP_ROWS(side) ((side) == 3 ? 6 : 4)
enum { WIDEST_STRIP_WINDOW = 5 };

typedef struct {
    int32_t size, out, in; // the last two are strides
} StripAxis;

// A small, flat window, padded to a square with zeros. Both arrays have the kernel's dtype.
typedef struct {
    char *out;
    const char *in;
    int64_t threads;
    StripAxis height, width;
    int above, left; // the window's reach from its centre
    Boundary boundary;
    uint64_t fill;
    uint32_t used; // a bit for each weight that is not zero
    double weights[WIDEST_STRIP_WINDOW * WIDEST_STRIP_WINDOW];
    Divisor columns, strips; // a row has a column for each channel of each point
    QuickAxis channels;
    QuickLoop images;
} StripArgs;
