#include "plan/map.h"
#include "cuda/launch.h"
#include "map_args.h"

EMBED_MODULE(map);

// NULL if the map has to convert.
static KernelFamily *typed_kernel(const MapPlan *plan) {
#define ENTRY(DTYPE) [DTYPE] = KERNEL_FAMILY(map, "map_" #DTYPE),
    static KernelFamily typed[OPAQUE] = {FOR_EACH_GPU_MAP(ENTRY)};
#undef ENTRY
    DType dtype = plan->dtype;
    for (int k = 0; k < LOOP_ARRAYS; k++)
        if (plan->formats[k].dtype != dtype)
            return NULL;
    if (is_integer(dtype) && !is_extreme(plan->op))
        dtype = signed_of_size(dtype_size(dtype));
    return typed[dtype].name ? &typed[dtype] : NULL;
}

static bool is_flat(const MapPlan *plan) {
    bool flat = plan->loop.rank == 1;
    for (int k = 0; k < LOOP_ARRAYS; k++)
        flat &= plan->loop.axes[0].stride.of[k] == plan->formats[k].size &&
                (intptr_t)plan->data[k] % MAP_PACKET_BYTES == 0;
    return flat;
}

Status cuda_map(Call *call, const MapPlan *plan) {
    static KernelFamily converting = KERNEL_FAMILY(map, "map_converting");
    const Format *formats = plan->formats;
    MapArgs args = {plan->data[OUT],
                    plan->data[IN],
                    plan->data[AUX],
                    plan->op,
                    plan->dtype,
                    {formats[OUT].dtype, formats[IN].dtype, formats[AUX].dtype},
                    .lines.loop = plan->loop};
    args.items = loop_take(&args.lines.loop, plan->loop.rank - 1);
    prepare_nest(&args.lines);
    KernelFamily *typed = typed_kernel(plan);
    Work work = map_work(plan);
    args.packets = divisor_of(ceil_div(args.items.size, typed ? MAP_PACKET_BYTES / work.width : 1));
    work.units = args.lines.loop.count * args.packets.value;
    return cuda_run(call, typed ? typed : &converting, typed && is_flat(plan), work, &args);
}
