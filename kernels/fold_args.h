#pragma once

#include "core/fold_plan.h"
#include "core/partials.h"
#include "index_args.h"

// The folds and input dtypes that have kernels of their own. One general kernel takes the rest.
// FOLD_EXTREME serves ranges too, and an integer dtype serves keys of either sign.
#define FOR_EACH_GPU_FLOAT(X, kind)                                                                \
    X(kind, FLOAT16) X(kind, BFLOAT16) X(kind, FLOAT32) X(kind, FLOAT64)
#define FOR_EACH_GPU_SEGMENT_FOLD(X)                                                               \
    FOR_EACH_GPU_FLOAT(X, FOLD_SUM)                                                                \
    FOR_EACH_GPU_FLOAT(X, FOLD_EXTREME)                                                            \
    X(FOLD_INTEGER_SUM, INT32)                                                                     \
    X(FOLD_INTEGER_SUM, INT64)                                                                     \
    X(FOLD_EXTREME, INT32)                                                                         \
    X(FOLD_EXTREME, INT64)                                                                         \
    X(FOLD_POSITION, FLOAT32)
#define FOR_EACH_GPU_FOLD(X)                                                                       \
    FOR_EACH_GPU_SEGMENT_FOLD(X)                                                                   \
    FOR_EACH_GPU_FLOAT(X, FOLD_MOMENTS)                                                            \
    X(FOLD_COMPENSATED, FLOAT64)                                                                   \
    X(FOLD_PRODUCT, FLOAT32)                                                                       \
    X(FOLD_INTEGER_SUM, BOOL)                                                                      \
    X(FOLD_INTEGER_SUM, UINT8)                                                                     \
    X(FOLD_INTEGER_SUM, INT16)                                                                     \
    X(FOLD_EXTREME, INT8)                                                                          \
    X(FOLD_EXTREME, INT16)                                                                         \
    X(FOLD_POSITION, FLOAT16)                                                                      \
    X(FOLD_POSITION, BFLOAT16)                                                                     \
    X(FOLD_POSITION, FLOAT64)                                                                      \
    X(FOLD_POSITION, INT32)                                                                        \
    X(FOLD_POSITION, INT64)

enum { FOLD_THREADS = 256, JOIN_THREADS = 512 };
// The most partials that a thread of a join takes.
enum { CELLS_A_THREAD = 64 };

// The kept steps that a thread takes where they are the finer axis, and its loads in flight.
#define COLUMNS_A_THREAD(kind, item_size) ((item_size) == 8 || (kind) == FOLD_MOMENTS ? 2 : 4)
#define ROWS_IN_FLIGHT(columns) ((columns) == 1 ? 8 : 4)
enum { PACKETS_IN_FLIGHT = 4 };

// One level of a fold. Entries are cut into cells at multiples of `cell`. A segment no longer than
// a cell is finished; a longer one leaves a partial in each cell that it meets, for the next level.
// A plain reduction is one segment.
typedef struct {
    int64_t cell;
    int cell_bits;  // of segments, whose cells are powers of two
    int64_t cells;  // 0 if no segment can be longer than a cell
    int64_t count;  // of the partials of each kept step
    Partials parts; // by cell, side (segments only) and kept step
} Level;

// A team of threads takes one range of entries. It is `width` lanes wide, each with one kept step
// or a few, and its `depth` layers share the entries. The shape alone decides the depth and the
// cells, so the launch changes no bit.
typedef struct {
    int width, depth, width_bits, team_bits;
    int64_t lanes;     // that cover all kept steps
    bool ranges_first; // neighbouring teams differ in range, and not in lanes
    Divisor run;       // teams until that begins again
    int64_t seats;     // threads in all teams
} Teams;

typedef struct {
    Teams teams;
    Divisor across; // lanes that cover the innermost kept axis
    bool packets;   // a lane's columns lie side by side, and not `across` apart
    bool bare;      // results are stored as the partials hold them, in the usual dtype
    QuickLoop entries;
    Level level;
    Level below;     // what a join reads
    int64_t *owners; // the long segments of the first and last entry of each lowest cell, or -1
    int lowest_bits; // of the size of those cells
    IndexCheck check;
    FoldPlan plan;
} FoldArgs;
