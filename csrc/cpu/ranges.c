#include "cpu/ranges.h"

#include "cpu/loops/bags.h"
#include "cpu/loops/gather.h"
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

static void find_places(const Grouping *g, int64_t *places, int64_t first, int64_t count) {
    if (g->order)
        LOOPS(position_loops)->fetch(places, (const char *)(g->order + first), count);
    else
        LOOPS(position_loops)->series(places, count, first, 1);
}

// The step of the entries' loop that each of up to STAGE entries reads, or NOWHERE, and its weight.
// False if an index is bad.
static bool look_up(const RangeTile *tile, int64_t *steps, Run weights, int64_t first,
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

static bool may_drop(const FoldPlan *plan) {
    return plan->indices.data && plan->rule.mode == MODE_SKIP;
}

static bool reads_in_order(const FoldPlan *plan) {
    return !plan->grouping.order && !plan->indices.data;
}

static bool wants_prefetch(const FoldPlan *plan) {
    if (reads_in_order(plan))
        return false;
    int64_t reach =
        plan->indices.data ? reach_of(&plan->entries, plan->rule) : loop_span(&plan->entries, IN);
    return reach >= 768 * KIB;
}

typedef struct {
    int64_t offsets[STAGE], slots[STAGE], places[STAGE];
    uint64_t weights[STAGE];
} Lookups;

static int64_t drop_missing(Lookups *l, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = l->offsets[kept] = l->offsets[i];
        l->slots[kept] = l->slots[i];
        l->places[kept] = l->places[i];
        l->weights[kept] = l->weights[i];
        kept += position != NOWHERE;
    }
    return kept;
}

// Gathers the elements at the offsets into `elements`, as the fold's dtype.
static void gather_elements(const Folder *folder, char *elements, const char *in,
                            const int64_t *offsets, int64_t count) {
    Format format = folder->plan->in_format;
    uint64_t raw[STAGE];
    for (int64_t i = 0; folder->plan->partner && i < count; i++)
        folder_stage(folder, elements + i * folder->size,
                     (Sheet){run_at(in + offsets[i], 0, format), 0, 1, 1});
    if (folder->plan->partner)
        return;
    gather_offsets(folder->in_fold_dtype ? elements : (char *)raw, in, offsets, count, format.size,
                   wants_prefetch(folder->plan));
    if (!folder->in_fold_dtype)
        folder_stage(folder, elements, (Sheet){run_at(raw, format.size, format), 0, 1, count});
}

// Marks where segments start and spreads the marks: a loop for each would mispredict its end.
static void fill_slots(int64_t *slots, int64_t count, const int64_t *bounds, int64_t ranges,
                       int64_t *segment, int64_t first, int64_t columns) {
    int64_t s = *segment;
    LOOPS(position_loops)->series(slots, count, s * columns, 0);
    for (; s + 1 < ranges && bounds[s + 1] < first + count; s++)
        slots[bounds[s + 1] - first] = (s + 1) * columns;
    *segment = s;
    int64_t slot = 0;
    for (int64_t i = 0; i < count; i++)
        slots[i] = slot = greatest(slot, slots[i]);
}

// Any fold: each entry is added to the partials of its range.
static void fold_by_slots(const RangeTile *tile, const int64_t *bounds, int64_t count) {
    const FoldPlan *plan = tile->folder->plan;
    Folder uncounted = *tile->folder;
    uncounted.counts_here = false;
    const Folder *folder = may_drop(plan) ? tile->folder : &uncounted;
    Partials all = partials_of(tile->space);
    char *buffer = tile->space->elements;
    int64_t ahead = clamp(4 * KIB / (tile->columns * plan->in_format.size), 4, 32);
    bool straight = tile->columns == 1 && reads_in_order(plan);
    Lookups l;
    folder_start(folder, all, count * tile->columns);
    if (folder == &uncounted)
        folder_count_ranges(tile->folder, all, bounds, count, tile->columns);
    for (int64_t first = bounds[0], segment = 0; first < bounds[count]; first += STAGE) {
        int64_t n = least(STAGE, bounds[count] - first);
        fill_slots(l.slots, n, bounds, count, &segment, first, tile->columns);
        if (plan->fold.kind == FOLD_POSITION)
            find_places(&plan->grouping, l.places, first, n);
        if (!look_up(tile, l.offsets, packed_run(l.weights, weight_dtype(plan->fold)), first, n))
            return;
        n = may_drop(plan) ? drop_missing(&l, n) : n;
        Entries entries = {plan->in + tile->at,
                           n,
                           tile->columns,
                           l.offsets,
                           l.slots,
                           l.places,
                           l.weights,
                           wants_prefetch(plan) ? ahead : 0};
        if (straight)
            entries.in = folder_read(folder, buffer, &plan->entries, tile->at, first, n);
        else
            locate_all(l.offsets, n, &plan->entries);
        if (tile->columns > 1) {
            folder_rows(folder, all, &entries, innermost(&plan->kept)->stride.of[IN], buffer);
            continue;
        }
        if (!straight) {
            gather_elements(folder, buffer, entries.in, l.offsets, n);
            entries.in = buffer;
        }
        folder_items(folder, all, &entries);
    }
}

// One column: the entries are brought into a line, which is folded a range at a time.
static void fold_as_lines(const RangeTile *tile, const int64_t *bounds, int64_t count) {
    const Folder *folder = tile->folder;
    const FoldPlan *plan = folder->plan;
    const char *in = tile->space->elements;
    int64_t length = bounds[count] - bounds[0];
    if (reads_in_order(plan))
        in =
            folder_read(folder, tile->space->elements, &plan->entries, tile->at, bounds[0], length);
    for (int64_t done = 0; !reads_in_order(plan) && done < length; done += STAGE) {
        int64_t offsets[STAGE];
        int64_t n = least(STAGE, length - done);
        if (!look_up(tile, offsets, (Run){0}, bounds[0] + done, n)) {
            folder_start(folder, partials_of(tile->space), count);
            return;
        }
        locate_all(offsets, n, &plan->entries);
        gather_elements(folder, tile->space->elements + done * folder->size, plan->in + tile->at,
                        offsets, n);
    }
    folder_lines(folder, partials_of(tile->space),
                 &(Lines){in, count, .place = bounds[0], .bounds = bounds});
}

static void fold_partials(const RangeTile *tile, const int64_t *bounds, int64_t count) {
    const FoldPlan *plan = tile->folder->plan;
    // These take a short line in one masked vector.
    bool masks = plan->fold.kind == FOLD_SUM || plan->fold.kind == FOLD_EXTREME;
    bool lines = tile->columns == 1 && !plan->fold.weighted && !may_drop(plan) &&
                 !(plan->grouping.order && plan->fold.kind == FOLD_POSITION) &&
                 bounds[count] - bounds[0] >= (masks ? 3 : 6) * count;
    (lines ? fold_as_lines : fold_by_slots)(tile, bounds, count);
}

// A float32 sum is added in float32 runs only if its result is that narrow too.
bool folds_bags(const Folder *folder) {
    const FoldPlan *plan = folder->plan;
    Fold f = plan->fold;
    return suits_bags(f) && !folder->casts_twice &&
           f.dtype == working_dtype(plan->in_format.dtype) && plan->finish.op != OP_COUNT &&
           (f.dtype == FLOAT64 || plan->narrow_result);
}

static bool takes_bags(const RangeTile *tile) {
    return tile->columns > 1 && folds_bags(tile->folder);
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
    bool large = lie_close(across->stride.of[IN], size) && loop_span(&plan->entries, IN) >= 4 * MIB;
    if (large && across->size * size > 512)
        return rows <= 64 ? PREFETCH_NEXT_STRIP : PREFETCH_LATER_ROWS;
    if (large && reads_in_order(plan))
        return PREFETCH_STREAM;
    return wants_prefetch(plan) ? PREFETCH_LATER_ROWS : PREFETCH_NOTHING;
}

// Fills all but the output. False if an index is bad.
static bool open_bags(const RangeTile *tile, Bags *bags, BagLists *lists, const int64_t *bounds,
                      int64_t count) {
    const FoldPlan *plan = tile->folder->plan;
    int64_t size = tile->folder->size;
    int64_t length = bounds[count] - bounds[0];
    for (int64_t done = 0; done < length; done += STAGE)
        if (!look_up(tile, lists->rows + done,
                     packed_run((char *)lists->weights + done * size, plan->fold.dtype),
                     bounds[0] + done, least(STAGE, length - done)))
            return false;
    for (int64_t bag = 0; bag <= count; bag++)
        lists->bounds[bag] = bounds[bag] - bounds[0];
    if (may_drop(plan))
        drop_from_bags(lists, count, size);
    bool even = plan->entries.rank == 1;
    if (!even)
        locate_all(lists->rows, lists->bounds[count], &plan->entries);
    memset(lists->rows + lists->bounds[count], 0, SPARE_POSITIONS * sizeof(int64_t));
    *bags = (Bags){.in = plan->in + tile->at,
                   .format = plan->in_format,
                   .columns = tile->columns,
                   .stride = innermost(&plan->kept)->stride.of[IN],
                   .pitch = even ? plan->entries.axes[0].stride.of[IN] : 1,
                   .rows = lists->rows,
                   .weights = lists->weights,
                   .bounds = lists->bounds,
                   .count = count,
                   .prefetch = tile->packed ? PREFETCH_NOTHING : bag_prefetch(plan, length)};
    if (tile->packed) {
        bags->in = tile->packed;
        bags->format.swapped = false;
        bags->stride = plan->in_format.size;
        bags->pitch = packed_pitch(plan, tile->columns);
    }
    return true;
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
            char *row = bags->out + (bags->labels ? bags->labels[bag] : bag) * bags->out_pitch;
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

static void fold_bags(const RangeTile *tile, int64_t first, int64_t count) {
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

void fold_range(const RangeTile *tile, int64_t begin, int64_t end) {
    const int64_t bounds[] = {begin, end};
    BagLists lists;
    Bags bags;
    if (!takes_bags(tile))
        fold_partials(tile, bounds, 1);
    else if (open_bags(tile, &bags, &lists, bounds, 1))
        bags_to_partials(tile, bags);
}

void fold_segments(const RangeTile *tile, int64_t first, int64_t count) {
    if (takes_bags(tile)) {
        fold_bags(tile, first, count);
        return;
    }
    for (int64_t s = first, batch = SLOTS / tile->columns; s < first + count; s += batch) {
        Results results = {s, least(batch, first + count - s), tile->column, tile->columns};
        fold_partials(tile, tile->folder->plan->grouping.offsets + s, results.segments);
        folder_deliver(tile->folder, partials_of(tile->space), results, tile->space->elements);
    }
}
