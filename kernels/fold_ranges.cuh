// Which entries, and which kept steps, a thread of a fold takes.
#pragma once

#include "fold_args.h"
#include "nest.cuh"

// A thread's place in the work. Threads are numbered across all the teams there are.
struct Seat {
    int64_t range, lane;
    int layer;
    bool taken;
};

DEVICE Seat seat_of(const Teams &teams, int64_t thread) {
    int64_t team = thread >> teams.team_bits;
    int member = (int)thread & ((1 << teams.team_bits) - 1);
    int64_t slow = divide(team, teams.run);
    int64_t fast = team - slow * teams.run.value;
    int64_t lane =
        (teams.ranges_first ? slow : fast) << teams.width_bits | (member & (teams.width - 1));
    return {teams.ranges_first ? fast : slow, lane, member >> teams.width_bits,
            thread < teams.seats && lane < teams.lanes};
}

// Entries [begin, end) of a segment. They go to partial `part`, or to the output if that is -1.
struct Range {
    int64_t segment, begin, end, part;
    bool wanted;
};

DEVICE bool is_segmented(const FoldArgs &args) { return args.plan.grouping.offsets != nullptr; }

DEVICE Range range_of_reduction(const FoldArgs &args, Seat seat) {
    int64_t count = seat.taken ? args.plan.grouping.count : 0;
    int64_t begin = least(seat.range * args.level.cell, count);
    return {0, begin, least(begin + args.level.cell, count), args.level.cells ? seat.range : -1,
            seat.taken};
}

DEVICE Range whole_segment(const FoldArgs &args, int64_t segment) {
    const int64_t *offsets = args.plan.grouping.offsets;
    return {segment, offsets[segment], offsets[segment + 1], -1, true};
}

// A cell meets at most two long segments: on side 0 the one that holds its first entry, and on
// side 1 one that starts later.
DEVICE int64_t part_in_cell(int64_t begin, int64_t cell, const Level &level) {
    return 2 * cell + (begin > cell << level.cell_bits);
}

// The first or the last entry of the cell that a partial is in.
DEVICE int64_t edge_entry(const FoldArgs &args, int64_t part, const Level &level) {
    return least((((part + 1) >> 1) << level.cell_bits) - (part & 1), args.plan.grouping.count - 1);
}

DEVICE int64_t owner_of(const FoldArgs &args, int64_t part, const Level &level) {
    return args.owners[(edge_entry(args, part, level) >> args.lowest_bits) * 2 + (part & 1)];
}

// The entries that partial `part` of this level stands for.
DEVICE Range part_of_segment(const FoldArgs &args, int64_t part) {
    const Level &level = args.level;
    int64_t segment = owner_of(args, part, level);
    if (segment < 0)
        return {};
    Range whole = whole_segment(args, segment);
    int64_t first = part >> 1 << level.cell_bits;
    if (whole.end - whole.begin <= level.cell ||
        part_in_cell(whole.begin, part >> 1, level) != part)
        return {};
    return {segment, greatest(whole.begin, first), least(whole.end, first + level.cell), part,
            true};
}

// At the lowest level the parts of long segments come first, and then all the short segments.
DEVICE Range range_of_segments(const FoldArgs &args, Seat seat) {
    if (!seat.taken)
        return {};
    if (seat.range < args.level.count)
        return part_of_segment(args, seat.range);
    Range whole = whole_segment(args, seat.range - args.level.count);
    return whole.end - whole.begin <= args.level.cell ? whole : Range{};
}

// A kept step: its number, and its offsets.
struct Column {
    int64_t number;
    Offsets at;
};

DEVICE Column column_at(const FoldArgs &args, int64_t number) {
    const Loop &kept = args.plan.kept;
    return {number,
            kept.rank == 1 ? advance({}, kept.axes[0].stride, number) : locate(&kept, number)};
}
