#include "cuda/launch.h"
#include "group_args.h"
#include "plan/scatter.h"

EMBED_MODULE(group);
EMBED_MODULE(sort);

static Status sort_once(Call *call, SortArgs *args, int64_t word) {
    static KernelFamily count = KERNEL_FAMILY(sort, "count_digits");
    static KernelFamily sum = KERNEL_FAMILY(sort, "sum_counts");
    static KernelFamily move = KERNEL_FAMILY(sort, "move_entries");
    Launch launch;
    TRY(call_launch(call, (Work){PATTERN_GROUP, 8, args->count * 24, args->tiles * SORT_THREADS},
                    &launch));
    launch.threads = SORT_THREADS;
    if (args->counts) {
        TRY(cuda_launch(call, &count, word, launch, args));
        TRY(cuda_launch(call, &sum, 0, (Launch){INT64_C(1) << args->bits, SORT_THREADS}, args));
    }
    return cuda_launch(call, &move, word, launch, args);
}

// Leaves the sorted ids in args->ids.
static Status sort(Call *call, const GroupPlan *plan, SortArgs *args) {
    DType narrow = greatest(plan->size, plan->count) <= INT32_MAX ? INT32 : INT64;
    int64_t word = dtype_size(narrow);
    int passes = (int)ceil_div(id_bits(plan), DIGIT_BITS);
    args->bits = (int)ceil_div(id_bits(plan), passes);
    args->tiles = ceil_div(plan->count, SORT_THREADS * (SORT_BYTES / word));
    // Passes take turns at two of each. The plan's order is the last, and large enough for either.
    int64_t counts = args->tiles > 1 ? (args->tiles + 1) << args->bits : 0;
    int64_t bytes = round_up(plan->count * word, 256);
    char *scratch = NULL;
    TRY(call_scratch(call, (passes > 1 ? 3 : 1) * bytes + counts * 8, 1, &scratch));
    char *spare = scratch + (passes > 1 ? bytes : 0);
    Positions ids[2] = {{spare, narrow}, {scratch, narrow}};
    Positions orders[2] = {{spare + bytes, narrow}, {(char *)plan->order, narrow}};
    args->counts = counts ? (int64_t *)(scratch + (passes > 1 ? 3 : 1) * bytes) : NULL;
    for (int left = passes; left > 0; left--, args->shift += args->bits) {
        args->sorted_ids =
            left == 1 && plan->labels ? (Positions){(char *)plan->labels, INT64} : ids[left % 2];
        args->sorted_order = left == 1 ? (Positions){(char *)plan->order, INT64} : orders[left % 2];
        TRY(sort_once(call, args, word));
        args->ids = args->sorted_ids;
        args->order = args->sorted_order;
    }
    return OK;
}

Status cuda_group(Call *call, const GroupPlan *plan) {
    static KernelFamily bounds = KERNEL_FAMILY(group, "bounds");
    SortArgs sorted = {
        .ids = {(char *)plan->ids, plan->dtype}, .count = plan->count, .size = plan->size};
    if (plan->count)
        TRY(sort(call, plan, &sorted));
    BoundsArgs args = {sorted.ids.data, sorted.ids.dtype, plan->labels != NULL,
                       plan->count,     plan->size,       plan->offsets};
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
