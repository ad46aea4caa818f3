#include "cpu/range_bags.h"

#include "cpu/loops/bags.h"
#include "cpu/loops/positions.h"

// A float32 sum is added in float32 runs only if its result is that narrow too.
bool folds_bags(const Folder *folder) {
    const FoldPlan *plan = folder->plan;
    Fold f = plan->fold;
    return suits_bags(f) && !folder->casts_twice &&
           f.dtype == working_dtype(plan->in_format.dtype) && plan->finish.op != OP_COUNT &&
           (f.dtype == FLOAT64 || plan->narrow_result);
}

typedef struct {
    int64_t rows[BAG_LIMIT + SPARE_POSITIONS];
    int64_t bounds[BAG_LIMIT + 1];
    uint64_t weights[BAG_LIMIT];
} BagLists;

static void drop_from_bags(BagLists *lists, int64_t count, int64_t weight_size) {
    int64_t kept = 0;
    for (int64_t bag = 0, i = 0; bag < count; bag++) {
        for (; i < lists->bounds[bag + 1]; i++) {
            int64_t row = lists->rows[kept] = lists->rows[i];
            store_bits(weight_size, lists->weights, kept,
                       load_bits(weight_size, lists->weights, i));
            kept += row != NOWHERE;
        }
        lists->bounds[bag + 1] = kept;
    }
}

// Wide rows are read a strip at a time, which the hardware does not foresee even if they are in
// order.
static BagPrefetch bag_prefetch(const FoldPlan *plan, int64_t rows) {
    const Axis *across = innermost(&plan->kept);
    int64_t size = plan->in_format.size;
    int64_t span = loop_span(&plan->entries, IN);
    bool large = lie_close(across->stride.of[IN], size) && span >= 4 * MIB;
    if (large && across->size * size > 512)
        return rows <= 64 ? PREFETCH_NEXT_STRIP : PREFETCH_LATER_ROWS;
    if (large && reads_in_order(plan) && span >= STREAM_FROM_BYTES)
        return PREFETCH_STREAM;
    return wants_prefetch(plan) ? PREFETCH_LATER_ROWS : PREFETCH_NOTHING;
}

// Reads the plan's own lists, if they are plain, and long enough to prefetch from.
static bool borrow_lists(const RangeTile *tile, Bags *bags, const int64_t *bounds) {
    const FoldPlan *plan = tile->folder->plan;
    const Grouping *g = &plan->grouping;
    Run indices = run_at(plan->indices.data, plan->indices.stride, plan->indices.format);
    Run weights = run_at(plan->weights.data, plan->weights.stride, plan->weights.format);
    if (plan->entries.rank > 1 || plan->entries.count == 0 ||
        bounds[bags->count] + SPARE_POSITIONS > g->count)
        return false;
    if (g->order ? indices.data || plan->fold.weighted
                 : !indices.data || !is_packed(indices, INT64) || (uintptr_t)indices.data % 8 ||
                       may_drop(plan) || *tile->strayed ||
                       (plan->fold.weighted && !is_packed(weights, plan->fold.dtype)))
        return false;
    bags->rows = g->order ? g->order : (const int64_t *)indices.data;
    bags->last_row = (uint64_t)plan->entries.count - 1;
    bags->weights = weights.data;
    bags->bounds = bounds;
    return true;
}

// False if an index is bad.
static bool make_lists(const RangeTile *tile, Bags *bags, BagLists *lists, const int64_t *bounds) {
    const FoldPlan *plan = tile->folder->plan;
    const int64_t count = bags->count;
    int64_t size = tile->folder->size;
    int64_t length = bounds[count] - bounds[0];
    for (int64_t done = 0; done < length; done += STAGE)
        if (!find_entries(tile, lists->rows + done,
                          packed_run((char *)lists->weights + done * size, plan->fold.dtype),
                          bounds[0] + done, least(STAGE, length - done)))
            return false;
    for (int64_t bag = 0; bag <= count; bag++)
        lists->bounds[bag] = bounds[bag] - bounds[0];
    if (may_drop(plan))
        drop_from_bags(lists, count, size);
    if (plan->entries.rank > 1)
        locate_all(lists->rows, lists->bounds[count], &plan->entries);
    memset(lists->rows + lists->bounds[count], 0, SPARE_POSITIONS * sizeof(int64_t));
    bags->rows = lists->rows;
    bags->last_row = UINT64_MAX;
    bags->weights = lists->weights;
    bags->bounds = lists->bounds;
    return true;
}

// Fills all but the output. False if an index is bad.
static bool open_bags(const RangeTile *tile, Bags *bags, BagLists *lists, const int64_t *bounds,
                      int64_t count) {
    const FoldPlan *plan = tile->folder->plan;
    *bags = (Bags){.in = plan->in + tile->at,
                   .format = plan->in_format,
                   .columns = tile->columns,
                   .stride = innermost(&plan->kept)->stride.of[IN],
                   .pitch = plan->entries.rank == 1 ? plan->entries.axes[0].stride.of[IN] : 1,
                   .strayed = tile->strayed,
                   .count = count,
                   .prefetch = tile->packed ? PREFETCH_NOTHING
                                            : bag_prefetch(plan, bounds[count] - bounds[0])};
    if (tile->packed) {
        bags->in = tile->packed;
        bags->format.swapped = false;
        bags->stride = plan->in_format.size;
        bags->pitch = packed_pitch(plan, tile->columns);
    }
    return borrow_lists(tile, bags, bounds) || make_lists(tile, bags, lists, bounds);
}

static void bags_to_partials(const RangeTile *tile, Bags bags) {
    Fold f = tile->folder->plan->fold;
    Partials all = partials_of(tile->space);
    bags.out = all.data;
    bags.out_pitch = tile->columns * field_size(f, FIELD_TOTAL);
    LOOPS(bag_loops)->fold(&f, &bags);
    folder_count_ranges(tile->folder, all, bags.bounds, bags.count, tile->columns);
}

static void swap_targets(const Bags *bags) {
    int64_t size = bags->format.size;
    for (int64_t bag = 0; bag < bags->count; bag++)
        if (bags->bounds[bag] < bags->bounds[bag + 1]) {
            char *row = bag_output(bags, bag);
            LOOPS(move_loops)->swap(row, size, row, size, bags->columns, size);
        }
}

// For a scatter. False unless the bags are sums and the target's rows are contiguous.
static bool update_target(const RangeTile *tile, Bags bags, int64_t first) {
    const FoldPlan *plan = tile->folder->plan;
    Sheet row = flat_sheet(flat_of(&plan->kept, OUT, plan->out, plan->out_format), tile->column,
                           tile->columns);
    if (plan->fold.kind != FOLD_SUM || plan->rows.rank > 1 || row.count < tile->columns ||
        row.run.format.dtype != plan->in_format.dtype || row.run.stride != row.run.format.size)
        return false;
    bags.finishes = bags.updates = true;
    bags.narrows = plan->in_format.dtype != plan->fold.dtype;
    bags.labels = plan->grouping.labels ? plan->grouping.labels + first : NULL;
    bags.out_pitch = plan->rows.axes[0].stride.of[IN];
    bags.out = row.run.data + (bags.labels ? 0 : first * bags.out_pitch);
    if (row.run.format.swapped)
        swap_targets(&bags);
    LOOPS(bag_loops)->fold(&plan->fold, &bags);
    if (row.run.format.swapped)
        swap_targets(&bags);
    return true;
}

void fold_bags(const RangeTile *tile, int64_t first, int64_t count) {
    const Folder *folder = tile->folder;
    const FoldPlan *plan = folder->plan;
    BagLists lists;
    Bags bags;
    if (!open_bags(tile, &bags, &lists, plan->grouping.offsets + first, count))
        return;
    if (plan->finish.mode == FINISH_UPDATE && update_target(tile, bags, first))
        return;
    bags.finishes = plan->finish.mode == FINISH_WRITE && !plan->finish.fills;
    bags.averages = plan->finish.op == OP_MEAN;
    Results results = {first, count, tile->column, tile->columns};
    Sheet out;
    if (bags.finishes && results_as_sheet(plan, results, &out) &&
        (is_packed(out.run, plan->fold.dtype) || is_packed(out.run, plan->in_format.dtype))) {
        bags.narrows = out.run.format.dtype != plan->fold.dtype;
        bags.out = out.run.data;
        bags.out_pitch = out.pitch;
        LOOPS(bag_loops)->fold(&plan->fold, &bags);
        return;
    }
    bags.out = tile->space->elements;
    bags.out_pitch = tile->columns * folder->size;
    for (; results.segment < first + count;
         results.segment += bags.count, bags.bounds += bags.count) {
        bags.count = results.segments =
            least(SLOTS / tile->columns, first + count - results.segment);
        if (bags.finishes) {
            LOOPS(bag_loops)->fold(&plan->fold, &bags);
            put_results(plan, results, bags.out, plan->fold.dtype);
        } else {
            bags_to_partials(tile, bags);
            folder_deliver(folder, partials_of(tile->space), results, tile->space->elements);
        }
    }
}

void fold_bag_to_partials(const RangeTile *tile, const int64_t bounds[2]) {
    BagLists lists;
    Bags bags;
    if (open_bags(tile, &bags, &lists, bounds, 1))
        bags_to_partials(tile, bags);
}
