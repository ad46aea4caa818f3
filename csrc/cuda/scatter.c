#include "plan/scatter.h"
#include "cuda/launch.h"
#include "scatter_args.h"

EMBED_MODULE(scatter);

Status cuda_scatter(Call *call, const ScatterPlan *plan) {
    static KernelFamily words = KERNEL_FAMILY(scatter, "scatter_words");
    static KernelFamily atomic = KERNEL_FAMILY(scatter, "scatter_atomic");
    ScatterArgs args = {plan->op,
                        plan->out,
                        plan->in,
                        plan->indices,
                        plan->out_format.dtype,
                        plan->in_format.dtype,
                        {plan->rule},
                        plan->loop,
                        plan->rows};
    Loop *loop = &args.loop;
    Work work = scatter_work(plan);
    work.units = loop->count;
    if (plan->op != OP_SET || args.dtype != args.in_dtype)
        return cuda_run(call, &atomic, 0, work, &args);
    int64_t width = loop_widen_item(loop, plan->out_format.size, INT64_MAX);
    int64_t word =
        word_for(width | (intptr_t)plan->out | (intptr_t)plan->in | loop_stride_bits(loop, OUT) |
                 loop_stride_bits(loop, IN) | loop_stride_bits(&plan->rows, IN));
    loop_add(loop, width / word, word, word, 0);
    loop_finish(loop);
    work.units = loop->count;
    return cuda_run(call, &words, word, work, &args);
}

Status cuda_keep_last(Call *call, char *positions, DType dtype, int64_t count) {
    static KernelFamily stages = KERNEL_FAMILY(scatter, "keep_last");
    int64_t slots = 2 * floor_power_of_two(count + count / 2);
    KeepLastArgs args = {positions, dtype, 64 - __builtin_ctzll((uint64_t)slots), count, slots};
    TRY(call_scratch(call, slots, sizeof *args.table, &args.table));
    for (int stage = 0; stage < 3; stage++)
        TRY(cuda_run(call, &stages, stage, (Work){PATTERN_INDEX, 8, count * 8, count}, &args));
    return OK;
}
