#include "cpu/short_fold.h"

#include "cpu/folder.h"

enum {
    MOST_ROWS = 256,
    STAGED_BYTES = 24 * 1024,
    DIRECT_BYTES = 64 * 1024,
    LINE_BYTES = 128 * 1024, // for a single line, which two threads would not do sooner
};

typedef struct {
    alignas(CACHE_LINE) char bytes[LINE_BYTES];
} Buffer;

static bool is_direct(const FoldPlan *plan) {
    return plan->in_format.dtype == plan->fold.dtype && !plan->in_format.swapped;
}

static bool has_plain_results(const FoldPlan *plan) {
    return plan->finish.mode == FINISH_WRITE && !plan->out_format.swapped &&
           (plan->fold.kind != FOLD_RANGE || same_format(plan->out_format, plan->second_format));
}

static const Axis *outer_of(const Loop *loop) { return loop->rank > 1 ? loop->axes : ONE_STEP; }

// Packs the elements of a nest as the fold's dtype, and gives the axes their new strides.
static const char *stage_nest(const FoldPlan *plan, Buffer *buffer, Axis axes[4], const Loop *outer,
                              const Loop *inner) {
    enum { RANK = 4 };
    axes[0] = *outer_of(outer);
    axes[1] = *innermost(outer);
    axes[2] = *outer_of(inner);
    axes[3] = *innermost(inner);
    alignas(CACHE_LINE) char raw[DIRECT_BYTES];
    CopyPlan copy;
    int64_t size = plan->in_format.size;
    int64_t count = plan->kept.count * plan->entries.count;
    int64_t steps[RANK];
    for (int64_t d = RANK - 1, step = 1; d >= 0; step *= axes[d--].size)
        steps[d] = step;
    loop_start(&copy.loop);
    for (int d = 0; d < RANK; d++) {
        loop_extend(&copy.loop, axes[d].size, steps[d] * size, axes[d].stride.of[IN], 0);
        axes[d].stride.of[IN] = steps[d] * dtype_size(plan->fold.dtype);
    }
    loop_close(&copy.loop);
    Run run = run_at(plan->in, copy.loop.axes[0].stride.of[IN], plan->in_format);
    if (copy.loop.rank > 1) {
        run = run_at(is_direct(plan) ? buffer->bytes : raw, size, plan->in_format);
        plan_raw_copy(&copy, run.data, plan->in, size);
        cpu_copy_inline(&copy);
    }
    if (run.data != buffer->bytes)
        copy_run(packed_run(buffer->bytes, plan->fold.dtype), run, count);
    return buffer->bytes;
}

static HOT void fold_one_by_one(const FoldPlan *plan) {
    const Axis *axes[] = {outer_of(&plan->kept), innermost(&plan->kept), outer_of(&plan->entries),
                          innermost(&plan->entries)};
    fold_loops_for(&plan->fold)->few(plan, plan->in, plan->in_format.dtype, axes);
}

static void stage_and_fold_one_by_one(const FoldPlan *plan) {
    Buffer buffer;
    Axis staged[4];
    const Axis *axes[] = {&staged[0], &staged[1], &staged[2], &staged[3]};
    const char *in = stage_nest(plan, &buffer, staged, &plan->kept, &plan->entries);
    fold_loops_for(&plan->fold)->few(plan, in, plan->fold.dtype, axes);
}

void store_cast(char *out, DType to, DType from, uint64_t bits) {
    store_bits(dtype_size(to), out, 0, cast_bits(to, from, bits));
}

// Results `first` to `first + count` of a kept loop of one axis, or all of one that has two.
static void put(const FoldPlan *plan, char *out, int array, const uint64_t *results, int64_t first,
                int64_t count) {
    const Loop *kept = &plan->kept;
    const Axis *inner = innermost(kept);
    DType dtype = delivered_dtype(plan);
    Run to =
        run_at(out + first * inner->stride.of[array], inner->stride.of[array], plan->out_format);
    int size = dtype_size(dtype);
    if (count == 1)
        store_result(to.data, to.format.dtype, dtype, size, load_bits(size, results, 0));
    else if (kept->rank == 1)
        copy_run(to, packed_run(results, dtype), count);
    else
        copy_tile(to, kept->axes[0].stride.of[array], packed_run(results, dtype),
                  inner->size * dtype_size(dtype), kept->axes[0].size, inner->size);
}

INLINE bool writes_in_place(const FoldPlan *plan) {
    Run out = run_at(plan->out, plan->kept.axes[0].stride.of[OUT], plan->out_format);
    return plan->kept.rank == 1 && is_packed(out, delivered_dtype(plan));
}

INLINE void deliver(const FoldPlan *plan, const FoldLoops *loops, Partials all, int64_t first,
                    int64_t count) {
    uint64_t results[2][MOST_SHORT_RESULTS];
    const Axis *kept = plan->kept.axes;
    bool direct = writes_in_place(plan);
    loops->finish(direct ? plan->out + first * kept->stride.of[OUT] : (char *)results[0],
                  (char *)results[1], all, count, plan);
    if (!direct)
        put(plan, plan->out, OUT, results[0], first, count);
    if (plan->fold.kind == FOLD_RANGE)
        put(plan, plan->second, AUX, results[1], first, count);
}

// True if the typed loops could take the input as it lies, were it of their dtype.
static bool lies_packed(const FoldPlan *plan, const Loop *along) {
    return plan->kept.rank == 1 && plan->entries.rank == 1 &&
           along->axes[0].stride.of[IN] == plan->in_format.size;
}

// Lines of `along`, one for each step of `across`. Gives the bytes between them.
INLINE const char *read_lines(const FoldPlan *plan, Buffer *buffer, const Loop *across,
                              const Loop *along, int64_t *pitch) {
    *pitch = across->axes[0].stride.of[IN];
    if (is_direct(plan) && lies_packed(plan, along))
        return plan->in;
    Axis axes[4];
    *pitch = along->count * dtype_size(plan->fold.dtype);
    return stage_nest(plan, buffer, axes, across, along);
}

// The loop that takes the plan's one line as it lies, if there is one.
static LineLoop *loop_for_line(const FoldPlan *plan) {
    return is_direct(plan)           ? fold_loops_for(&plan->fold)->lines
           : plan->in_format.swapped ? NULL
                                     : exact_lines_for(plan);
}

// With a frame this small, a call after a pause meets no cold page of stack.
static HOT void fold_one_line(const FoldPlan *plan) {
    fold_loops_for(&plan->fold)->one_line(plan, loop_for_line(plan));
}

static void fold_along_lines(const FoldPlan *plan) {
    Buffer buffer;
    uint64_t fields[FIELD_LIMIT * MOST_SHORT_RESULTS];
    Partials all = {(char *)fields, 8 * plan->kept.count, 0};
    const FoldLoops *loops = fold_loops_for(&plan->fold);
    Lines lines = {.count = plan->kept.count, .length = plan->entries.count};
    LineLoop *exact = lies_packed(plan, &plan->entries) ? exact_lines_for(plan) : NULL;
    if (exact) {
        lines.in = plan->in;
        lines.pitch = plan->kept.axes[0].stride.of[IN];
        fold_exactly(plan, exact, all, lines, buffer.bytes);
    } else {
        lines.in = read_lines(plan, &buffer, &plan->kept, &plan->entries, &lines.pitch);
        loops->lines(all, &lines, plan);
    }
    deliver(plan, loops, all, 0, plan->kept.count);
}

static void fold_down_columns(const FoldPlan *plan) {
    Buffer buffer;
    alignas(CACHE_LINE) uint64_t fields[FIELD_LIMIT * MOST_SHORT_RESULTS];
    int64_t offsets[MOST_ROWS];
    int64_t places[MOST_ROWS];
    int64_t pitch = 0;
    Partials all = {(char *)fields, 8 * round_up(plan->kept.count, 8), 0};
    const FoldLoops *loops = fold_loops_for(&plan->fold);
    Entries rows = {read_lines(plan, &buffer, &plan->entries, &plan->kept, &pitch),
                    plan->entries.count, plan->kept.count, offsets, .places = places};
    for (int64_t k = 0; k < rows.count; k++) {
        offsets[k] = k * pitch;
        places[k] = k;
    }
    if (takes_whole_columns(plan, rows.columns) && writes_in_place(plan)) {
        loops->whole_columns(plan->out, &rows, plan->finish.op);
        return;
    }
    loops->start(all, rows.columns);
    loops->rows(all, &rows, plan);
    deliver(plan, loops, all, 0, plan->kept.count);
}

bool settles_truth(Fold f, Partials all, int64_t count) {
    const uint8_t *best = (const uint8_t *)all.data + all.first;
    const uint8_t falsehood = (uint8_t)key_of(f, 0);
    const bool seeks_true = key_beats(f, key_of(f, 1), falsehood);
    uint8_t unsettled = 0;
    for (int64_t i = 0; i < count; i++)
        unsettled |= (best[i] != falsehood) != seeks_true;
    for (int64_t i = 0; f.kind == FOLD_RANGE && i < count; i++)
        unsettled |= best[all.pitch + i] ^ falsehood ^ UINT8_MAX;
    return !unsettled;
}

bool may_settle_early(const FoldPlan *plan) {
    const Axis *line = innermost(&plan->entries);
    return line->size >= KIB && is_direct(plan) && has_plain_results(plan) && plan->kept.rank == 1;
}

bool fold_if_settled_early(const FoldPlan *plan) {
    enum { START = 128 };
    char staged[MOST_SHORT_RESULTS * START];
    const int64_t stride = innermost(&plan->entries)->stride.of[IN];
    uint64_t fields[FIELD_LIMIT][MOST_SHORT_RESULTS];
    Partials all = {(char *)fields, sizeof fields[0], 0};
    const FoldLoops *loops = fold_loops_for(&plan->fold);
    int64_t pitch = plan->kept.axes[0].stride.of[IN];
    for (int64_t first = 0; first < plan->kept.count; first += MOST_SHORT_RESULTS) {
        int64_t count = least(MOST_SHORT_RESULTS, plan->kept.count - first);
        Lines starts = {plan->in + first * pitch, count, pitch, START};
        if (stride != 1) {
            copy_tile(run_at(staged, 1, plan->in_format), START,
                      run_at(starts.in, stride, plan->in_format), pitch, count, START);
            starts = (Lines){staged, count, START, START};
        }
        loops->lines(all, &starts, plan);
        if (!settles_truth(plan->fold, all, count))
            return false;
        deliver(plan, loops, all, first, count);
    }
    return true;
}

static bool reads_one_by_one(const FoldPlan *plan) {
    return is_direct(plan) ||
           (few_widens(plan->fold, plan->in_format.dtype) && !plan->in_format.swapped);
}

// Longer lines would cost float32 moments some accuracy.
static int64_t most_elements(const FoldPlan *plan, bool staged) {
    int64_t bytes = staged || plan->in_format.dtype != plan->fold.dtype       ? STAGED_BYTES
                    : plan->kept.count > 1 || plan->fold.kind == FOLD_MOMENTS ? DIRECT_BYTES
                                                                              : LINE_BYTES;
    return bytes >>
           __builtin_ctzll((uint64_t)greatest(dtype_size(plan->fold.dtype), plan->in_format.size));
}

void prepare_vector_fold(VectorFold *vector, const FoldPlan *model) {
    const FoldLoops *loops = fold_loops_for(&model->fold);
    LineLoop *lines = loop_for_line(model);
    // The extremes of more bools are mostly settled early.
    int64_t longest = model->out_format.dtype == BOOL ? 4 * KIB : LONGEST_SHORT_FOLD;
    *vector = (VectorFold){model->fold,
                           model->finish,
                           loops->one_line,
                           lines,
                           reads_one_by_one(model) ? loops->few : NULL,
                           lines ? (int32_t)least(most_elements(model, false), longest) : 0,
                           model->via,
                           model->out_format.dtype};
}

static int64_t packed_steps(const FoldPlan *plan, const Loop *loop) {
    return innermost(loop)->stride.of[IN] == plan->in_format.size ? innermost(loop)->size : 0;
}

// Vectors hold few of these, and so gain least.
static bool finds_wide_keys(const FoldPlan *plan) {
    return plan->fold.kind == FOLD_POSITION && plan->in_format.size == 8;
}

// Staging short, strided lines takes longer than comparing or adding integers does.
static bool is_quicker_unstaged(const FoldPlan *plan) {
    int64_t packed = greatest(packed_steps(plan, &plan->kept), packed_steps(plan, &plan->entries));
    bool scattered =
        plan->kept.rank + plan->entries.rank > 2
            ? packed < 8
            : !packed && plan->entries.count < SHORTEST_VECTOR_LINE && entries_are_finest(plan);
    int64_t size = plan->in_format.size;
    int64_t most = (int64_t)FEW_ELEMENTS * (plan->fold.kind == FOLD_EXTREME ? 4
                                            : finds_wide_keys(plan)         ? 32
                                                                            : 8);
    return scattered && plan->fold.kind < FOLD_SUM && plan->fold.kind != FOLD_RANGE &&
           is_direct(plan) && size >= 4 && plan->kept.count * plan->entries.count <= most;
}

HOT ShortFold *short_fold_for(const FoldPlan *plan) {
    int64_t results = plan->kept.count;
    int64_t entries = plan->entries.count;
    if (entries == 0 || entries > LONGEST_SHORT_FOLD || plan->kept.rank > 2 ||
        plan->entries.rank > 2 || needs_two_casts(plan) || !has_plain_results(plan))
        return NULL;
    if (results > MOST_SHORT_RESULTS)
        return plan->kept.rank > 1 && finds_wide_keys(plan) && is_quicker_unstaged(plan)
                   ? fold_one_by_one
                   : NULL;
    int64_t count = results * entries;
    bool finds_truth = plan->fold.kind == FOLD_POSITION && plan->fold.dtype == BOOL;
    bool long_lines =
        lies_packed(plan, &plan->entries) && entries >= (finds_truth ? 6 : SHORTEST_VECTOR_LINE);
    bool widens = few_widens(plan->fold, plan->in_format.dtype);
    int64_t fewest_columns = count > (widens ? 192 : 96) ? 8 : 16;
    bool wide_rows =
        lies_packed(plan, &plan->kept) && results >= fewest_columns && (!widens || count > 96);
    // These are transposed in vectors.
    bool many_fields = results >= 30 && count > 96 && lies_packed(plan, &plan->entries) &&
                       plan->in_format.dtype == plan->fold.dtype &&
                       plan->kept.axes[0].stride.of[IN] == entries * plan->in_format.size;
    if (count <= FEW_ELEMENTS && !long_lines && !wide_rows && !many_fields)
        return reads_one_by_one(plan) ? fold_one_by_one : stage_and_fold_one_by_one;
    if (is_quicker_unstaged(plan))
        return fold_one_by_one;
    bool along = long_lines || (!wide_rows && entries >= SHORTEST_VECTOR_LINE &&
                                (results < 8 || entries_are_finest(plan)));
    if (count > most_elements(plan, !(along ? long_lines : wide_rows)) ||
        (!along && entries > MOST_ROWS))
        return NULL;
    if (results == 1 && long_lines && loop_for_line(plan))
        return fold_one_line;
    return along ? fold_along_lines : fold_down_columns;
}

// Down columns, each result takes its entries in the same steps as it does one by one. The general
// way folds very few entries down columns too, but of more it may let a later zero win a tie.
static bool agrees_with_one_by_one(const FoldPlan *plan, ShortFold *usual) {
    const Fold f = plan->fold;
    bool by_columns = usual ? usual == fold_down_columns : plan->entries.count <= 8;
    if (f.kind < FOLD_SUM)
        return usual || by_columns || !is_float(f.dtype) || f.kind == FOLD_POSITION;
    bool two_passes = f.kind == FOLD_MOMENTS && f.dtype == FLOAT64;
    return by_columns && plan->entries.rank == 1 && !two_passes;
}

ShortFold *idle_fold_for(const FoldPlan *plan, ShortFold *usual) {
    enum { MOST_ELEMENTS = 4096 };
    int64_t count = plan->kept.count * plan->entries.count;
    bool pays = usual != fold_one_by_one && usual != fold_one_line && count <= MOST_ELEMENTS;
    bool able = count && reads_one_by_one(plan) && plan->kept.rank <= 2 && plan->entries.rank <= 2;
    return pays && able && agrees_with_one_by_one(plan, usual) ? fold_one_by_one : NULL;
}
