// A tile moves through the depth of a volume one slab at a time. Each slab is loaded once, as
// float64 with its halo, and kept in a ring for as long as a window covers it. A blur filters the
// slab's rows and columns on its way into the ring.
#include "cpu/loops/stencil.h"
#include "cpu/drivers.h"
#include "cpu/slab.h"

// Below this many values, rows are not worth a loop each: several are summed as one line.
enum { SHORT_ROW = 32 };
enum { VALUES_A_LINE = CACHE_LINE / sizeof(double) };

typedef struct {
    Taps taps;
    int64_t in_pitch;
    int64_t spare_rows; // beyond the tile's own, for a later pass along the height
} Pass;

typedef struct {
    StencilPlan plan;
    int64_t spans[GRID_AXES], tiles[GRID_AXES];
    bool flat;                   // rows are short, and keep their halo between them
    int64_t loaded_pitch, pitch; // values in a row as loaded, and after a pass
    int64_t slab_values, ring_step, ring_values, worker_values;
    int pass_count;
    Pass passes[WINDOWED_AXES];
    double *buffers;
} Stencil;

// With long rows, an image is better walked a row at a time than cut into rectangles.
static void choose_depth(Grid *grid) {
    enum { LONG_ROW = 192 };
    if (grid->window[DEPTH] > 1 || grid->window[HEIGHT] == 1 ||
        grid->axes[WIDTH].size * grid->axes[CHANNELS].size < LONG_ROW)
        return;
    Axis height = grid->axes[HEIGHT];
    grid->axes[HEIGHT] = grid->axes[DEPTH];
    grid->axes[DEPTH] = height;
    grid->window[DEPTH] = grid->window[HEIGHT];
    grid->window[HEIGHT] = 1;
}

static void cut_axis(Stencil *job, int axis, int64_t longest) {
    int64_t size = job->plan.grid.axes[axis].size;
    int64_t span = size <= longest ? size : ceil_div(size, ceil_div(size, greatest(longest, 1)));
    // Whole vectors leave nothing to do twice at the end of a row.
    job->spans[axis] = axis == WIDTH ? least(size, round_up(span, SHORT_ROW)) : span;
    job->tiles[axis] = span == size ? 1 : ceil_div(size, job->spans[axis]);
}

// The ring should fit the first-level cache if its slabs are rows, and the second if they are
// planes, but a tile is never small beside its halo.
static void choose_tiles(Stencil *job) {
    const int64_t *window = job->plan.grid.window;
    bool planes = window[HEIGHT] > 1;
    int64_t slab = (planes && window[DEPTH] > 1 ? 32768 : 3072) / window[DEPTH];
    int64_t row = planes ? 512 : clamp(slab, 256, 2048);
    cut_axis(job, CHANNELS, 64);
    int64_t channels = job->spans[CHANNELS];
    cut_axis(job, WIDTH, greatest(row / channels, window[WIDTH] / (planes ? 2 : 1)));
    int64_t columns = job->spans[WIDTH] * channels;
    int64_t halo = (window[WIDTH] - 1) * channels;
    job->flat = columns < SHORT_ROW && halo <= SHORT_ROW;
    job->loaded_pitch = job->flat ? columns + halo : round_up(columns + halo, VALUES_A_LINE);
    job->pitch = job->flat ? job->loaded_pitch : round_up(columns, VALUES_A_LINE);
    int64_t rows = window[HEIGHT] - 1;
    cut_axis(job, HEIGHT, greatest(slab / job->loaded_pitch, clamp(4 * rows, rows / 2, 64)));
}

static void size_buffers(Stencil *job) {
    const Grid *grid = &job->plan.grid;
    int64_t rows = job->spans[HEIGHT];
    // A line that is too short for a vector runs over its end.
    job->slab_values =
        round_up((rows + grid->window[HEIGHT] - 1) * job->loaded_pitch, VALUES_A_LINE) +
        SHORTEST_LINE;
    bool filtered = grid->separable && grid->window[DEPTH] > 1 &&
                    grid->window[HEIGHT] * grid->window[WIDTH] > 1;
    int64_t step =
        filtered ? round_up(rows * job->pitch, VALUES_A_LINE) + SHORTEST_LINE : job->slab_values;
    // An odd number of cache lines spreads a window's rows over the cache's sets.
    job->ring_step = step | VALUES_A_LINE;
    job->ring_values = job->ring_step * grid->window[DEPTH];
    job->worker_values = job->ring_values + 2 * job->slab_values;
}

// Skipping the zeros also keeps a NaN out of the sums that give it no weight.
static void list_dense_taps(Stencil *job, Tap *list) {
    const int64_t *window = job->plan.grid.window;
    const double *weight = job->plan.weights;
    int64_t count = 0;
    for (int64_t z = 0; z < window[DEPTH]; z++)
        for (int64_t y = 0; y < window[HEIGHT]; y++)
            for (int64_t x = 0; x < window[WIDTH]; x++, weight++)
                if (*weight != 0)
                    list[count++] =
                        (Tap){z * job->ring_step + y * job->loaded_pitch + x * job->spans[CHANNELS],
                              0, *weight};
    job->passes[job->pass_count++] = (Pass){{list, 0, count}, job->loaded_pitch, 0};
}

static void list_separable_taps(Stencil *job, Tap *list) {
    const Grid *grid = &job->plan.grid;
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        int64_t radius = grid->window[axis] / 2;
        if (radius == 0)
            continue;
        const double *weights = job->plan.weights + weights_before(grid, axis);
        int64_t pitch = job->pass_count ? job->pitch : job->loaded_pitch;
        int64_t step = axis == WIDTH    ? job->spans[CHANNELS]
                       : axis == HEIGHT ? pitch
                                        : job->ring_step;
        int64_t count = 0;
        for (int64_t k = radius; k >= 0; k--)
            if (weights[k] != 0)
                list[count++] = (Tap){(radius - k) * step, (radius + k) * step, weights[k]};
        job->passes[job->pass_count++] =
            (Pass){{list, count - 1, count}, pitch, axis == WIDTH ? grid->window[HEIGHT] - 1 : 0};
        list += count;
    }
}

static Lines lines_of(const Stencil *job, const Pass *pass, const Tile *tile, double *out,
                      const double *in) {
    Lines lines = {.out = (char *)out,
                   .out_pitch = job->pitch * (int64_t)sizeof *out,
                   .dtype = OPAQUE,
                   .in = in,
                   .ring = INT64_MAX,
                   .in_pitch = pass->in_pitch,
                   .lines = tile->spans[HEIGHT] + pass->spare_rows,
                   .count = tile_columns(tile)};
    if (job->flat) {
        lines.count += (lines.lines - 1) * job->pitch;
        lines.lines = 1;
    }
    lines.count = greatest(lines.count, SHORTEST_LINE);
    return lines;
}

// Brings the slab at `depth` through every pass but the last, and into `slot` of the ring.
static void enter_ring(const Stencil *job, const Tile *tile, double *slot, double *work,
                       int64_t depth) {
    int last = job->pass_count - 1;
    double *from = last ? work : slot;
    load_slab(from, job->loaded_pitch, &job->plan, tile, depth);
    for (int k = 0; k < last; k++) {
        double *to = k + 1 < last ? work + job->slab_values : slot;
        Lines lines = lines_of(job, &job->passes[k], tile, to, from);
        LOOPS(stencil_loops)->weigh(&lines, &job->passes[k].taps);
        from = to;
    }
}

static bool has_packed_rows(const Grid *grid, const Tile *tile, int array, Format format) {
    return row_stride(grid, tile, array) == format.size;
}

static void sweep_tile(const Stencil *job, const Tile *tile, double *ring) {
    const StencilPlan *plan = &job->plan;
    const Grid *grid = &plan->grid;
    const Pass *pass = &job->passes[job->pass_count - 1];
    double *work = ring + job->ring_values;
    Lines lines = lines_of(job, pass, tile, work, ring);
    lines.ring = job->ring_values;
    Format format = plan->out_format;
    bool direct = (format.dtype == FLOAT32 || format.dtype == FLOAT64) && !format.swapped &&
                  tile_columns(tile) >= SHORT_ROW && has_packed_rows(grid, tile, OUT, format);
    if (direct) {
        lines.dtype = format.dtype;
        lines.out_pitch = grid->axes[HEIGHT].stride.of[OUT];
    }
    int64_t before = grid->window[DEPTH] / 2;
    int64_t after = grid->window[DEPTH] - 1 - before;
    // The hardware cannot foresee the jump to the next slab, so the last pass fetches it.
    if (grid->window[DEPTH] > 1 && !job->flat && has_packed_rows(grid, tile, IN, plan->in_format)) {
        lines.ahead_size = plan->in_format.size;
        lines.ahead_pitch = grid->axes[HEIGHT].stride.of[IN];
    }
    int64_t first = tile->first[DEPTH];
    for (int64_t depth = first - before - after; depth < first + tile->spans[DEPTH]; depth++) {
        enter_ring(job, tile, ring + lines.start, work, depth + after);
        lines.start += job->ring_step;
        lines.start = lines.start == lines.ring ? 0 : lines.start;
        if (depth < first)
            continue;
        int64_t next = least(depth + after + 1, grid->axes[DEPTH].size - 1);
        lines.ahead = plan->in + slab_corner(grid, tile, next).of[IN];
        if (direct)
            lines.out = plan->out + slab_corner(grid, tile, depth).of[OUT];
        LOOPS(stencil_loops)->weigh(&lines, &pass->taps);
        if (!direct)
            store_slab(work, job->pitch, (char *)(work + job->slab_values), plan, tile, depth);
    }
}

// A unit of work is a band of a tile's depth. Neighbouring bands are swept in one go.
static void stencil_block(void *context, Block block) {
    static const int order[] = {DEPTH, WIDTH, HEIGHT};
    const Stencil *job = context;
    const Axis *axes = job->plan.grid.axes;
    for (int64_t unit = block.begin; unit < block.end;) {
        int64_t bands = least(block.end - unit, job->tiles[DEPTH] - unit % job->tiles[DEPTH]);
        int64_t rest = unit;
        Tile tile;
        for (int k = 0; k < LENGTH_OF(order); k++) {
            int d = order[k];
            tile.first[d] = rest % job->tiles[d] * job->spans[d];
            tile.spans[d] =
                least(job->spans[d] * (d == DEPTH ? bands : 1), axes[d].size - tile.first[d]);
            rest /= job->tiles[d];
        }
        tile.at = locate(&job->plan.batch, rest);
        // Taps are laid out for one number of channels, so the last group overlaps the one before.
        int64_t channels = tile.spans[CHANNELS] = job->spans[CHANNELS];
        for (int64_t group = 0; group < job->tiles[CHANNELS]; group++) {
            tile.first[CHANNELS] = least(group * channels, axes[CHANNELS].size - channels);
            sweep_tile(job, &tile, job->buffers + block.worker * job->worker_values);
        }
        unit += bands;
    }
}

// Each band refills the ring, so it is long beside the window unless cores would be left idle.
static int64_t cut_into_bands(Stencil *job, int cores) {
    const Grid *grid = &job->plan.grid;
    int64_t tiles = job->plan.batch.count * job->tiles[HEIGHT] * job->tiles[WIDTH];
    int64_t shared = ceil_div(grid->axes[DEPTH].size, ceil_div(cores, tiles));
    int64_t halo = grid->window[DEPTH] - 1;
    cut_axis(job, DEPTH, clamp(shared, halo / 2, 16 * halo));
    return tiles * job->tiles[DEPTH];
}

Status cpu_stencil(Call *call, const StencilPlan *plan) {
    Stencil job;
    job.plan = *plan;
    job.pass_count = 0;
    choose_depth(&job.plan.grid);
    choose_tiles(&job);
    size_buffers(&job);
    Work work = stencil_work(plan);
    work.units = cut_into_bands(&job, call->cores);
    Launch launch;
    TRY(call_launch(call, work, &launch));
    Tap *taps = NULL;
    TRY(call_scratch(call, weight_count(&plan->grid), sizeof *taps, &taps));
    (plan->grid.separable ? list_separable_taps : list_dense_taps)(&job, taps);
    TRY(call_scratch(call, job.worker_values,
                     (launch.blocks > 1 ? call->cores : 1) * (int64_t)sizeof(double),
                     &job.buffers));
    cpu_run_blocks(call, work, launch.blocks, stencil_block, &job);
    return OK;
}
