// Runs a scatter: in place, through private bins, or by grouping its entries first.
#include "ops/scatter.h"

#include "ops/scatter_ways.h"
#include "plan/fold.h"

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
        TRY(job->call->backend->keep_last(job->call, job->placed.indices.data, job->placed.rule,
                                          job->count));
    }
    bool any_order = !rounds(job->op, dtype) || (!deterministic && dtype >= FLOAT32);
    return any_order ? in_place(job) : by_grouping(job);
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

// Sums and products that would lose accuracy in place, unless few terms meet.
static Status with_narrow_floats(Scatter *job) {
    if (suits_short_totals(job))
        return through_totals(job);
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
    bool surveys =
        halves ? may_differ : !(bins && (job->along ? size <= 2 * count : is_dense(job)));
    bool crowded = true;
    if (surveys)
        TRY(find_crowding(job, &crowded));
    return !crowded            ? in_place(job)
           : bins              ? through_bins(job)
           : suits_totals(job) ? through_totals(job)
                               : by_grouping(job);
}

static Status on_cpu(Scatter *job) {
    if (gains_from_grouping(job))
        return by_grouping(job);
    if (is_accurate_in_place(job->op, job->placed.target.format.dtype, job->count))
        return gains_from_bins(job) ? through_bins(job) : in_place(job);

    return with_narrow_floats(job);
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
