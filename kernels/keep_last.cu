// Drops all but the last of the entries that have the same position.
#include "index.cuh"
#include "scatter_args.h"

DEVICE int64_t position_of(const KeepLastArgs &args, int64_t entry) {
    return load_position(args.dtype, args.positions, entry);
}

DEVICE int64_t first_slot(const KeepLastArgs &args, int64_t position) {
    return (int64_t)((uint64_t)position * 0x9e3779b97f4a7c15 >> args.shift);
}

DEVICE void clear_table(const KeepLastArgs &args) {
    for (int64_t slot = thread_number(); slot < args.slots; slot += thread_count())
        args.table[slot] = 0;
}

DEVICE void enter_hashed(const KeepLastArgs &args, int64_t position, Word64 mark) {
    for (int64_t slot = first_slot(args, position);; slot = (slot + 1) & (args.slots - 1)) {
        Word64 held = *(volatile Word64 *)&args.table[slot];
        held = held ? held : atomicCAS(&args.table[slot], Word64{0}, mark);
        if (held && position_of(args, (int64_t)held - 1) != position)
            continue;
        if (held && held < mark)
            atomicMax(&args.table[slot], mark);
        return;
    }
}

// Later entries go first, so that under a hot key most threads see that they have lost.
DEVICE void enter_entries(const KeepLastArgs &args) {
    for (int64_t e = args.count - 1 - thread_number(); e >= 0; e -= thread_count()) {
        int64_t position = position_of(args, e);
        if (position == NOWHERE)
            continue;
        if (args.shift)
            enter_hashed(args, position, (Word64)e + 1);
        else if (*(volatile Word64 *)&args.table[position] <= (Word64)e)
            atomicMax(&args.table[position], (Word64)e + 1);
    }
}

// The table holds only winners, whose positions stay as they are.
DEVICE void drop_losers(const KeepLastArgs &args) {
    for (int64_t e = thread_number(); e < args.count; e += thread_count()) {
        int64_t position = position_of(args, e);
        if (position == NOWHERE)
            continue;
        int64_t slot = args.shift ? first_slot(args, position) : position;
        while (args.shift && position_of(args, (int64_t)args.table[slot] - 1) != position)
            slot = (slot + 1) & (args.slots - 1);
        if (args.table[slot] != (Word64)e + 1)
            store_position(args.dtype, args.positions, e, NOWHERE);
    }
}

KERNEL(keep_last_0, KeepLastArgs, 1024, clear_table)
KERNEL(keep_last_1, KeepLastArgs, 1024, enter_entries)
KERNEL(keep_last_2, KeepLastArgs, 1024, drop_losers)
