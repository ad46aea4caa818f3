#include "plan/scatter.h"

void place_scatter(Placement *p, const View *target, const View *indices, const View *values,
                   Indexing indexing) {
    int first = indexing.first;
    int index_end = first + (indexing.along ? 1 : indices->shape.ndim);
    view_copy(&p->values, values);
    view_copy(&p->target, values);
    view_copy(&p->indices, values);
    p->target.data = target->data;
    p->target.format = target->format;
    p->indices.data = indices->data;
    p->indices.format = indices->format;
    p->entry_axes = 0;
    for (int d = 0; d < values->shape.ndim; d++) {
        bool indexed = d >= first && d < index_end;
        int target_axis = d < first ? d : d - index_end + indexing.end;
        int index_axis = indexing.along ? d : d - first;
        bool entry = indexed || target->shape.dims[target_axis] == 1;
        bool varies = (indexed || indexing.along) && indices->shape.dims[index_axis] > 1;
        p->entry_axes |= (uint64_t)entry << d;
        p->target.strides[d] = entry ? 0 : target->strides[target_axis];
        p->indices.strides[d] = varies ? indices->strides[index_axis] : 0;
    }
    loop_over_axes(&p->rows, target, first, indexing.end);
    p->rule = index_rule(indexing.mode, indices->format.dtype, p->rows.count);
}

int64_t count_entries(const Placement *p) {
    int64_t count = 1;
    for (int d = 0; d < p->values.shape.ndim && d < NDIM_LIMIT; d++)
        count *= p->entry_axes >> d & 1 ? p->values.shape.dims[d] : 1;
    return count;
}

void plan_scatter(ScatterPlan *plan, Operator op, const Placement *p) {
    plan->op = op;
    plan->out = p->target.data;
    plan->in = p->values.data;
    plan->indices = p->indices.data;
    plan->out_format = p->target.format;
    plan->in_format = p->values.format;
    plan->index_format = p->indices.format;
    plan->rule = p->rule;
    loop_copy(&plan->rows, &p->rows);
    // The entry axes sort together, and so in order, where the indexed axis would. An odd stride
    // on top tells them from the others.
    int64_t row_stride = magnitude(innermost(&p->rows)->stride.of[IN]);
    const int64_t marker = row_stride ? 2 * row_stride + 1 : INT64_MAX;
    Loop *loop = &plan->loop;
    loop_start(loop);
    for (int d = 0; d < p->values.shape.ndim; d++)
        loop_add(loop, p->values.shape.dims[d],
                 p->target.strides[d] ? 2 * p->target.strides[d] : marker, p->values.strides[d],
                 p->indices.strides[d]);
    loop_sort(loop, OUT);
    for (int d = 0; d < loop->rank; d++) {
        int64_t *stride = &loop->axes[d].stride.of[OUT];
        *stride = *stride == marker ? 0 : *stride / 2;
    }
    loop_finish(loop);
}

bool is_overwritten(const ScatterPlan *plan) {
    if (plan->op != OP_SET || plan->loop.count < 2048 ||
        !same_format(plan->in_format, plan->out_format))
        return false;
    int64_t entries = 1;
    for (int d = 0; d < plan->loop.rank; d++) {
        const Axis *axis = &plan->loop.axes[d];
        if (axis->stride.of[OUT] && axis->stride.of[AUX])
            return false;
        entries *= axis->stride.of[OUT] ? 1 : axis->size;
    }
    bool narrow = plan->loop.count * plan->out_format.size < 32 * entries;
    int64_t fewest_hits = !narrow ? 2 : plan->rule.size < 64 * KIB ? 4 : 8;
    return (entries >= 16 || plan->loop.rank <= 2) && entries < INT32_MAX &&
           entries / fewest_hits >= plan->rule.size;
}

Work scatter_work(const ScatterPlan *plan) {
    int64_t width = plan->out_format.size;
    return (Work){PATTERN_SCATTER, width, plan->loop.count * (2 * width + plan->in_format.size)};
}

// Dropped entries sort last, under the id `size`.
int id_bits(const GroupPlan *plan) { return 64 - __builtin_clzll((uint64_t)plan->size | 1); }
