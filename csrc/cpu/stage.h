// Brings data of any stride, byte order and dtype into the contiguous native form that the typed
// loops take, a cache-sized piece at a time, and back.
#pragma once

#include <stdatomic.h>

#include "cpu/loops/move.h"
#include "plan/status.h"

// Elements in a staging buffer.
enum { STAGE = 512 };

typedef struct {
    char *data;
    int64_t stride;
    Format format;
} Run;

INLINE Run run_at(const void *data, int64_t stride, Format format) {
    return (Run){(char *)data, stride, format};
}

INLINE Run packed_run(const void *data, DType dtype) {
    return run_at(data, dtype_size(dtype), native(dtype));
}

INLINE bool is_packed(Run run, DType dtype) {
    return run.format.dtype == dtype && !run.format.swapped && run.stride == run.format.size;
}

INLINE void move_run(char *to, int64_t to_stride, Run from, int64_t count, bool swap) {
    const MoveLoops *loops = LOOPS(move_loops);
    (swap ? loops->swap : loops->copy)(to, to_stride, from.data, from.stride, count,
                                       from.format.size);
}

void convert_run(const Run *target, const Run *source, int64_t count);

// The formats are the same, or both real. Inline, since passing the runs costs more than a short
// copy does.
INLINE void copy_run(Run to, Run from, int64_t count) {
    if (to.format.dtype == from.format.dtype)
        move_run(to.data, to.stride, from, count, to.format.swapped != from.format.swapped);
    else
        convert_run(&to, &from, count);
}

// The run itself if it is packed as `dtype`, else a copy in `buffer`.
INLINE const char *stage_run(void *buffer, DType dtype, Run from, int64_t count) {
    if (is_packed(from, dtype))
        return from.data;
    copy_run(packed_run(buffer, dtype), from, count);
    return buffer;
}

// Copies `lines` runs, which lie `to_pitch` and `from_pitch` bytes apart.
void copy_tile(Run to, int64_t to_pitch, Run from, int64_t from_pitch, int64_t lines,
               int64_t count);

// True if, at a few places in a long run, each index names about the same cache line as the one
// before. Neighbouring positions lie `pitch` bytes apart.
bool stays_close(Run indices, int64_t count, int64_t pitch);

// Of the bad indices that blocks meet, the one at the lowest address.
typedef struct {
    atomic_bool locked;
    const char *address;
    int64_t index;
} BadIndex;

// Resolves up to STAGE indices, reading each exactly once: another thread may be writing them.
// False if the mode raises and one is bad.
bool read_positions(int64_t *positions, Run indices, int64_t count, IndexRule rule, BadIndex *bad);

INLINE Status report_bad_index(const BadIndex *bad, IndexRule rule) {
    return bad->address ? fail_index(rule, bad->index) : OK;
}
