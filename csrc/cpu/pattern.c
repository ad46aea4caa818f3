#include "cpu/pattern.h"

#include "cpu/loops/gather.h"

// Long enough to pay for a call of the loop, and to fill cache lines of the output.
enum { LONG_PATTERN = 64 };

typedef struct {
    const CopyPattern *pattern;
    int64_t number;
} Part;

static bool repeat(void *context, Offsets at, const Offsets *stride, int64_t count) {
    const Part *part = context;
    const CopyPattern *pattern = part->pattern;
    const CopyPlan *plan = pattern->plan;
    int64_t width = plan->in_format.size;
    int64_t length = least(pattern->length, pattern->whole_length - part->number * pattern->length);
    at = advance(at, pattern->part_stride, part->number);
    GatherTile tile = {plan->out + at.of[OUT],
                       plan->in + at.of[IN] + pattern->lowest,
                       (const char *)pattern->offsets,
                       {count, *stride},
                       {length, {{width, 0, sizeof *pattern->offsets}}},
                       width,
                       pattern->scale,
                       sizeof *pattern->offsets,
                       length == pattern->length ? pattern->highest : UINT64_MAX};
    LOOPS(gather_loops)->gather(&tile, NULL);
    return true;
}

void pattern_block(void *pattern, Block block) {
    const Runs *runs = &((const CopyPattern *)pattern)->runs;
    for (int64_t unit = block.begin; unit < block.end;) {
        Part part = {pattern, unit / runs->units};
        int64_t first = unit % runs->units;
        int64_t count = least(block.end - unit, runs->units - first);
        runs_walk(runs, first, first + count, 1, repeat, &part);
        unit += count;
    }
}

// Repeats the offsets so far for `steps` of an axis.
static void extend(CopyPattern *pattern, const Axis *axis, int64_t steps) {
    int shift = __builtin_ctzll((uint64_t)pattern->scale);
    int64_t length = pattern->length;
    int64_t below = least((steps - 1) * axis->stride.of[IN], 0);
    for (int64_t i = 0; i < length; i++) {
        uint32_t offset = pattern->offsets[i] - (uint32_t)(below >> shift);
        for (int64_t step = 0; step < steps; step++)
            pattern->offsets[step * length + i] =
                offset + (uint32_t)(step * (axis->stride.of[IN] >> shift));
    }
    pattern->lowest += below;
    pattern->highest += (uint64_t)((steps - 1) * magnitude(axis->stride.of[IN])) >> shift;
    pattern->whole_length = length * axis->size;
    pattern->length = length * steps;
    if (steps < axis->size) {
        pattern->parts = ceil_div(axis->size, steps);
        pattern->part_stride = advance(pattern->part_stride, axis->stride, steps);
    }
}

int64_t pattern_make(CopyPattern *pattern, const CopyPlan *plan) {
    int64_t width = plan->in_format.size;
    Loop *batch = &pattern->batch;
    loop_copy(batch, &plan->loop);
    bool aligned = is_element_width(width) && (loop_stride_bits(batch, IN) & (width - 1)) == 0;
    pattern->plan = plan;
    pattern->scale = aligned ? width : 1;
    pattern->length = pattern->parts = 1;
    pattern->part_stride = (Offsets){{0}};
    pattern->lowest = pattern->offsets[0] = 0;
    pattern->highest = 0;
    // Listing an offset costs about as much as using it.
    int64_t longest = clamp(batch->count / 4, 16, LONGEST_PATTERN);
    for (int64_t span = 0; batch->rank > 1 && pattern->length < least(longest / 2, LONG_PATTERN);) {
        const Axis *axis = innermost(batch);
        int64_t steps =
            pattern->length * axis->size <= longest ? axis->size : longest / pattern->length;
        span += (steps - 1) * magnitude(axis->stride.of[IN]);
        if (axis->stride.of[OUT] != pattern->length * width || span > UINT32_MAX)
            break;
        extend(pattern, axis, steps);
        loop_remove(batch, batch->rank - 1);
        if (pattern->parts > 1)
            break;
    }
    if (pattern->length == 1)
        return 0;
    if (pattern->length >= LONG_PATTERN) {
        // Each offset then reads its own stream of the input.
        loop_sort(batch, IN);
        pattern->runs = (Runs){batch, batch->rank - 1, 1, batch->count};
    } else {
        pattern->runs = runs_of(batch);
    }
    return pattern->runs.units * pattern->parts;
}
