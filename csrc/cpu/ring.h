// How the CPU cuts a stencil into tiles, and lays out a tile's buffers and taps.
//
// A tile moves through the depth of a volume a few slabs at a time. Each slab is loaded once, with
// its halo, and kept in a ring for as long as a window covers it. A blur filters the slab's rows
// and columns on its way into the ring.
#pragma once

#include "cpu/loops/stencil.h"
#include "plan/call.h"
#include "plan/stencil.h"

// Below this many values, rows are not worth a loop each: several are treated as one line.
enum { SHORT_ROW = 32 };

typedef struct {
    Taps taps;
    int64_t in_pitch;
    int64_t spare_rows; // beyond the tile's own, for a later pass along the height
} Pass;

// Pitches and sizes are in bytes.
typedef struct {
    const StencilPlan *plan;
    Grid grid;
    int walked; // the plan's axis that has changed places with the depth
    DType value_dtype;
    int64_t spans[GRID_AXES];    // of the largest tile, which may have any depth
    int64_t layers;              // slabs of output that are summed together
    bool flat;                   // rows are short, and keep their halo between them
    int64_t loaded_pitch, pitch; // of rows as loaded, and after a pass
    int64_t slab_size, ring_step, ring_size;
    int64_t buffer_size; // the ring, a slab, and room for a slab or for the layers
    int pass_count;
    Pass passes[WINDOWED_AXES];
} RingLayout;

// The outputs of a tile, and where its volume begins in the arrays.
typedef struct {
    Offsets at;
    int64_t first[GRID_AXES], spans[GRID_AXES];
} Region;

// The plan's axis for one of the grid's, and the other way round.
INLINE int turned_axis(const RingLayout *layout, int axis) {
    return axis == DEPTH ? layout->walked : axis == layout->walked ? DEPTH : axis;
}

// Values in a row of a tile's outputs.
INLINE int64_t tile_columns(const Region *tile) {
    return tile->spans[WIDTH] * tile->spans[CHANNELS];
}

// `may_turn` lets another axis stand for the depth, which suits all but the smallest regions.
void lay_out_ring(RingLayout *layout, const StencilPlan *plan, DType value_dtype, bool may_turn);
// Lists the taps of the passes in scratch.
Status list_taps(Call *call, RingLayout *layout);
