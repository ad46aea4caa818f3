// Running sums. A bundle is a set of lines that go through the loops side by side. With bundles
// enough for every thread, each is read once; otherwise the threads share its pieces, first to add
// them up and then to write them.
#include "cpu/loops/scan.h"

#include <stdalign.h>

#include "core/scan.h"
#include "cpu/drivers.h"
#include "cpu/stage.h"
#include "plan/scan.h"

// These decide the bits of a result.
enum { PIECE = 2048, SHORTEST_FLOAT_ROW = 24 };
// These do not.
enum { TILE = 4096, BUNDLE = 1024 };

typedef struct {
    const ScanPlan *plan;
    DType term_dtype, result_dtype; // as the loops take and give them
    ScanLoop *loop;
    bool stages_in, stages_out;
    Tiling bundles; // its axes are in the order of the input's memory
    int along;      // the one of them that the sums run along
    int64_t tile_steps, lines_a_bundle;
    int64_t pieces;
} Job;

// Some pieces of every bundle, dealt into a share for each thread. The pieces before the last
// share are totalled first, which gives every share its offsets.
typedef struct {
    const Job *job;
    int64_t first, pieces, shares, totalled;
    uint64_t *sums; // for each bundle, each totalled piece and one more, and each line
} Wave;

typedef struct {
    alignas(CACHE_LINE) char bytes[TILE * sizeof(uint64_t)];
} Buffer;

typedef struct {
    alignas(CACHE_LINE) uint64_t of[BUNDLE];
} Sums;

static void scan_tile(const Job *job, Tile tile, bool writes, uint64_t *running,
                      const uint64_t *offsets) {
    const ScanPlan *plan = job->plan;
    Buffer terms;
    Buffer results;
    Tile staged = tile;
    char *out = plan->out + tile.at.of[OUT];
    ScanTile sums;
    sums.out = writes ? out : NULL;
    sums.in = plan->in + tile.at.of[IN];
    sums.dtype = job->term_dtype == UINT64 ? INT64 : job->term_dtype;
    sums.running = running;
    sums.offsets = offsets;
    if (job->stages_in) {
        tile_stage(&staged, IN, sums.in, plan->in_format, terms.bytes, job->term_dtype, false);
        sums.in = terms.bytes;
    }
    if (writes && job->stages_out) {
        tile_pack(&staged, OUT, dtype_size(job->result_dtype), false);
        sums.out = results.bytes;
    }
    sums.axes[SLABS] = staged.axes[SLABS];
    sums.axes[LINES] = staged.axes[job->along];
    sums.axes[ITEMS] = staged.axes[LINES + ITEMS - job->along];
    job->loop(&sums);
    if (writes && job->stages_out)
        tile_unstage(&tile, out, plan->out_format, results.bytes, job->result_dtype);
}

static void clear_sums(const Job *job, uint64_t *sums) {
    uint64_t empty = empty_sum(job->term_dtype);
    for (int64_t i = 0, count = job->lines_a_bundle; i < count; i++)
        sums[i] = empty;
}

// Leaves the piece's totals in `running`.
static void scan_piece(const Job *job, Tile bundle, int64_t piece, bool writes, uint64_t *running,
                       const uint64_t *offsets) {
    Axis line = job->plan->line;
    clear_sums(job, running);
    int64_t end = least((piece + 1) * PIECE, line.size);
    for (int64_t first = piece * PIECE; first < end; first += job->tile_steps) {
        Tile tile = bundle;
        tile.at = advance(tile.at, line.stride, first);
        tile.axes[job->along].size = least(job->tile_steps, end - first);
        scan_tile(job, tile, writes, running, offsets);
    }
}

static void add_totals(const Job *job, uint64_t *to, const uint64_t *offsets,
                       const uint64_t *totals) {
    for (int64_t i = 0, count = job->lines_a_bundle; i < count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): clear_sums has set as many
        to[i] = add_sums(job->term_dtype, offsets[i], totals[i]);
}

// Moves `offsets` past the pieces too, unless the lines end there.
static void write_pieces(const Job *job, Tile bundle, int64_t begin, int64_t end,
                         uint64_t *offsets) {
    Sums running;
    for (int64_t piece = begin; piece < end; piece++) {
        scan_piece(job, bundle, piece, true, running.of, offsets);
        if (piece + 1 < job->pieces)
            add_totals(job, offsets, offsets, running.of);
    }
}

static void write_bundle(const Job *job, const Tile *bundle) {
    Sums offsets;
    if (job->loop == LOOPS(scan_loops)->scattered &&
        job->plan->line.size <= least(job->tile_steps, PIECE)) {
        scan_tile(job, *bundle, true, NULL, NULL);
        return;
    }
    clear_sums(job, offsets.of);
    write_pieces(job, *bundle, 0, job->pieces, offsets.of);
}

static void write_bundles(void *context, Block block) {
    const Job *job = context;
    for (int64_t number = block.begin; number < block.end; number++) {
        Tile bundle = tile_at(&job->bundles, number);
        write_bundle(job, &bundle);
    }
}

static uint64_t *sums_at(const Wave *wave, int64_t bundle, int64_t piece) {
    const Job *job = wave->job;
    return wave->sums + (piece * job->bundles.count + bundle) * job->lines_a_bundle;
}

static void copy_sums(const Job *job, uint64_t *to, const uint64_t *from) {
    memmove(to, from, (size_t)job->lines_a_bundle * sizeof *to);
}

// Threads work on private sums, since neighbours in the wave's table share cache lines.
static void total_pieces(void *context, Block block) {
    const Wave *wave = context;
    const Job *job = wave->job;
    Sums totals;
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t bundle = unit / wave->totalled;
        int64_t piece = unit % wave->totalled;
        scan_piece(job, tile_at(&job->bundles, bundle), wave->first + piece, false, totals.of,
                   totals.of);
        copy_sums(job, sums_at(wave, bundle, piece + 1), totals.of);
    }
}

static void write_shares(void *context, Block block) {
    const Wave *wave = context;
    const Job *job = wave->job;
    Sums offsets;
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t bundle = unit / wave->shares;
        int64_t begin = share_start(wave->pieces, wave->shares, unit % wave->shares);
        int64_t end = share_start(wave->pieces, wave->shares, unit % wave->shares + 1);
        copy_sums(job, offsets.of, sums_at(wave, bundle, begin));
        write_pieces(job, tile_at(&job->bundles, bundle), wave->first + begin, wave->first + end,
                     offsets.of);
        copy_sums(job, sums_at(wave, bundle, begin), offsets.of);
    }
}

// Expects the offsets of the wave's first piece, and leaves those of the next wave's there.
static void run_wave(Call *call, Wave *wave, Work work, int64_t threads) {
    const Job *job = wave->job;
    int64_t bundles = job->bundles.count;
    wave->shares = least(threads, wave->pieces);
    wave->totalled = share_start(wave->pieces, wave->shares, wave->shares - 1);
    work.units = bundles * wave->totalled;
    cpu_run_blocks(call, work, threads, total_pieces, wave);
    for (int64_t piece = 0; piece < wave->totalled; piece++)
        for (int64_t bundle = 0; bundle < bundles; bundle++) {
            uint64_t *next = sums_at(wave, bundle, piece + 1);
            add_totals(job, next, sums_at(wave, bundle, piece), next);
        }
    work.units = bundles * wave->shares;
    cpu_run_blocks(call, work, threads, write_shares, wave);
    for (int64_t bundle = 0; bundle < bundles; bundle++)
        copy_sums(job, sums_at(wave, bundle, 0), sums_at(wave, bundle, wave->totalled));
}

// Waves are small enough for the second reading to find them in the last-level cache.
static Status share_pieces(Call *call, const Job *job, Work work, int64_t threads) {
    const int64_t wave_bytes_a_thread = 8 * MIB;
    int64_t most = threads * greatest(wave_bytes_a_thread / (work.bytes / job->pieces), 1);
    most = ceil_div(job->pieces, ceil_div(job->pieces, most));
    Wave wave = {.job = job};
    TRY(call_scratch(call, most * job->bundles.count * job->lines_a_bundle, sizeof(uint64_t),
                     &wave.sums));
    for (int64_t bundle = 0; bundle < job->bundles.count; bundle++)
        clear_sums(job, sums_at(&wave, bundle, 0));
    for (; wave.first < job->pieces; wave.first += most) {
        wave.pieces = least(most, job->pieces - wave.first);
        run_wave(call, &wave, work, threads);
    }
    return OK;
}

static void choose_types(Job *job) {
    const ScanPlan *plan = job->plan;
    DType in = plan->in_format.dtype;
    DType out = plan->out_format.dtype;
    if (is_float(out)) {
        job->term_dtype = job->result_dtype = in == FLOAT32 && out == FLOAT32 ? FLOAT32 : FLOAT64;
    } else {
        job->term_dtype = in <= INT32 ? INT32 : widest(in);
        job->result_dtype = widest(out);
    }
}

static void choose_loop(Job *job) {
    const ScanPlan *plan = job->plan;
    const ScanLoops *loops = LOOPS(scan_loops);
    Axis finest = plan->along_rows ? plan->line : *innermost(&plan->batch);
    job->loop = plan->along_rows ? loops->rows : loops->columns;
    bool float_rows = plan->along_rows && is_float(job->term_dtype);
    if (finest.size < (float_rows ? SHORTEST_FLOAT_ROW : SCAN_GROUP)) {
        job->loop = loops->scattered;
        finest.stride = (Offsets){{plan->out_format.size, plan->in_format.size}};
    }
    job->stages_in =
        !is_packed(run_at(NULL, finest.stride.of[IN], plan->in_format), job->term_dtype);
    job->stages_out =
        !is_packed(run_at(NULL, finest.stride.of[OUT], plan->out_format), job->result_dtype);
}

// Shares the columns evenly among threads, unless the strips would be so narrow that each core's
// prefetcher keeps taking lines from its neighbour.
static int64_t strip_for(const ScanPlan *plan, int64_t threads) {
    const int64_t narrowest_bytes = 4 * KIB;
    if (threads == 1)
        return BUNDLE;
    int64_t lines = plan->batch.count;
    int64_t strips = threads * ceil_div(lines, threads * BUNDLE);
    strips = clamp(lines * plan->out_format.size / narrowest_bytes, 1, strips);
    return least(round_up(ceil_div(lines, strips), 64), BUNDLE);
}

static void cut_bundles(Job *job, int64_t threads) {
    const ScanPlan *plan = job->plan;
    Tiling *tiling = &job->bundles;
    Loop *outer = &tiling->outer;
    Axis *axes = tiling->axes;
    loop_copy(outer, &plan->batch);
    int along = job->along = plan->along_rows ? ITEMS : LINES;
    int across = LINES + ITEMS - along;
    axes[along] = plan->line;
    axes[across] = loop_take(outer, outer->rank - 1);
    axes[SLABS] = loop_take(outer, loop_finest(outer, OUT));
    int64_t wanted[TILE_RANK] = {1, plan->along_rows ? 1 : TILE / strip_for(plan, threads)};
    for (int d = SLABS; d < ITEMS; d++)
        if (magnitude(axes[d].stride.of[OUT]) == plan->out_format.size)
            wanted[d] = greatest(wanted[d], CROSSING);
    tiling_cut(tiling, BUNDLE * least(plan->line.size, TILE / BUNDLE), wanted);
    job->lines_a_bundle = tiling->spans[SLABS] * tiling->spans[across];
    job->tile_steps = job->stages_in || job->stages_out ? tiling->spans[along] : PIECE;
    tiling->count /= tiling->tiles[along];
    tiling->tiles[along] = 1;
}

static void open_job(Job *job, const ScanPlan *plan) {
    job->plan = plan;
    job->pieces = ceil_div(plan->line.size, PIECE);
    choose_types(job);
    choose_loop(job);
}

void cpu_scan_inline(const ScanPlan *plan) {
    Job job;
    open_job(&job, plan);
    const Loop *batch = &plan->batch;
    if (batch->rank > 2 || batch->count > BUNDLE || job.pieces > 1 ||
        batch->count * plan->line.size > TILE) {
        cut_bundles(&job, 1);
        write_bundles(&job, (Block){0, job.bundles.count});
        return;
    }
    job.along = plan->along_rows ? ITEMS : LINES;
    job.lines_a_bundle = batch->count;
    job.tile_steps = PIECE;
    Tile whole;
    whole.at = (Offsets){{0}};
    whole.axes[SLABS] = batch->rank > 1 ? batch->axes[0] : *ONE_STEP;
    whole.axes[job.along] = plan->line;
    whole.axes[LINES + ITEMS - job.along] = *innermost(batch);
    write_bundle(&job, &whole);
}

Status cpu_scan(Call *call, const ScanPlan *plan) {
    Job job;
    open_job(&job, plan);
    Work work = scan_work(plan);
    work.units = plan->batch.count * job.pieces;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    int64_t threads = least(launch.blocks, call->cores);
    cut_bundles(&job, threads);
    // Sharing pieces costs up to half as much again, which a short job never wins back if the
    // other threads are asleep.
    int64_t bundles = job.bundles.count;
    int64_t steps_if_shared = ceil_div(bundles * job.pieces, threads) * PIECE;
    if (work.bytes >= MIB && 3 * steps_if_shared < 2 * ceil_div(bundles, threads) * plan->line.size)
        return share_pieces(call, &job, work, threads);
    work.units = bundles;
    cpu_run_blocks(call, work, launch.blocks, write_bundles, &job);
    return OK;
}
