#pragma once

#include "core/dtype.h"
#include "core/loop.h"

// Along rows, a lane holds a few neighbouring terms from each of a few tiles at once.
enum { SCAN_ITEMS = 4, SCAN_TILES = 4 };
// The most groups that a line's pieces are put in.
enum { SCAN_GROUPS = 128 };

// The dtypes of the sums, terms and results of each kernel. The last two take any others.
#define FOR_EACH_GPU_SCAN(X)                                                                       \
    X(FLOAT64, FLOAT16, FLOAT16)                                                                   \
    X(FLOAT64, BFLOAT16, BFLOAT16)                                                                 \
    X(FLOAT64, FLOAT32, FLOAT32)                                                                   \
    X(FLOAT64, FLOAT64, FLOAT64)                                                                   \
    X(INT64, BOOL, INT64)                                                                          \
    X(INT64, INT32, INT64)                                                                         \
    X(INT64, INT64, INT64)                                                                         \
    X(FLOAT64, OPAQUE, OPAQUE)                                                                     \
    X(INT64, OPAQUE, OPAQUE)

// A line is cut into pieces, and its pieces are put in groups.
typedef struct {
    uint64_t *piece_sums; // totals at first, then offsets within the group; NULL for one piece
    uint64_t *group_sums; // offsets within the line
    int64_t lines, piece_steps;
    int pieces, group_pieces, groups;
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
