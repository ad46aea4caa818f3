// Chooses how a scatter runs: in place, through private bins, or by grouping its entries first.
#include "ops/scatter.h"

#include "plan/fold.h"
#include "plan/scatter.h"

typedef struct {
    Call *call;
    Operator op;
    bool along;
    bool checked;  // the indices are known to be good
    int64_t count; // of the entries
    int axis;      // the indexed one, if `along`
    const View *target;
    Placement placed;
} Scatter;

static void index_view(const Scatter *job, View *view) {
    view_copy(view, &job->placed.indices);
    view_shrink_stretched(view);
}

static Status check_indices(Scatter *job) {
    if (job->checked || !mode_raises(job->placed.rule.mode))
        return OK;
    View indices;
    index_view(job, &indices);
    job->checked = true;
    return op_positions(job->call, NULL, NULL, &indices, job->placed.rule);
}

// Puts the indexed axis last, and numbers the lines before it in `lines`.
static void number_lines(Scatter *job, View *lines) {
    Placement *p = &job->placed;
    View target = *job->target;
    int64_t line = 1;
    *lines = p->target;
    lines->data = NULL;
    for (int d = target.shape.ndim - 1; d >= 0; d--) {
        bool moves = !(p->entry_axes >> d & 1);
        lines->strides[d] = moves ? line : 0;
        line *= moves ? target.shape.dims[d] : 1;
        p->target.strides[d] = 0;
        p->entry_axes |= UINT64_C(1) << d;
    }
    view_insert_axis(&target, target.shape.ndim, target.shape.dims[job->axis],
                     target.strides[job->axis]);
    view_remove_axis(&target, job->axis);
    loop_over_axes(&p->rows, &target, 0, target.shape.ndim);
    job->count = count_entries(p);
}

// Replaces the indices by a contiguous position for each entry. A scatter along an axis becomes one
// into the flattened target.
static Status flatten_indices(Scatter *job, DType narrowest) {
    Placement *p = &job->placed;
    View lines;
    if (job->along)
        number_lines(job, &lines);
    View indices;
    view_copy(&indices, &p->indices);
    for (int d = 0; d < indices.shape.ndim; d++)
        if (d == NDIM_LIMIT || !(p->entry_axes >> d & 1))
            indices.shape.dims[d] = 1;
    if (job->along)
        lines.shape = indices.shape;
    DType dtype = p->rows.count <= INT32_MAX ? narrowest : INT64;
    TRY(call_temporary(job->call, &p->indices, native(dtype), &indices.shape));
    TRY(op_positions(job->call, &p->indices, job->along ? &lines : NULL, &indices, p->rule));
    view_broadcast(&p->indices, &p->values.shape);
    p->rule = (IndexRule){MODE_SKIP, dtype, p->rows.count};
    job->along = false;
    return OK;
}

// The CPU's loops would widen narrow indices again for each line that shares them.
static bool is_worth_resolving(const Scatter *job) {
    const Placement *p = &job->placed;
    int last = p->values.shape.ndim - 1;
    return job->call->device->ordinal == CPU && !job->along && p->indices.format.size < 8 &&
           last > 0 && p->indices.strides[last] && job->count <= 16 * KIB &&
           view_count(&p->values) >= greatest(16 * job->count, KIB);
}

static Status in_place(Scatter *job) {
    ScatterPlan plan;
    Mode mode = job->placed.rule.mode;
    plan_scatter(&plan, job->op, &job->placed);
    if (job->call->backend->scatter_winners && is_overwritten(&plan))
        return job->call->backend->scatter_winners(job->call, &plan);
    if (is_worth_resolving(job)) {
        TRY(flatten_indices(job, INT64));
        plan_scatter(&plan, job->op, &job->placed);
        plan.rule.mode = mode_raises(mode) ? MODE_CLIP : MODE_SKIP;
    } else {
        TRY(check_indices(job));
    }
    // Checked indices raise no more, so a GPU need not wait a second time.
    if (plan.rule.mode == MODE_RAISE)
        plan.rule.mode = MODE_WRAP;
    return job->call->backend->scatter(job->call, &plan);
}

static Status through_totals(Scatter *job) {
    ScatterPlan plan;
    plan_scatter(&plan, job->op, &job->placed);
    if (plan.loop.count > job->count)
        TRY(check_indices(job));
    return job->call->backend->scatter_sums(job->call, &plan);
}

static void plan_update(FoldPlan *plan, const Scatter *job, const View *ids) {
    const Placement *p = &job->placed;
    DType dtype = p->target.format.dtype;
    Reduction reduction = {job->op,           FINISH_UPDATE,     dtype,
                           .segmented = true, .weights = OPAQUE, .result = dtype};
    plan_fold(plan, &reduction, &p->target, &p->values, ids, p->entry_axes);
    loop_copy(&plan->rows, &p->rows);
    plan->grouping.size = p->rows.count;
}

static Status through_bins(Scatter *job) {
    const Placement *p = &job->placed;
    FoldPlan plan;
    plan_update(&plan, job, &p->indices);
    if (bins_write_early(&plan))
        TRY(check_indices(job));
    plan.indices = (PerEntry){p->indices.data, 0, p->indices.format};
    plan.rule = p->rule;
    return job->call->backend->bins(job->call, &plan);
}

static Status by_grouping(Scatter *job) {
    Call *call = job->call;
    const Placement *p = &job->placed;
    TRY(flatten_indices(job, INT32));
    GroupPlan group = {p->indices.data, p->rule.dtype, job->count, p->rule.size};
    bool sparse = group.size > 2 * group.count;
    int64_t segments = sparse ? group.count : group.size;
    TRY(call_scratch(call, segments + 1 + group.count * (1 + sparse), sizeof(int64_t),
                     &group.offsets));
    group.order = group.offsets + segments + 1;
    group.labels = sparse ? group.order + group.count : NULL;
    TRY(call->backend->group(call, &group));
    FoldPlan plan;
    plan_update(&plan, job, NULL);
    plan.grouping = (Grouping){segments, group.count, group.offsets, group.order, group.labels};
    return call->backend->segments(call, &plan);
}

static Status on_gpu(Scatter *job, bool deterministic) {
    DType dtype = job->placed.target.format.dtype;
    if (job->op == OP_SET && job->count > 1) {
        TRY(flatten_indices(job, INT32));
        const View *positions = &job->placed.indices;
        TRY(job->call->backend->keep_last(job->call, positions->data, positions->format.dtype,
                                          job->count));
    }
    bool any_order = !rounds(job->op, dtype) || (!deterministic && dtype >= FLOAT32);
    return any_order ? in_place(job) : by_grouping(job);
}

// Bins take the values a line of entries at a time, which suits all but wide rows.
static bool has_narrow_rows(const Scatter *job) {
    const Placement *p = &job->placed;
    int64_t finest = INT64_MAX;
    int64_t finer = 1;
    for (int d = 0; d < p->values.shape.ndim && d < NDIM_LIMIT; d++)
        if (p->entry_axes >> d & 1 && p->values.shape.dims[d] > 1 && p->values.strides[d])
            finest = least(finest, magnitude(p->values.strides[d]));
    for (int d = 0; d < p->values.shape.ndim; d++)
        if (p->target.strides[d] && magnitude(p->values.strides[d]) < finest)
            finer *= p->values.shape.dims[d];
    return finer <= 3 ||
           (job->count >= 8 * (p->rule.size + 8) && finer <= NARROW_ROW && job->op == OP_SUM);
}

static bool has_packed_rows(const Scatter *job) {
    const Placement *p = &job->placed;
    return p->entry_axes == 1 && view_is_contiguous(job->target) &&
           p->values.strides[p->values.shape.ndim - 1] == job->target->format.size;
}

static Status find_crowding(Scatter *job, bool *crowded) {
    const Placement *p = &job->placed;
    View indices;
    view_copy(&indices, &p->indices);
    View lines; // numbers those that have indices of their own
    view_copy(&lines, &indices);
    lines.data = NULL;
    int64_t count = 1;
    for (int d = indices.shape.ndim - 1; d >= 0; d--) {
        bool moves = p->target.strides[d] != 0;
        if (moves && !p->indices.strides[d])
            lines.shape.dims[d] = indices.shape.dims[d] = 1;
        lines.strides[d] = moves ? count : 0;
        count *= moves && p->indices.strides[d] ? p->indices.shape.dims[d] : 1;
    }
    IndexPlan plan;
    plan_index(&plan, NULL, &lines, &indices, p->rule);
    TRY(job->call->backend->find_crowding(job->call, &plan, terms_in_place(p->target.format.dtype),
                                          crowded));
    job->checked |= !*crowded;
    return OK;
}

// True if the values lie along the entries, in enough lines with the same indices to fill vectors.
static bool has_many_lines(const Scatter *job) {
    const Placement *p = &job->placed;
    int last = p->values.shape.ndim - 1;
    return !job->along && last > 0 && p->entry_axes == UINT64_C(1) << last &&
           p->values.strides[last] == p->values.format.size &&
           p->values.shape.dims[last - 1] >= 32 && job->count >= 16 &&
           view_count(&p->values) >= 4 * KIB;
}

// Such lines are transposed into vectors, which pays while their bins stay in the nearest cache.
// In place, 16-bit floats are slow, and an extreme that seldom changes is quick.
static bool gains_from_bands(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    if (is_float(job->target->format.dtype) && job->target->format.size == 2)
        return job->count >= size && size <= 2 * KIB;
    bool uncached = view_bytes(&job->placed.values) >= 16 * MIB;
    return job->count >= 3 * size && size <= (uncached ? 16 : 64) &&
           (job->op == OP_SUM || job->count < greatest(64 * size, 256));
}

// Where a scatter could run in place, bins share a few long lines among the cores, or spare indices
// that outgrow the cache a check of their own.
static bool gains_from_bins(const Scatter *job, bool dense) {
    int64_t size = job->placed.rule.size;
    int64_t count = job->count;
    if (job->op != OP_SUM && !is_extreme(job->op))
        return false;
    if (has_many_lines(job))
        return gains_from_bands(job);
    if (!dense || count < 3 * size)
        return false;
    if (count < 16 * KIB)
        return job->along && count >= 16 * (size + 16) &&
               view_bytes(&job->placed.indices) >= 32 * MIB;
    return (job->along && count >= 8 * (size + 16)) || has_narrow_rows(job);
}

// Grouped, a row of floats stays in registers for all its entries, which the cores share evenly.
// That repays the sort if the entries are many for each row, or the target outgrows the cache.
static bool gains_from_grouping(const Scatter *job) {
    int64_t size = job->placed.rule.size;
    int64_t row_bytes = view_bytes(job->target) / size;
    if ((job->op != OP_SUM && !is_extreme(job->op)) || !is_float(job->target->format.dtype) ||
        job->along || row_bytes < 2 * (int64_t)CACHE_LINE || !has_packed_rows(job))
        return false;
    if (job->count >= greatest(16 * size, 2 * KIB))
        return true;
    return job->count >= (size > FEW_TARGET_ROWS && job->op == OP_SUM ? 2 : 8) * size &&
           row_bytes >= KIB && row_bytes * size >= 4 * MIB;
}

// A hash table beats sorting if each line repays its setting up.
static bool suits_totals(const Scatter *job) {
    const Placement *p = &job->placed;
    int64_t lines = view_count(&p->values) / job->count;
    return job->op == OP_SUM && p->rows.rank == 1 && !p->target.format.swapped &&
           job->count <= (p->target.format.dtype == FLOAT32 ? INT32_MAX : MOST_HASHED_TERMS) &&
           (job->along ? job->count >= 16 || lines <= 4 : lines == 1);
}

// Sums and products that would lose accuracy in place, unless few terms meet.
static Status with_narrow_floats(Scatter *job, bool dense) {
    bool halves = job->placed.target.format.dtype != FLOAT32;
    int64_t size = job->placed.rule.size;
    int64_t count = job->count;
    bool bins = (job->along || has_narrow_rows(job)) &&
                (size <= (halves && job->along && size <= 64 * KIB ? 16 : 4) * count ||
                 (halves && view_count(job->target) <= 512));
    // Lines that share their indices share the cost of finding that no two are equal.
    int64_t values = view_count(&job->placed.values);
    bool may_differ = job->op == OP_SUM && !job->along && count <= size && values >= 4 * count &&
                      least(size / count, count) <= 16 * (values / count);
    bool surveys = halves ? may_differ : !(bins && (job->along ? size <= 2 * count : dense));
    bool crowded = true;
    if (surveys)
        TRY(find_crowding(job, &crowded));
    return !crowded            ? in_place(job)
           : bins              ? through_bins(job)
           : suits_totals(job) ? through_totals(job)
                               : by_grouping(job);
}

static Status on_cpu(Scatter *job) {
    DType dtype = job->placed.target.format.dtype;
    int64_t size = job->placed.rule.size;
    int64_t count = job->count;
    // Bins cost in proportion to their number, and more once they leave the cache.
    bool dense = count >= (size <= MIB ? 2 : 16) * size;
    if (gains_from_grouping(job))
        return by_grouping(job);
    if (is_accurate_in_place(job->op, dtype, count))
        return gains_from_bins(job, dense) ? through_bins(job) : in_place(job);

    return with_narrow_floats(job, dense);
}

Status op_scatter(Call *call, const View *target, const Indices *indices, const View *values,
                  Operator op, bool deterministic) {
    Indexing indexing = indices->indexing;
    const View *array = indices->arrays[0];
    View positions;
    if (indices->count > 1) {
        TRY(op_ravel(call, &positions, indices, &target->shape));
        array = &positions;
        indexing.mode = MODE_SKIP;
    }
    Scatter job;
    job.call = call;
    job.op = op;
    job.along = indexing.along;
    job.checked = false;
    job.axis = indexing.first;
    job.target = target;
    Placement *p = &job.placed;
    place_scatter(p, target, array, values, indexing);
    if (view_bytes(values) == 0 || p->rule.size == 0)
        return mode_raises(p->rule.mode) ? op_positions(call, NULL, NULL, array, p->rule) : OK;
    job.count = count_entries(p);
    if (is_complex(target->format.dtype)) {
        view_split_complex(&p->target);
        view_split_complex(&p->values);
        view_insert_axis(&p->indices, p->indices.shape.ndim, 2, 0);
    }
    return call->backend->bins ? on_cpu(&job) : on_gpu(&job, deterministic);
}
