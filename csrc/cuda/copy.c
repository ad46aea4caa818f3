#include "copy_args.h"
#include "cuda/launch.h"

EMBED_MODULE(copy);

static Status transpose(Call *call, const CopyPlan *plan, Work work) {
    static KernelFamily kernel = KERNEL_FAMILY(copy, "transpose");
    enum { WORDS_A_THREAD = 16 };
    TransposeArgs args = {.out = plan->out, .in = plan->in};
    plan_split_transpose(plan, &args.read, &args.write, &args.batch);
    // A short axis leaves the rest of the tile to the other.
    int room = TRANSPOSE_TILE(work.width);
    int64_t side = TRANSPOSE_SIDE(work.width);
    int64_t read_span =
        args.write.size < side ? floor_power_of_two(room / args.write.size - 1) : side;
    args.read_span = (int)least(args.read.size, read_span);
    args.write_span = (int)least(args.write.size, room / (args.read_span | 1));
    args.read_tiles = divisor_of(ceil_div(args.read.size, args.read_span));
    args.write_tiles = divisor_of(ceil_div(args.write.size, args.write_span));
    work.pattern = PATTERN_TRANSPOSE;
    work.units = args.batch.count * args.read_tiles.value * args.write_tiles.value *
                 greatest(room / WORDS_A_THREAD, 256);
    return cuda_run(call, &kernel, work.width, work, &args);
}

Status cuda_copy(Call *call, const CopyPlan *plan) {
    static KernelFamily copy = KERNEL_FAMILY(copy, "copy");
    static KernelFamily cast = KERNEL_FAMILY(copy, "cast");
    CopyArgs args = {
        plan->out, plan->in, plan->out_format.dtype, plan->in_format.dtype, {.loop = plan->loop}};
    Loop *loop = &args.nest.loop;
    int64_t width = plan->in_format.size;
    Work work = {PATTERN_COPY, width, loop->count * (width + plan->out_format.size), loop->count};
    if (args.out_dtype != args.in_dtype) {
        prepare_nest(&args.nest);
        return cuda_run(call, &cast, 0, work, &args);
    }
    width = loop_widen_item(loop, width, INT64_MAX);
    int64_t word = word_for(width | (intptr_t)plan->out | (intptr_t)plan->in |
                            loop_stride_bits(loop, OUT) | loop_stride_bits(loop, IN));
    if (word == work.width && plan_is_transpose(plan, 256))
        return transpose(call, plan, work);
    loop_add(loop, width / word, word, word, 0);
    loop_finish(loop);
    prepare_nest(&args.nest);
    work.units = ceil_div(loop->count, STEPS_A_THREAD);
    return cuda_run(call, &copy, word, work, &args);
}
