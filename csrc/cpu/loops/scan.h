// Running sums over one tile.
#pragma once

#include "cpu/isa.h"
#include "cpu/tiling.h"

// Rows of floats are added in groups of this many terms, so a tile must start at a multiple.
enum { SCAN_GROUP = 8 };

// Sums run along axis LINES.
typedef struct {
    char *out; // NULL if only `running` is wanted
    const char *in;
    DType dtype; // of the input: FLOAT32 and FLOAT64 give the same, INT32 and INT64 give INT64
    Axis axes[TILE_RANK];
    // One for each slab and item. A result is its offset plus the running sum.
    uint64_t *running;
    const uint64_t *offsets;
} ScanTile;

typedef void ScanLoop(const ScanTile *tile);

typedef struct {
    ScanLoop *rows;    // LINES is contiguous
    ScanLoop *columns; // ITEMS is contiguous
    // Any strides: for short rows and few columns. Whole lines need no `running` or `offsets`.
    ScanLoop *scattered;
} ScanLoops;

DECLARE_LOOPS(ScanLoops, scan_loops);
