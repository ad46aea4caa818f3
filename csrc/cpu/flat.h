// A range of a loop's steps, seen as one contiguous series whatever the loop's rank.
#pragma once

#include "core/loop.h"
#include "cpu/stage.h"

// One array of a loop.
typedef struct {
    const Loop *loop;
    int array;
    char *data;
    Format format;
} Flat;

// `lines` runs, `pitch` bytes apart.
typedef struct {
    Run run;
    int64_t pitch, lines, count;
} Tile;

INLINE Flat flat_of(const Loop *loop, int array, const void *data, Format format) {
    return (Flat){loop, array, (char *)data, format};
}

// The largest tile that starts at step `first` and has at most `count` steps.
Tile flat_tile(Flat flat, int64_t first, int64_t count);
// The steps themselves if they are packed as `dtype`, else a copy in `buffer`.
const char *flat_read(void *buffer, DType dtype, Flat flat, int64_t first, int64_t count);
void flat_write(Flat flat, int64_t first, int64_t count, const void *from, DType dtype);
void flat_offsets(int64_t *offsets, const Loop *loop, int array, int64_t first, int64_t count);
// As read_positions.
bool flat_positions(int64_t *positions, Flat indices, int64_t first, int64_t count, IndexRule rule,
                    BadIndex *bad);
// Turns steps of the loop into offsets of its array IN.
void locate_all(int64_t *steps, int64_t count, const Loop *loop);
