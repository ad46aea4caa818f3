#include "cpu/range_tile.h"

#include "cpu/loops/positions.h"

// The numbers of entries [first, first + count) of the grouping, in `buffer` if they must move.
static Run per_entry(const Grouping *g, PerEntry numbers, int64_t first, int64_t count,
                     uint64_t *buffer) {
    if (!g->order)
        return run_at(numbers.data + first * numbers.stride, numbers.stride, numbers.format);
    int64_t size = numbers.format.size;
    for (int64_t i = 0; i < count; i++)
        store_bits(size, buffer, i,
                   load_bits(size, numbers.data + g->order[first + i] * numbers.stride, 0));
    return run_at(buffer, size, numbers.format);
}

void find_places(const Grouping *g, int64_t *places, int64_t first, int64_t count) {
    if (g->order)
        LOOPS(position_loops)
            ->fetch(places, (const char *)(g->order + first), INT64, count, INT64_MAX);
    else
        LOOPS(position_loops)->series(places, count, first, 1);
}

bool find_entries(const RangeTile *tile, int64_t *steps, Run weights, int64_t first,
                  int64_t count) {
    const FoldPlan *plan = tile->folder->plan;
    const Grouping *g = &plan->grouping;
    uint64_t moved[STAGE];
    if (plan->fold.weighted)
        copy_run(weights, per_entry(g, plan->weights, first, count, moved), count);
    if (!plan->indices.data)
        find_places(g, steps, first, count);
    return !plan->indices.data ||
           read_positions(steps, per_entry(g, plan->indices, first, count, moved), count,
                          plan->rule, tile->bad);
}
