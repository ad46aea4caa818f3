#include "plan/matmul.h"
#include "cuda/launch.h"

EMBED_MODULE(matmul);

Status cuda_matmul(Call *call, const MatmulPlan *plan) {
    static KernelFamily tiled = KERNEL_FAMILY(matmul, "matmul_tiled");
    static KernelFamily naive = KERNEL_FAMILY(matmul, "matmul_naive");
    Product product = plan->product;
    Work work = matmul_work(plan);
    work.units = round_up(product.rows, PRODUCT_TILE) / THREAD_SQUARE *
                 (round_up(product.columns, PRODUCT_TILE) / THREAD_SQUARE);
    Launch launch;
    TRY(call_launch(call, work, &launch));
    return cuda_launch(call, launch.kernel == KERNEL_NAIVE ? &naive : &tiled, work.width, launch,
                       &product);
}
