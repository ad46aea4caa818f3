#include "cuda/launch.h"
#include "group_args.h"
#include "plan/scatter.h"

EMBED_MODULE(group);

static Status sort_once(Call *call, SortArgs *args) {
    static KernelFamily stages = KERNEL_FAMILY(group, "sort");
    Work by_tile = {PATTERN_GROUP, 8, args->count * 24, args->tiles * WARP};
    Work by_digit = {PATTERN_GROUP, 8, args->tiles * DIGITS * 16, (int64_t)DIGITS * WARP};
    TRY(cuda_run(call, &stages, 0, by_tile, args));
    TRY(cuda_run(call, &stages, 1, by_digit, args));
    return cuda_run(call, &stages, 2, by_tile, args);
}

// Leaves the sorted ids in args->ids.
static Status sort(Call *call, const GroupPlan *plan, SortArgs *args) {
    enum { SHORTEST_TILE = 1024, MOST_TILES = 4096 };
    args->span = round_up(greatest(SHORTEST_TILE, ceil_div(plan->count, MOST_TILES)), WARP);
    args->tiles = ceil_div(plan->count, args->span);
    DType narrow = position_dtype(plan->size);
    int passes = (int)ceil_div(id_bits(plan), DIGIT_BITS);
    char *ids[2] = {NULL};
    int64_t *orders[2] = {NULL, plan->order};
    TRY(call_scratch(call, args->tiles + 1, DIGITS * sizeof(int64_t), &args->counts));
    for (int k = passes == 1; k < 2; k++)
        TRY(call_scratch(call, plan->count, dtype_size(narrow), &ids[k]));
    if (passes > 1)
        TRY(call_scratch(call, plan->count, sizeof(int64_t), &orders[0]));
    for (int left = passes; left > 0; left--, args->shift += DIGIT_BITS) {
        bool into_labels = left == 1 && plan->labels;
        args->sorted_ids = into_labels ? (char *)plan->labels : ids[left % 2];
        args->sorted_dtype = into_labels ? INT64 : narrow;
        args->sorted_order = orders[left % 2];
        TRY(sort_once(call, args));
        args->ids = args->sorted_ids;
        args->dtype = args->sorted_dtype;
        args->order = args->sorted_order;
    }
    return OK;
}

Status cuda_group(Call *call, const GroupPlan *plan) {
    static KernelFamily bounds = KERNEL_FAMILY(group, "bounds");
    SortArgs sorted = {
        .ids = plan->ids, .dtype = plan->dtype, .count = plan->count, .size = plan->size};
    if (plan->count)
        TRY(sort(call, plan, &sorted));
    BoundsArgs args = {sorted.ids,  sorted.dtype, plan->labels != NULL,
                       plan->count, plan->size,   plan->offsets};
    int64_t offsets = (plan->labels ? plan->count : plan->size) + 1;
    return cuda_run(call, &bounds, 0, (Work){PATTERN_INDEX, 8, offsets * 8, offsets}, &args);
}

Status cuda_check_offsets(Call *call, const int64_t *offsets, int64_t count,
                          OffsetsReport *report) {
    static KernelFamily stages = KERNEL_FAMILY(group, "offsets");
    OffsetsArgs args = {offsets, count, &report->first, &report->last, &report->fall};
    TRY(cuda_launch(call, &stages, 0, (Launch){.blocks = 1, .threads = 1}, &args));
    return cuda_run(call, &stages, 1, (Work){PATTERN_INDEX, 8, count * 8, count}, &args);
}
