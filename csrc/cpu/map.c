// Maps, a tile at a time. An array that the loop cannot take as it lies goes through a buffer.
#include "cpu/loops/map.h"

#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/loops/vector.h"
#include "cpu/stage.h"
#include "cpu/tiling.h"
#include "plan/map.h"

enum { BUFFER_BYTES = 16 * 1024, UNSTAGED_TILE_BYTES = 64 * 1024, STRETCH_BYTES = 8 * 1024 };
// Blocks share a single line in multiples of this many elements.
enum { LINE_UNIT = 64 };

typedef struct {
    const MapPlan *plan;
    bool flat; // lines are too short to take one at a time, so each tile is made a single line
    bool stream;
    bool staged[LOOP_ARRAYS];
    Tiling tiling;
} Job;

// Remembers what it holds, since a broadcast input is the same for many tiles.
typedef struct {
    alignas(CACHE_LINE) char bytes[BUFFER_BYTES + STRETCH_SPILL];
    const char *source;
    int64_t sizes[TILE_RANK];
} Buffer;

// Stages a column that is stretched across short lines, unless the array is anything else.
static bool stage_column(const MapPlan *plan, const Axis *axes, int array, const char *data,
                         char *buffer) {
    int64_t size = dtype_size(plan->dtype);
    Axis lines = {axes[LINES].size, {{axes[ITEMS].size * size, axes[LINES].stride.of[array]}}};
    if (axes[ITEMS].stride.of[array] || !same_format(plan->formats[array], native(plan->dtype)))
        return false;
    for (int64_t slab = 0; slab < axes[SLABS].size; slab++)
        LOOPS(move_loops)
            ->stretch(buffer + slab * lines.size * lines.stride.of[OUT],
                      data + slab * axes[SLABS].stride.of[array], lines, size);
    return true;
}

static void stage_input(const Job *job, Tile *tile, int array, const char *data, Buffer *buffer) {
    bool held = buffer->source == data;
    for (int d = 0; d < TILE_RANK; d++) {
        held = held && buffer->sizes[d] == tile->axes[d].size;
        buffer->sizes[d] = tile->axes[d].size;
    }
    buffer->source = data;
    const MapPlan *plan = job->plan;
    if (held || (job->flat && stage_column(plan, tile->axes, array, data, buffer->bytes)))
        tile_pack(tile, array, dtype_size(plan->dtype), !job->flat);
    else
        tile_stage(tile, array, data, plan->formats[array], buffer->bytes, plan->dtype, !job->flat);
}

static void map_slabs(const Job *job, const Axis *axes, MapLines *lines) {
    const MapPlan *plan = job->plan;
    int64_t size = dtype_size(plan->dtype);
    lines->lines = axes[LINES];
    lines->items = axes[ITEMS];
    lines->stream = job->stream;
    lines->uncached = plan->loop.count * size >= 4 * MIB;
    int64_t slabs = axes[SLABS].size;
    if (job->flat) {
        lines->items = (Axis){slabs * axes[LINES].size * axes[ITEMS].size, {{size, size, size}}};
        slabs = lines->lines.size = 1;
    }
    for (int64_t slab = 0; slab < slabs; slab++) {
        for (int k = 0; slab && k < LOOP_ARRAYS; k++)
            lines->data[k] += axes[SLABS].stride.of[k];
        LOOPS(map_loops)->map(plan->op, plan->dtype, lines);
    }
}

static void map_tiles(void *context, Block block) {
    const Job *job = context;
    const MapPlan *plan = job->plan;
    Buffer buffers[LOOP_ARRAYS];
    buffers[IN].source = buffers[AUX].source = NULL;
    for (int64_t number = block.begin; number < block.end; number++) {
        const Tile tile = tile_at(&job->tiling, number);
        Tile staged = tile;
        MapLines lines;
        for (int k = 0; k < LOOP_ARRAYS; k++) {
            char *data = plan->data[k] + tile.at.of[k];
            lines.data[k] = job->staged[k] ? buffers[k].bytes : data;
            if (job->staged[k] && k == OUT)
                tile_pack(&staged, OUT, dtype_size(plan->dtype), false);
            else if (job->staged[k])
                stage_input(job, &staged, k, data, &buffers[k]);
        }
        map_slabs(job, staged.axes, &lines);
        if (job->staged[OUT])
            tile_unstage(&tile, plan->data[OUT] + tile.at.of[OUT], plan->formats[OUT],
                         buffers[OUT].bytes, plan->dtype);
    }
    if (job->stream)
        finish_streaming();
}

static bool suits_loop(const MapPlan *plan, int array, Axis items) {
    Format format = plan->formats[array];
    int64_t stride = items.stride.of[array];
    return is_packed(run_at(NULL, stride ? stride : format.size, format), plan->dtype);
}

static bool needs_staging(const Job *job, int array, const int64_t spans[TILE_RANK]) {
    const Axis *axes = job->tiling.axes;
    int64_t packed_stride = dtype_size(job->plan->dtype);
    for (int d = ITEMS; job->flat && d >= SLABS; d--) {
        if (spans[d] > 1 && axes[d].stride.of[array] != packed_stride)
            return true;
        packed_stride *= spans[d];
    }
    return !suits_loop(job->plan, array, axes[ITEMS]);
}

// The axis that an input is read along, if that is not the one that the output is written along.
static int crossing_axis(const Loop *loop) {
    for (int array = IN; array <= AUX; array++) {
        int finest = loop_finest(loop, array);
        if (finest != loop->rank - 1 && innermost(loop)->stride.of[array] != 0)
            return finest;
    }
    return NOWHERE;
}

// Lines of fewer bytes are flattened. Where one input is a row or a column that is stretched over
// the other, dense arrays, only that one is staged, so it pays for longer lines.
static int64_t flattened_below(const MapPlan *plan) {
    int64_t size = dtype_size(plan->dtype);
    if (plan->loop.rank < 2)
        return SHORT_LINE_BYTES;
    const Axis *axes = innermost(&plan->loop) - 1;
    int dense = axes[0].stride.of[IN] && axes[1].stride.of[IN] ? IN : AUX;
    if (axes[0].size * axes[1].size * size <= INT64_C(4) * BUFFER_BYTES ||
        axes[0].stride.of[dense] != axes[1].size * axes[1].stride.of[dense] ||
        axes[0].stride.of[OUT] != axes[1].size * axes[1].stride.of[OUT])
        return SHORT_LINE_BYTES;
    const int other = IN + AUX - dense;
    return !axes[0].stride.of[other] ? 512 : !axes[1].stride.of[other] ? 128 : SHORT_LINE_BYTES;
}

static void cut_tiles(Job *job) {
    const MapPlan *plan = job->plan;
    Loop *outer = &job->tiling.outer;
    Axis *axes = job->tiling.axes;
    int64_t size = dtype_size(plan->dtype);
    int crossing = crossing_axis(&plan->loop);
    int64_t wanted[TILE_RANK] = {1, 1};
    loop_copy(outer, &plan->loop);
    for (int d = ITEMS; d >= SLABS; d--) {
        bool skips = d == SLABS && crossing != NOWHERE && crossing < outer->rank;
        int axis = skips ? crossing : outer->rank - 1;
        if (axis == crossing && axis >= 0)
            wanted[d] = size <= 2 ? 2 * CROSSING : size == 4 ? CROSSING : CROSSING / 4;
        axes[d] = axis >= 0 ? loop_remove(outer, axis) : (Axis){.size = 1};
    }
    const int64_t fewest_flattened_lines = 16;
    job->flat = plan->loop.count >= fewest_flattened_lines * axes[ITEMS].size &&
                axes[ITEMS].size * size < flattened_below(plan);
    // Only a tile that crosses can have gaps where the whole array has none.
    const int64_t sizes[TILE_RANK] = {axes[SLABS].size, axes[LINES].size, axes[ITEMS].size};
    bool buffered = crossing != NOWHERE;
    for (int k = 0; k < LOOP_ARRAYS; k++)
        buffered |= needs_staging(job, k, sizes);
    tiling_cut(&job->tiling, (buffered ? BUFFER_BYTES : UNSTAGED_TILE_BYTES) / size, wanted);
    for (int k = 0; k < LOOP_ARRAYS; k++)
        job->staged[k] = needs_staging(job, k, job->tiling.spans);
}

static bool streams(const MapPlan *plan) {
    bool in_place = plan->data[OUT] == plan->data[IN] || plan->data[OUT] == plan->data[AUX];
    return plan->loop.count * plan->formats[OUT].size >= STREAM_FROM_BYTES && !in_place;
}

static void map_stretch(const MapPlan *plan, int64_t first, int64_t count) {
    alignas(CACHE_LINE) char buffers[LOOP_ARRAYS][STRETCH_BYTES];
    const Axis *axis = plan->loop.axes;
    int64_t size = dtype_size(plan->dtype);
    MapLines line = {.lines.size = 1, .items.size = count};
    Run runs[LOOP_ARRAYS];
    for (int k = 0; k < LOOP_ARRAYS; k++) {
        int64_t stride = axis->stride.of[k];
        runs[k] = run_at(plan->data[k] + first * stride, stride, plan->formats[k]);
        bool suits = suits_loop(plan, k, *axis);
        line.data[k] = suits ? runs[k].data : buffers[k];
        line.items.stride.of[k] = stride ? size : 0;
        if (!suits && k != OUT)
            copy_run(packed_run(buffers[k], plan->dtype), runs[k], stride ? count : 1);
    }
    bool direct = line.data[OUT] == runs[OUT].data;
    line.stream = direct && streams(plan);
    LOOPS(map_loops)->map(plan->op, plan->dtype, &line);
    if (!direct)
        copy_run(runs[OUT], packed_run(buffers[OUT], plan->dtype), count);
}

// The commonest case, a single line, needs no tiles, which keeps a small call cheap.
static void map_one_line(void *context, Block block) {
    const MapPlan *plan = context;
    int64_t end = least(block.end * LINE_UNIT, plan->loop.count);
    bool plain = true;
    for (int k = 0; k < LOOP_ARRAYS; k++)
        plain &= suits_loop(plan, k, plan->loop.axes[0]);
    int64_t stretch = plain ? end : STRETCH_BYTES / dtype_size(plan->dtype);
    for (int64_t first = block.begin * LINE_UNIT; first < end; first += stretch)
        map_stretch(plan, first, least(stretch, end - first));
    if (streams(plan))
        finish_streaming();
}

Status cpu_map(Call *call, const MapPlan *plan) {
    const int64_t shortest_streamed_line = 2 * KIB;
    Work work = map_work(plan);
    work.units = ceil_div(plan->loop.count, LINE_UNIT);
    if (plan->loop.rank == 1)
        return cpu_run(call, work, map_one_line, (void *)plan);
    Job job;
    job.plan = plan;
    cut_tiles(&job);
    job.stream = streams(plan) && !job.staged[OUT] &&
                 (job.flat || job.tiling.spans[ITEMS] * work.width >= shortest_streamed_line);
    work.units = job.tiling.count;
    return cpu_run(call, work, map_tiles, &job);
}

void cpu_map_inline(const MapPlan *plan) {
    const Loop *loop = &plan->loop;
    if (loop->rank == 1) {
        map_one_line((void *)plan, (Block){0, ceil_div(loop->count, LINE_UNIT)});
        return;
    }
    bool plain =
        loop->rank == 2 && (loop->axes[0].size <= 16 ||
                            loop->axes[1].size * dtype_size(plan->dtype) >= SHORT_LINE_BYTES);
    for (int k = 0; k < LOOP_ARRAYS; k++)
        plain &= suits_loop(plan, k, *innermost(loop));
    if (plain) {
        MapLines lines = {
            {plan->data[OUT], plan->data[IN], plan->data[AUX]}, loop->axes[0], loop->axes[1]};
        LOOPS(map_loops)->map(plan->op, plan->dtype, &lines);
        return;
    }
    Job job;
    job.plan = plan;
    job.stream = false;
    cut_tiles(&job);
    map_tiles(&job, (Block){0, job.tiling.count});
}
