#include "cpu/ranges.h"

#include "cpu/loops/gather.h"
#include "cpu/loops/positions.h"
#include "cpu/range_bags.h"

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
        if (!find_entries(tile, l.offsets, packed_run(l.weights, weight_dtype(plan->fold)), first,
                          n))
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
        if (!find_entries(tile, offsets, (Run){0}, bounds[0] + done, n)) {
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

void fold_range(const RangeTile *tile, int64_t begin, int64_t end) {
    const int64_t bounds[] = {begin, end};
    if (tile->as_bags)
        fold_bag_to_partials(tile, bounds);
    else
        fold_partials(tile, bounds, 1);
}

void fold_segments(const RangeTile *tile, int64_t first, int64_t count) {
    if (tile->as_bags) {
        fold_bags(tile, first, count);
        return;
    }
    for (int64_t s = first, batch = SLOTS / tile->columns; s < first + count; s += batch) {
        Results results = {s, least(batch, first + count - s), tile->column, tile->columns};
        fold_partials(tile, tile->folder->plan->grouping.offsets + s, results.segments);
        folder_deliver(tile->folder, partials_of(tile->space), results, tile->space->elements);
    }
}
