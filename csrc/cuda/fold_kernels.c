#include "cuda/fold_kernels.h"

#include "fold_args.h"

EMBED_MODULE(fold_lines);
EMBED_MODULE(fold_columns);
EMBED_MODULE(fold_segments);
EMBED_MODULE(fold_any);
EMBED_MODULE(fold_join);

// True for the dtypes that put_result writes without a general cast.
static bool has_usual_output(const FoldPlan *plan) {
    FoldKind kind = plan->fold.kind;
    DType out = plan->out_format.dtype;
    DType in = plan->in_format.dtype;
    if (plan->finish.mode != FINISH_WRITE)
        return plan->finish.mode == FINISH_LATER ||
               ((kind == FOLD_SUM || kind == FOLD_PRODUCT) && out == in);
    if (kind == FOLD_POSITION)
        return out == INT64;
    if (keeps_keys(kind))
        return (out == in || (out == BOOL && in == UINT8)) &&
               (!plan->second || plan->second_format.dtype == out);
    if (kind < FOLD_SUM)
        return plan->finish.dtype == FLOAT64 ? out == FLOAT64 : is_integer(out);
    return out == in || out == FLOAT64 || (out == INT64 && plan->finish.op == OP_COUNT);
}

bool has_bare_results(const FoldPlan *plan) {
    Fold f = plan->fold;
    Finish finish = plan->finish;
    if (finish.mode != FINISH_WRITE || finish.fills || finish.op == OP_MEAN ||
        finish.op == OP_COUNT || f.kind == FOLD_RANGE)
        return false;
    return f.kind == FOLD_POSITION || f.kind == FOLD_INTEGER_SUM
               ? plan->out_format.size == 8
               : plan->out_format.dtype == plan->in_format.dtype;
}

static bool has_usual_input(const FoldPlan *plan) {
    DType source = plan->in_format.dtype;
    DType weights = plan->weights.format.dtype;
    if (plan->partner || plan->via != source || plan->fold.dtype != working_dtype(source))
        return false;
    return !plan->fold.weighted ||
           (plan->fold.kind == FOLD_SUM && plan->grouping.offsets &&
            (weights == source || weights == FLOAT32 || weights == FLOAT64));
}

// Typed kernels count in 32 bits wherever they look entries up.
static bool has_usual_layout(const FoldPlan *plan) {
    QuickLoop entries;
    make_quick(&entries, &plan->entries);
    if (plan->grouping.order || plan->indices.data)
        return entries.rank == 1 && plan->grouping.count <= INT32_MAX;
    return plan->entries.rank == 1 || entries.rank;
}

static bool suits_lines(const FoldPlan *plan) {
    const Axis *line = innermost(&plan->entries);
    int64_t bytes = line->size * plan->in_format.size;
    return !plan->grouping.offsets && line->stride.of[IN] == plan->in_format.size && bytes >= 32 &&
           (plan->entries.rank == 1 || bytes % 16 == 0);
}

typedef struct {
    FoldKind kind;
    DType source;
    KernelFamily columns, join, lines;
} Typed;

static Typed *find_typed(Typed *all, int count, const FoldPlan *plan) {
    FoldKind kind = plan->fold.kind == FOLD_RANGE ? FOLD_EXTREME : plan->fold.kind;
    DType source = plan->in_format.dtype;
    if (source == UINT64 || (keeps_keys(kind) && !is_float(source)))
        source = signed_of_size(dtype_size(source));
    for (int k = 0; k < count; k++)
        if (all[k].source == source && all[k].kind == kind)
            return &all[k];
    return NULL;
}

#define FAMILY(file, KIND, SOURCE) KERNEL_FAMILY(fold_##file, #file "_" #KIND "_" #SOURCE)
#define REDUCTION(KIND, SOURCE)                                                                    \
    {KIND, SOURCE, FAMILY(columns, KIND, SOURCE), FAMILY(join, KIND, SOURCE),                      \
     FAMILY(lines, KIND, SOURCE)},
#define SEGMENTS(KIND, SOURCE)                                                                     \
    {KIND, SOURCE, FAMILY(segments, KIND, SOURCE), FAMILY(join, KIND, SOURCE)},

FoldKernels choose_fold_kernels(const FoldPlan *plan) {
    static Typed reductions[] = {FOR_EACH_GPU_FOLD(REDUCTION)};
    static Typed segments[] = {FOR_EACH_GPU_SEGMENT_FOLD(SEGMENTS)};
    static KernelFamily any = KERNEL_FAMILY(fold_any, "fold_any");
    static KernelFamily join_any = KERNEL_FAMILY(fold_join, "join_any");
    static KernelFamily find_owners = KERNEL_FAMILY(fold_join, "find_owners");
    Typed *typed = plan->grouping.offsets ? find_typed(segments, LENGTH_OF(segments), plan)
                                          : find_typed(reductions, LENGTH_OF(reductions), plan);
    if (!typed || !has_usual_input(plan) || !has_usual_output(plan) || !has_usual_layout(plan))
        return (FoldKernels){false, NULL, &any, &join_any, &find_owners};
    return (FoldKernels){true, suits_lines(plan) ? &typed->lines : NULL, &typed->columns,
                         &typed->join, &find_owners};
}
