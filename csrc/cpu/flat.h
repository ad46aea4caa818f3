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
} Sheet;

INLINE Flat flat_of(const Loop *loop, int array, const void *data, Format format) {
    return (Flat){loop, array, (char *)data, format};
}

// The largest sheet that starts at step `first` and has at most `count` steps.
INLINE Sheet flat_sheet(Flat flat, int64_t first, int64_t count) {
    const Axis *inner = innermost(flat.loop);
    int64_t stride = inner->stride.of[flat.array];
    if (flat.loop->rank == 1)
        return (Sheet){run_at(flat.data + first * stride, stride, flat.format), 0, 1, count};
    Run run = run_at(flat.data + locate(flat.loop, first).of[flat.array], stride, flat.format);
    int64_t within = first % inner->size;
    if (within || count < inner->size)
        return (Sheet){run, 0, 1, least(count, inner->size - within)};
    const Axis *outer = inner - 1;
    int64_t lines = least(count / inner->size, outer->size - first / inner->size % outer->size);
    return (Sheet){run, outer->stride.of[flat.array], lines, inner->size};
}

// The steps themselves if they are packed as `dtype`, else a copy in `buffer`.
const char *flat_read(void *buffer, DType dtype, Flat flat, int64_t first, int64_t count);

void flat_offsets(int64_t *offsets, const Loop *loop, int array, int64_t first, int64_t count);
// As read_positions.
bool flat_positions(int64_t *positions, Flat indices, int64_t first, int64_t count, IndexRule rule,
                    BadIndex *bad);
// Turns steps of the loop into offsets of its array IN.
void locate_all(int64_t *steps, int64_t count, const Loop *loop);
