// How a plain reduction is cut: its entries into pieces, by the shape alone, and its kept steps
// into tiles.
#pragma once

#include "cpu/folder.h"

typedef struct {
    Folder folder;
    LineLoop *exact;
    const Loop *kept, *entries; // as they are read
    int64_t pieces;
    int64_t span;       // entries in a piece
    int64_t stretch;    // entries that are cut into pieces together
    int64_t copies;     // narrow rows that are read as one
    int64_t tiles;      // of the kept steps
    int64_t tile_span;  // kept steps in a tile
    bool crosses;       // a tile is staged as a whole, whatever kept lines it crosses
    int64_t first_unit; // of those that run together
    bool stores;        // the partials are joined and delivered afterwards, by one core
    Partials stored;    // by piece and then by kept step
    Loop merged;        // the kept steps, if they are simpler to read than to write
} Reduce;

// Tiles wider than a kept line hold whole lines, and narrower ones stay inside a line.
INLINE int64_t tile_stretch(const Reduce *job) {
    int64_t line = innermost(job->kept)->size;
    return job->crosses || job->tile_span >= line ? job->kept->count : line;
}

// True if the lines of results lie among one another, as for a Fortran input.
INLINE bool results_interleave(const Loop *kept) {
    return kept->rank == 2 && kept->axes[0].stride.of[OUT] < kept->axes[1].stride.of[OUT];
}

void cut_reduction(Reduce *job, const FoldPlan *plan, int cores);
