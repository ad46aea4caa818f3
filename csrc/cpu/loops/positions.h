// Loops over lists of indices, positions and offsets.
#pragma once

#include "core/index.h"
#include "cpu/isa.h"

// A list that is prefetched from needs this many spare entries at its end.
enum { SPARE_POSITIONS = 32 };

typedef struct {
    const char *indices, *values;
    int64_t count, width, low, high, size;
} Share;

typedef struct {
    // Widens packed indices, and starts fetching those that follow. True if all are in [0, size).
    bool (*fetch)(int64_t *positions, const char *indices, DType dtype, int64_t count,
                  int64_t size);
    // True if no packed index, read as unsigned, is above `last`.
    bool (*within)(const char *indices, int64_t index_size, int64_t count, uint64_t last);
    // Likewise, and copies them to unsigned numbers of another size. It may read an index twice.
    bool (*resize)(char *out, int64_t size, const char *indices, int64_t index_size, int64_t count,
                   uint64_t last);
    // True if all the 64-bit indices are in [low, high).
    bool (*lie_between)(const char *indices, int64_t count, int64_t low, int64_t high);
    // Turns indices into positions. Returns `count`, or the place of the first index that the mode
    // raises on, which is left as it was.
    int64_t (*resolve)(int64_t *indices, int64_t count, IndexRule rule);
    void (*series)(int64_t *numbers, int64_t count, int64_t first, int64_t step);
    // Then adds `terms`, unless that is NULL.
    void (*scale)(int64_t *numbers, int64_t count, int64_t factor, const int64_t *terms);
    // Replaces each `number` by one of the `ways` numbers from `first` on; `ways` is a power of
    // two.
    void (*deal)(int64_t *numbers, int64_t count, int64_t number, int64_t first, int64_t ways);
    // Adds 0, `step`, ... to the numbers in turn, starting again after `ways`. Both are powers of
    // two.
    void (*spread)(int64_t *numbers, int64_t count, int64_t step, int64_t ways);
    // Keeps the positions in [low, high) and their entries of the other lists; `to` may be NULL.
    // Returns how many remain.
    int64_t (*keep_between)(int64_t *positions, int64_t *from, int64_t *to, int64_t count,
                            int64_t low, int64_t high);
    // Copies the 64-bit indices in [low, high), and their values of `width` bytes. Returns how
    // many, or NOWHERE if any is outside [0, size).
    int64_t (*take_share)(int64_t *positions, char *values, const Share *share);
    // Adds each position but NOWHERE to a cell of `hits`, and returns how many there were. With a
    // `shift`, the cell is a hash of 32 - shift bits. hits[-1] is spare. Takes up to 512 positions.
    int64_t (*tally)(uint8_t *hits, const int64_t *positions, int64_t count, int shift);
} PositionLoops;

DECLARE_LOOPS(PositionLoops, position_loops);
