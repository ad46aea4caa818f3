// Strided copies, keyed by the width of an item.
#pragma once

#include "core/loop.h"
#include "cpu/isa.h"

enum { NEST_RANK = 4 };

typedef void MoveRun(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t width);

enum { STRETCH_SPILL = 32 };

typedef struct {
    MoveRun *copy;
    MoveRun *swap; // reverses the bytes of items of 2, 4 or 8
    // to[line][i] = from[i][line]; the items of a line are contiguous on both sides.
    void (*transpose)(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                      int64_t lines, int64_t count, int64_t width);
    // From IN to OUT, an item at a time.
    void (*nest)(char *to, const char *from, const Axis *const axes[NEST_RANK], int64_t width);
    // Fills each packed line with copies of one number, and up to STRETCH_SPILL bytes after them.
    void (*stretch)(char *to, const char *from, Axis lines, int64_t size);
} MoveLoops;

DECLARE_LOOPS(MoveLoops, move_loops);
