#include "plan/scan.h"
#include "cuda/launch.h"
#include "scan_args.h"

EMBED_MODULE(scan);

static KernelFamily *choose_kernel(const ScanPlan *plan) {
#define ENTRY(SUM, TERM, RESULT)                                                                   \
    {SUM,                                                                                          \
     TERM,                                                                                         \
     RESULT,                                                                                       \
     {KERNEL_FAMILY(scan, "scan_columns_" #SUM "_" #TERM),                                         \
      KERNEL_FAMILY(scan, "scan_rows_" #SUM "_" #TERM)}},
    static struct {
        DType sum, term, result;
        KernelFamily kernels[2];
    } all[] = {FOR_EACH_GPU_SCAN(ENTRY)};
#undef ENTRY
    DType in = plan->in_format.dtype == UINT64 ? INT64 : plan->in_format.dtype;
    DType out = plan->out_format.dtype == UINT64 ? INT64 : plan->out_format.dtype;
    int k = 0;
    while (all[k].term == OPAQUE ? is_float(all[k].sum) != is_float(out)
                                 : all[k].term != in || all[k].result != out)
        k++;
    return &all[k].kernels[plan->along_rows];
}

// Pieces cost a second reading, so lines are cut only until there is work for a large GPU. The
// cuts decide the bits of a result, and so must not depend on the device.
static ScanPieces cut_lines(const ScanPlan *plan) {
    int64_t lines = plan->batch.count;
    int64_t steps = plan->line.size;
    int64_t unit = plan->along_rows ? WARP * SCAN_ITEMS * SCAN_TILES : 64;
    int64_t busy = plan->along_rows ? 8192 : 131072;
    int64_t most = steps <= 4 * unit || 4 * lines > busy ? 1 : least(2 * busy / lines, 16384);
    ScanPieces cut = {
        .lines = lines, .piece_steps = round_up(ceil_div(steps, most), unit), .groups = 1};
    cut.pieces = (int)ceil_div(steps, cut.piece_steps);
    while (cut.groups * cut.groups < cut.pieces)
        cut.groups *= 2;
    cut.group_pieces = (int)ceil_div(cut.pieces, cut.groups);
    return cut;
}

Status cuda_scan(Call *call, const ScanPlan *plan) {
    static KernelFamily offsets = KERNEL_FAMILY(scan, "scan_offsets");
    ScanArgs args = {
        NULL,       plan->in,   plan->out_format.dtype, plan->in_format.dtype, 1, cut_lines(plan),
        plan->line, plan->batch};
    ScanPieces *cut = &args.cut;
    while (plan->along_rows && args.team < WARP &&
           args.team <
               ceil_div(plan->line.size, args.team == 1 ? SCAN_ITEMS : SCAN_ITEMS * SCAN_TILES))
        args.team *= 2;
    Work work = scan_work(plan);
    work.units = cut->lines * cut->pieces * args.team;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    KernelFamily *kernel = choose_kernel(plan);
    if (cut->pieces > 1) {
        int64_t groups = cut->lines * cut->groups;
        TRY(call_scratch(call, groups * (cut->group_pieces + 1), sizeof(uint64_t),
                         &cut->group_sums));
        cut->piece_sums = cut->group_sums + groups;
        TRY(cuda_launch(call, kernel, 0, launch, &args));
        Launch per_group = {ceil_div(groups, SCAN_GROUPS), SCAN_GROUPS};
        TRY(cuda_launch(call, &offsets, is_float(args.out_dtype), per_group, cut));
    }
    args.out = plan->out;
    return cuda_launch(call, kernel, 0, launch, &args);
}
