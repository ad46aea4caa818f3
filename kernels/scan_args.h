#pragma once

#include "core/dtype.h"
#include "core/loop.h"

// Terms that a lane holds at once along rows; the most groups that a line's pieces are put in.
enum { SCAN_ITEMS = 4, SCAN_GROUPS = 128 };

// The kernels' variants. The first four read the dtype that they are named for, and write the
// default for it.
enum { SCAN_FLOAT32, SCAN_FLOAT64, SCAN_INT32, SCAN_INT64, SCAN_FLOATS, SCAN_INTEGERS };

// A line is cut into pieces, and its pieces are put in groups.
typedef struct {
    uint64_t *piece_sums; // totals at first, then offsets within the group; NULL for one piece
    uint64_t *group_sums; // offsets within the line
    int64_t lines, piece_steps;
    int pieces, group_pieces, groups;
    DType dtype; // FLOAT64 or INT64
} ScanPieces;

typedef struct {
    char *out; // NULL while only the pieces' totals are wanted
    const char *in;
    DType out_dtype, in_dtype;
    int team; // lanes that share a row
    ScanPieces cut;
    Axis line;
    Loop batch;
} ScanArgs;
