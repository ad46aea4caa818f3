#include "plan/scatter.h"
#include "cuda/launch.h"
#include "scatter_args.h"

EMBED_MODULE(scatter);
EMBED_MODULE(keep_last);

static int64_t lowest_offset(const Loop *loop, int array) {
    int64_t lowest = 0;
    for (int d = 0; d < loop->rank; d++)
        lowest += least(loop->axes[d].stride.of[array], 0) * (loop->axes[d].size - 1);
    return lowest;
}

static Status scatter_atomically(Call *call, ScatterArgs *args, Work work) {
#define ENTRY(DTYPE)                                                                               \
    [DTYPE] = {KERNEL_FAMILY(scatter, "scatter_atomic_" #DTYPE),                                   \
               KERNEL_FAMILY(scatter, "scatter_private_" #DTYPE)},
    static struct {
        KernelFamily direct, through_copies;
    } typed[OPAQUE] = {FOR_EACH_GPU_ATOMIC(ENTRY)};
#undef ENTRY
    static KernelFamily general = KERNEL_FAMILY(scatter, "scatter_atomic_any");
    // A block must have several steps for each element of its copy, and there must be many blocks.
    enum { STEPS_AN_ELEMENT = 8, FEWEST_COPIES = 16, THREADS_A_COPY = 256 };
    const Loop *loop = &args->nest.loop;
    Operator op = args->op;
    DType dtype = args->dtype;
    if (is_integer(dtype) && !is_extreme(op))
        dtype = signed_of_size(work.width);
    if (args->in_dtype != args->dtype || !typed[dtype].direct.name)
        return cuda_run(call, &general, 0, work, args);
    int64_t bytes = loop_span(loop, OUT) + loop_span(&args->rows, IN) + work.width;
    int64_t copies = loop->count / greatest(bytes / work.width, THREADS_A_COPY) / STEPS_AN_ELEMENT;
    if (bytes > MOST_PRIVATE_BYTES || copies < FEWEST_COPIES)
        return cuda_run(call, &typed[dtype].direct, 0, work, args);
    args->private_begin = lowest_offset(loop, OUT) + lowest_offset(&args->rows, IN);
    args->private_bytes = (int)bytes;
    args->identity = op == OP_AND ? UINT64_MAX : is_bitwise(op) ? 0 : identity(op, dtype);
    work.units = least(copies, INT64_C(8) * call->cores) * THREADS_A_COPY;
    return cuda_run(call, &typed[dtype].through_copies, 0, work, args);
}

Status cuda_scatter(Call *call, const ScatterPlan *plan) {
    static KernelFamily words = KERNEL_FAMILY(scatter, "scatter_words");
    ScatterArgs args = {plan->op,
                        plan->out,
                        plan->in,
                        plan->indices,
                        plan->out_format.dtype,
                        plan->in_format.dtype,
                        silent_check(plan->rule),
                        .nest.loop = plan->loop,
                        .rows = plan->rows};
    Loop *loop = &args.nest.loop;
    int64_t word = 0;
    if (plan->op == OP_SET && args.dtype == args.in_dtype) {
        int64_t width = loop_widen_item(loop, plan->out_format.size, INT64_MAX);
        word = word_for(width | (intptr_t)plan->out | (intptr_t)plan->in |
                        loop_stride_bits(loop, OUT) | loop_stride_bits(loop, IN) |
                        loop_stride_bits(&plan->rows, IN));
        loop_add(loop, width / word, word, word, 0);
        loop_finish(loop);
    }
    prepare_nest(&args.nest);
    Work work = scatter_work(plan);
    work.units = ceil_div(loop->count, STEPS_A_THREAD);
    return word ? cuda_run(call, &words, word, work, &args) : scatter_atomically(call, &args, work);
}

Status cuda_keep_last(Call *call, char *positions, IndexRule rule, int64_t count) {
    static KernelFamily stages = KERNEL_FAMILY(keep_last, "keep_last");
    int64_t hashed = 2 * floor_power_of_two(count + count / 2);
    KeepLastArgs args = {positions, rule.dtype, 0, count, least(rule.size, hashed)};
    if (rule.size > hashed)
        args.shift = 64 - __builtin_ctzll((uint64_t)hashed);
    TRY(call_scratch(call, args.slots, sizeof *args.table, &args.table));
    for (int stage = 0; stage < 3; stage++)
        TRY(cuda_run(call, &stages, stage, (Work){PATTERN_INDEX, 8, count * 8, count}, &args));
    return OK;
}
