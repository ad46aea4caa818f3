// How a fold by unsorted ids is cut: its lines into bands, and its entries into pieces.
#pragma once

#include "cpu/folder.h"

// Lines are folded this many at a time if they share their ids, which then move whole vectors.
enum { BAND = 32 };
// After a piece's own partials come those for dropped entries, and then those for a hot id.
enum { DROPPED_SLOTS = 8, HOT_SLOTS = 8, SPARE_SLOTS = DROPPED_SLOTS + HOT_SLOTS };

// In a long piece, few ids get HOT_SLOTS copies of all their partials instead.
enum { LONG_PIECE = 4096 };
enum { FEW_IDS = 6, COPY_SLOTS = 2 * DROPPED_SLOTS, FEW_IDS_SLOTS = HOT_SLOTS * COPY_SLOTS };

typedef struct {
    Folder folder;
    int64_t size;        // segments
    int64_t band, bands; // kept steps that are folded together
    int64_t stretch;     // kept steps that are cut into bands together
    int64_t abreast;     // of a band's steps, those that lie between one entry and the next
    int64_t pitch;       // the partials that a piece of a band takes up
    int64_t pieces, span;
    bool by_rows;   // the band is narrow, and each entry brings its part as a row
    bool by_worker; // a band is finished at once, in partials that its worker reuses
    Partials partials;
    BadIndex bad;
    int64_t columns[STAGE]; // if some lie abreast, the band's column for each step in memory
} Bins;

// `job` comes with its folder and size.
void cut_bins(Bins *job, int cores);
// The band's column for each of the first steps in memory.
void list_columns(int64_t *columns, int64_t steps, int64_t abreast, int64_t entries);
