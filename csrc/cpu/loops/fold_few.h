// Whole reductions, results included: of one line, or of a few elements in any strides, where
// vectors would cost more to set up.
#pragma once

#include "cpu/loops/fold.h"
#include "cpu/loops/two_pass.h"

INLINE Partial add_strided(Fold f, DType source, Partial p, const char *in, int64_t stride,
                           int64_t place, int n) {
    Step step = {{0}};
    UNROLLED
    for (int k = 0; k < n; k++) {
        step.bits[k] =
            convert_bits(f.dtype, source, load_bits(dtype_size(source), in + k * stride, 0));
        step.places[k] = place + k;
    }
    return fold_add(f, p, &step, n);
}

// Much quicker than the rules for any key. False where it meets a NaN, or nothing above -inf.
INLINE bool find_best_float(Fold f, Partial *p, const char *in, Axis lines, Axis items) {
    double best = -HUGE_VAL;
    int64_t place = 0;
    for (int64_t line = 0, i = 0; line < lines.size; line++) {
        const char *at = in + line * lines.stride.of[IN];
        for (int64_t end = i + items.size; i < end; i++, at += items.stride.of[IN]) {
            double key = to_double(f.dtype, load_flipped(f.dtype, at, 0, f.flip));
            // A branch, since a new best is rare even in a short line.
            if (f.kind == FOLD_POSITION &&
                __builtin_expect(f.skipna ? !(key > best) : key <= best, 1))
                continue;
            if (__builtin_expect(!f.skipna && key != key, 0))
                return false;
            place = i;
            best = f.kind == FOLD_POSITION ? key : extreme_double(true, key, best);
            STAY_SCALAR;
        }
    }
    p->value = f.dtype == FLOAT32 ? float_bits((float)best) : double_bits(best);
    p->other = (uint64_t)place;
    return best > -HUGE_VAL;
}

INLINE Partial fold_nest(Fold f, DType source, const char *in, Axis lines, Axis items) {
    if (takes_two_passes(f))
        return moments_of_nest(f, source, in, lines, items);
    Partial best = {0};
    if (keeps_keys(f.kind) && f.kind != FOLD_RANGE && is_float(f.dtype) &&
        find_best_float(f, &best, in, lines, items))
        return best;
    const int64_t stride = items.stride.of[IN];
    Partial p = fold_start(f);
    for (int64_t line = 0, place = 0; line < lines.size; line++) {
        const char *at = in + line * lines.stride.of[IN];
        int64_t i = 0;
        for (; f.kind >= FOLD_SUM && i + FOLD_STEP <= items.size; i += FOLD_STEP)
            p = add_strided(f, source, p, at + i * stride, stride, 0, FOLD_STEP);
        for (; i < items.size; i++) {
            STAY_SCALAR;
            p = add_strided(f, source, p, at + i * stride, stride, place++, 1);
        }
    }
    return p;
}

INLINE Finish plain_finish(const FoldPlan *plan) {
    return (Finish){plan->finish.op, FINISH_WRITE, plan->finish.dtype, .ddof = plan->finish.ddof};
}

INLINE void store_finished(Fold f, Finish finish, DType to, char *out, char *second, Partial p) {
    store_result(out, to, finish.dtype, finished_size(f), result_of(f, finish, p));
    if (f.kind == FOLD_RANGE)
        store_result(second, to, finish.dtype, finished_size(f), element_of_key(f, p.value));
}

INLINE void fold_one_line(Fold f, const FoldPlan *plan, LineLoop *lines) {
    uint64_t fields[FIELD_LIMIT];
    Partials one = {(char *)fields, 8, 0};
    lines(one, &(Lines){plan->in, 1, 0, plan->entries.count}, plan);
    Partial p = load_partial(f, one, 0);
    p.count = f.counts ? p.count : (double)plan->entries.count;
    store_finished(f, plain_finish(plan), plan->out_format.dtype, plan->out, plan->second, p);
}

INLINE void fold_few_nests(Fold f, DType source, const FoldPlan *plan, const char *in,
                           const Axis *const *axes, Axis lines) {
    const Finish finish = plain_finish(plan);
    const DType to = plan->out_format.dtype;
    const double count = (double)plan->entries.count;
    const Axis *inner = axes[1];
    const Axis items = {axes[3]->size, {{0, axes[3]->stride.of[IN]}}};
    char *out = plan->out;
    if (items.size < 1 || lines.size < 1)
        __builtin_unreachable();
    for (int64_t a = 0; !f.weighted && a < axes[0]->size; a++) {
        Offsets at = advance((Offsets){{0}}, axes[0]->stride, a);
        for (int64_t left = inner->size; left > 0; left--, at = advance(at, inner->stride, 1)) {
            Partial p = fold_nest(f, source, in + at.of[IN], lines, items);
            p.count = f.counts ? p.count : count;
            store_finished(f, finish, to, out + at.of[OUT],
                           f.kind == FOLD_RANGE ? plan->second + at.of[AUX] : NULL, p);
        }
    }
}

INLINE void fold_few_from(Fold f, DType source, const FoldPlan *plan, const char *in,
                          const Axis *const *axes) {
    if (axes[2]->size == 1)
        fold_few_nests(f, source, plan, in, axes, *ONE_STEP);
    else
        fold_few_nests(f, source, plan, in, axes, *axes[2]);
}

INLINE void fold_few(Fold f, const FoldPlan *plan, const char *in, DType source,
                     const Axis *const *axes) {
    if (few_widens(f, INT64) && source == INT64)
        fold_few_from(f, INT64, plan, in, axes);
    else if (few_widens(f, INT32) && source == INT32)
        fold_few_from(f, INT32, plan, in, axes);
    else
        fold_few_from(f, f.dtype, plan, in, axes);
}
