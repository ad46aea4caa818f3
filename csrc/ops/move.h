// Moving data. Like all of ops/, this turns views into plans and runs them on the call's back
// end. Outputs have the right shape already, and overlap no input.
#pragma once

#include "plan/backend.h"

// Copies `in`, which has the shape of `out`, casting if the formats differ.
Status op_copy(Call *call, const View *out, const View *in);
// For views of numbers.
Status op_zero(Call *call, const View *out);
// Replaces `view` by a contiguous copy in scratch. Stretched axes stay stretched.
Status op_detach(Call *call, View *view, Format format);

// Writes the positions that `indices` name to `out`, which may be NULL to check them only.
Status op_positions(Call *call, const View *out, const View *outer, const View *indices,
                    IndexRule rule);

// One index array, or one for each of the indexed axes; they broadcast to `shape`.
typedef struct {
    int count;
    const View *arrays[LONG_AXIS_LIMIT];
    Shape shape;
    Indexing indexing;
} Indices;

// Combines several index arrays into flat positions in scratch, to be read in MODE_SKIP.
Status op_ravel(Call *call, View *positions, const Indices *indices, const Shape *x);

// `fill` is one item in host memory, or NULL for zeros.
Status op_gather(Call *call, const View *out, const View *x, const Indices *indices,
                 const char *fill);
