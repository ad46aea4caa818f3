#include "cuda/launch.h"
#include "gather_args.h"

EMBED_MODULE(gather);

enum { WIDEST_REPEATED_FILL = 256 };

// Repeats the item until the word size divides the period.
static Status upload_fill(Call *call, const GatherPlan *plan, int64_t word, Fill *fill) {
    *fill = (Fill){NULL, 1};
    if (!plan->fill)
        return OK;
    char repeated[16 * WIDEST_REPEATED_FILL];
    int64_t period = plan->item_size * greatest(word / word_for(plan->item_size), 1);
    const char *bytes = plan->fill;
    if (period > plan->item_size) {
        for (int64_t at = 0; at < period; at += plan->item_size)
            memcpy(repeated + at, plan->fill, (size_t)plan->item_size);
        bytes = repeated;
    }
    fill->period = (int)period;
    return cuda_constants(call, bytes, period, &fill->bytes);
}

static bool suits_vector_kernel(const GatherPlan *plan, int64_t word) {
    const int64_t *stride = innermost(&plan->loop)->stride.of;
    int64_t index_size = plan->index_format.size;
    return word == plan->width && plan->loop.rank == 1 && plan->source.rank == 1 &&
           index_size >= 4 && stride[OUT] == word && stride[IN] == 0 && stride[AUX] == index_size &&
           word_for((intptr_t)plan->out | (intptr_t)plan->indices) == 16;
}

static Status launch_vector(Call *call, const GatherPlan *plan, Launch launch, IndexCheck check,
                            Fill fill) {
    static KernelFamily kernels[] = {KERNEL_FAMILY(gather, "gather_vector32"),
                                     KERNEL_FAMILY(gather, "gather_vector64")};
    VectorGatherArgs args = {
        plan->out, plan->in, plan->indices, plan->loop.count, plan->source.axes[0].stride.of[IN],
        check,     fill};
    return cuda_launch(call, &kernels[plan->index_format.size == 8], plan->width, launch, &args);
}

static bool suits_packed_kernel(const GatherPlan *plan, int64_t word) {
    const Loop *loop = &plan->loop;
    int64_t stride = plan->width;
    for (int d = loop->rank - 1; d >= 0; stride *= loop->axes[d--].size)
        if (loop->axes[d].stride.of[OUT] != stride && loop->axes[d].size > 1)
            return false;
    QuickLoop rows;
    make_quick(&rows, loop);
    return rows.rank && plan->source.rank == 1 &&
           (stride / word | plan->rule.size | magnitude(plan->source.axes[0].stride.of[IN])) <=
               INT32_MAX;
}

static Status launch_packed(Call *call, const GatherPlan *plan, Launch launch, IndexCheck check,
                            Fill fill, int64_t word) {
    static KernelFamily packed = KERNEL_FAMILY(gather, "gather_packed");
    PackedGatherArgs args = {plan->out,
                             plan->in,
                             plan->indices,
                             (uint32_t)(plan->loop.count * (plan->width / word)),
                             (int32_t)plan->source.axes[0].stride.of[IN],
                             divisor_of(plan->width / word),
                             check,
                             fill};
    make_quick(&args.rows, &plan->loop);
    return cuda_launch(call, &packed, word, launch, &args);
}

static Status launch_general(Call *call, const GatherPlan *plan, Launch launch, IndexCheck check,
                             Fill fill, int64_t word) {
    static KernelFamily any = KERNEL_FAMILY(gather, "gather_any");
    static KernelFamily teaching[] = {KERNEL_FAMILY(gather, "gather_naive"),
                                      KERNEL_FAMILY(gather, "gather_strided"),
                                      KERNEL_FAMILY(gather, "gather_chunked")};
    GatherArgs args = {plan->out, plan->in, plan->indices,        divisor_of(plan->width / word),
                       check,     fill,     {.loop = plan->loop}, plan->source};
    prepare_nest(&args.rows);
    KernelFamily *kernel =
        launch.kernel < KERNEL_NAIVE ? &any : &teaching[launch.kernel - KERNEL_NAIVE];
    return cuda_launch(call, kernel, word, launch, &args);
}

Status cuda_gather(Call *call, const GatherPlan *plan) {
    const Loop *loop = &plan->loop;
    // Words of a wide fill value must not straddle its repeats.
    int64_t fill_bits = plan->fill && plan->item_size > WIDEST_REPEATED_FILL ? plan->item_size : 0;
    int64_t word = word_for(plan->width | fill_bits | (intptr_t)plan->out | (intptr_t)plan->in |
                            loop_stride_bits(loop, OUT) | loop_stride_bits(loop, IN) |
                            loop_stride_bits(&plan->source, IN));
    bool vector = suits_vector_kernel(plan, word);
    bool packed = suits_packed_kernel(plan, word);
    Work work = gather_work(plan);
    work.units = ceil_div(loop->count * (plan->width / word), vector   ? GATHER_PACKET
                                                              : packed ? STEPS_A_THREAD
                                                                       : 1);
    work.items = loop->count;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    Fill fill;
    TRY(upload_fill(call, plan, word, &fill));
    IndexCheck check;
    TRY(cuda_check_begin(call, &check, plan->rule));
    return cuda_check_end(call, &check,
                          vector && launch.kernel == KERNEL_VECTOR
                              ? launch_vector(call, plan, launch, check, fill)
                          : packed && launch.kernel < KERNEL_NAIVE
                              ? launch_packed(call, plan, launch, check, fill, word)
                              : launch_general(call, plan, launch, check, fill, word));
}
