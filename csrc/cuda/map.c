#include "plan/map.h"
#include "cuda/launch.h"
#include "map_args.h"

EMBED_MODULE(map);

enum { CONVERTING = 0 };

static int variant_for(const MapPlan *plan) {
    // As kernels/map.cu numbers them.
    static const int typed[OPAQUE] = {[UINT8] = 1,    [INT32] = 2,   [INT64] = 3,  [FLOAT16] = 4,
                                      [BFLOAT16] = 5, [FLOAT32] = 6, [FLOAT64] = 7};
    for (int k = 0; k < LOOP_ARRAYS; k++)
        if (plan->formats[k].dtype != plan->dtype)
            return CONVERTING;
    return typed[plan->dtype];
}

Status cuda_map(Call *call, const MapPlan *plan) {
    static KernelFamily kernel = KERNEL_FAMILY(map, "map");
    const Format *formats = plan->formats;
    MapArgs args = {plan->data[OUT], plan->data[IN],
                    plan->data[AUX], plan->op,
                    plan->dtype,     {formats[OUT].dtype, formats[IN].dtype, formats[AUX].dtype},
                    plan->loop};
    int variant = variant_for(plan);
    Work work = map_work(plan);
    int64_t items = innermost(&plan->loop)->size;
    int64_t items_a_thread = variant == CONVERTING ? 1 : MAP_PACKET_BYTES / work.width;
    work.units = plan->loop.count / items * ceil_div(items, items_a_thread);
    return cuda_run(call, &kernel, variant, work, &args);
}
