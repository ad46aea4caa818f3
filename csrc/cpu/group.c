// Grouping entries by id, with stable counting sorts.
#include "cpu/drivers.h"
#include "cpu/loops/vector.h"
#include "cpu/stage.h"
#include "plan/scatter.h"

// One counting sort. Each piece of the entries counts for itself and then fills its own part of
// every bucket, so the outcome does not depend on the number of pieces.
typedef struct {
    const GroupPlan *plan;
    const char *ids;
    DType dtype;
    const int64_t *order; // NULL before the first pass
    int64_t *sorted_ids, *sorted_order;
    int shift;
    int64_t mask, buckets, pieces;
    int64_t dropped;        // the id that stands for NOWHERE
    int64_t *counts, pitch; // by piece and bucket
    bool placing;
} Pass;

// Taken one by one, equal ids would each wait for the count that the last has stored.
enum { RUN = 16 };

INLINE int64_t kept_id(const Pass *pass, int64_t id) { return id == NOWHERE ? pass->dropped : id; }

// Counts the entries into their buckets, and notes where each goes unless `places` is NULL.
INLINE void take_places(const Pass *pass, int64_t *counts, const int64_t *ids, int64_t count,
                        int64_t *places) {
    for (int64_t i = 0; i < count;) {
        const int64_t end = least(i + RUN, count);
        if (end - i == RUN && are_all_equal(ids + i, RUN)) {
            int64_t *cursor = &counts[kept_id(pass, ids[i]) >> pass->shift & pass->mask];
            for (int k = 0; places && k < RUN; k++)
                places[i + k] = *cursor + k;
            *cursor += RUN;
            i = end;
        }
        for (; i < end; i++) {
            int64_t place = counts[kept_id(pass, ids[i]) >> pass->shift & pass->mask]++;
            if (!places)
                continue;
            places[i] = place;
            __builtin_prefetch(pass->sorted_order + place, 1, 2);
        }
    }
}

static void sort_block(void *context, Block block) {
    const Pass pass = *(const Pass *)context;
    int64_t size = dtype_size(pass.dtype);
    for (int64_t piece = block.begin; piece < block.end; piece++) {
        int64_t *counts = pass.counts + piece * pass.pitch;
        if (!pass.placing)
            memset(counts, 0, (size_t)pass.buckets * sizeof(int64_t));
        int64_t end = share_start(pass.plan->count, pass.pieces, piece + 1);
        for (int64_t first = share_start(pass.plan->count, pass.pieces, piece); first < end;
             first += STAGE) {
            int64_t buffer[STAGE];
            int64_t places[STAGE];
            int64_t n = least(STAGE, end - first);
            const int64_t *ids = (const int64_t *)stage_run(
                buffer, INT64, packed_run(pass.ids + first * size, pass.dtype), n);
            if (!pass.placing) {
                take_places(&pass, counts, ids, n, NULL);
                continue;
            }
            take_places(&pass, counts, ids, n, places);
            for (int64_t i = 0; i < n; i++)
                pass.sorted_order[places[i]] = pass.order ? pass.order[first + i] : first + i;
            for (int64_t i = 0; pass.sorted_ids && i < n; i++)
                pass.sorted_ids[places[i]] = kept_id(&pass, ids[i]);
        }
    }
}

// `starts`, unless it is NULL, receives where each bucket begins.
static Status sort_once(Call *call, Pass pass, int64_t *starts) {
    int64_t count = pass.plan->count;
    // While the order stays in the cache, pieces would fight over the cache lines of small buckets.
    int64_t fewest_hits = count < MIB ? 16 : 1;
    Work work = {PATTERN_GROUP, 8, count * 8,
                 clamp(count / pass.buckets / fewest_hits, 1, call->cores)};
    Launch launch;
    TRY(call_launch(call, work, &launch));
    pass.pieces = work.units = launch.blocks;
    int scratch_before = call->scratch_count;
    pass.pitch = round_up(pass.buckets, 16); // so that no two pieces share a cache line
    TRY(call_scratch(call, pass.pieces * pass.pitch, sizeof(int64_t), &pass.counts));
    cpu_run_blocks(call, work, launch.blocks, sort_block, &pass);
    for (int64_t bucket = 0, total = 0; bucket < pass.buckets; bucket++) {
        if (starts)
            starts[bucket] = total;
        for (int64_t piece = 0; piece < pass.pieces; piece++) {
            int64_t *cursor = &pass.counts[piece * pass.pitch + bucket];
            int64_t counted = *cursor;
            *cursor = total;
            total += counted;
        }
    }
    pass.placing = true;
    cpu_run_blocks(call, work, launch.blocks, sort_block, &pass);
    return call_release(call, scratch_before);
}

static void mark_runs(const GroupPlan *plan) {
    int64_t end = plan->count;
    while (end > 0 && plan->labels[end - 1] == plan->size)
        end--;
    for (int64_t j = end; j <= plan->count; j++)
        plan->offsets[j] = end;
    for (int64_t j = end - 1; j >= 0; j--) {
        end = j == 0 || plan->labels[j - 1] != plan->labels[j] ? j : end;
        plan->offsets[j] = end;
    }
}

// Far more ids than entries: a digit at a time, so that the cost follows the entries.
static Status group_sparse(Call *call, const GroupPlan *plan, Pass pass) {
    int passes = (int)ceil_div(id_bits(plan), plan->count < 2048 ? 7 : 11);
    int digit = (int)ceil_div(id_bits(plan), passes);
    int64_t *spare = NULL;
    TRY(call_scratch(call, plan->count, sizeof(int64_t), &spare));
    pass.buckets = INT64_C(1) << digit;
    pass.mask = pass.buckets - 1;
    for (int left = passes; left > 0; left--, pass.shift += digit) {
        pass.sorted_ids = left % 2 ? plan->labels : plan->offsets;
        pass.sorted_order = left % 2 ? plan->order : spare;
        TRY(sort_once(call, pass, NULL));
        pass.ids = (const char *)pass.sorted_ids;
        pass.dtype = INT64;
        pass.order = pass.sorted_order;
    }
    mark_runs(plan);
    return OK;
}

Status cpu_group(Call *call, const GroupPlan *plan) {
    Pass pass = {plan,
                 plan->ids,
                 plan->dtype,
                 .sorted_order = plan->order,
                 .mask = -1,
                 .buckets = plan->size + 1,
                 .dropped = plan->size};
    return plan->labels ? group_sparse(call, plan, pass) : sort_once(call, pass, plan->offsets);
}

Status cpu_check_offsets(Call *call, const int64_t *offsets, int64_t count, OffsetsReport *report) {
    *report = (OffsetsReport){offsets[0], offsets[count - 1], 0};
    // Offsets that start at 0 and rise are never negative, and nor are their differences.
    int64_t signs = 0;
    for (int64_t i = 1; i < count; i++)
        signs |= offsets[i] | (offsets[i] - offsets[i - 1]);
    for (int64_t i = 1; signs < 0 && i < count && !report->fall; i++)
        report->fall = offsets[i] < offsets[i - 1] ? i : 0;
    return OK;
}
