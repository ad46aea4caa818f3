#include "plan/scan.h"
#include "cuda/launch.h"
#include "scan_args.h"

EMBED_MODULE(scan);

static int variant_for(DType in, DType out) {
    if (is_float(out))
        return in != out || in < FLOAT32 ? SCAN_FLOATS
               : in == FLOAT32           ? SCAN_FLOAT32
                                         : SCAN_FLOAT64;
    if (dtype_size(out) != 8)
        return SCAN_INTEGERS;
    return in == INT32 ? SCAN_INT32 : dtype_size(in) == 8 ? SCAN_INT64 : SCAN_INTEGERS;
}

// Pieces cost a second reading, so lines are cut only until there is work for a large GPU. The
// cuts decide the bits of a result, and so must not depend on the device.
static ScanPieces cut_lines(const ScanPlan *plan) {
    int64_t lines = plan->batch.count;
    int64_t steps = plan->line.size;
    int64_t unit = plan->along_rows ? 8 * WARP * SCAN_ITEMS : 64;
    int64_t busy = plan->along_rows ? 8192 : 131072;
    int64_t most = steps <= 4 * unit || 4 * lines > busy ? 1 : least(busy / lines, 16384);
    ScanPieces cut = {.lines = lines,
                      .piece_steps = round_up(ceil_div(steps, most), unit),
                      .groups = 1,
                      .dtype = is_float(plan->out_format.dtype) ? FLOAT64 : INT64};
    cut.pieces = (int)ceil_div(steps, cut.piece_steps);
    while (cut.groups * cut.groups < cut.pieces)
        cut.groups *= 2;
    cut.group_pieces = (int)ceil_div(cut.pieces, cut.groups);
    return cut;
}

Status cuda_scan(Call *call, const ScanPlan *plan) {
    static KernelFamily rows = KERNEL_FAMILY(scan, "scan_rows");
    static KernelFamily columns = KERNEL_FAMILY(scan, "scan_columns");
    static KernelFamily offsets = KERNEL_FAMILY(scan, "scan_offsets");
    ScanArgs args = {
        NULL,       plan->in,   plan->out_format.dtype, plan->in_format.dtype, 1, cut_lines(plan),
        plan->line, plan->batch};
    ScanPieces *cut = &args.cut;
    while (plan->along_rows && args.team < WARP &&
           args.team < ceil_div(plan->line.size, SCAN_ITEMS))
        args.team *= 2;
    Work work = scan_work(plan);
    work.units = cut->lines * cut->pieces * args.team;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    KernelFamily *kernel = plan->along_rows ? &rows : &columns;
    int variant = variant_for(args.in_dtype, args.out_dtype);
    if (cut->pieces > 1) {
        TRY(call_scratch(call, cut->lines * (cut->pieces + cut->groups), sizeof(uint64_t),
                         &cut->piece_sums));
        cut->group_sums = cut->piece_sums + cut->lines * cut->pieces;
        TRY(cuda_launch(call, kernel, variant, launch, &args));
        Launch per_group = {ceil_div(cut->lines * cut->groups, SCAN_GROUPS), SCAN_GROUPS};
        TRY(cuda_launch(call, &offsets, 0, per_group, cut));
    }
    args.out = plan->out;
    return cuda_launch(call, kernel, variant, launch, &args);
}
