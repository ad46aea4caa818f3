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
enum { PIECE = 2048, SHORTEST_ROW = 24 };
// These do not.
enum { TILE = 4096, BUNDLE = 1024, FEWEST_COLUMNS = 8 };

typedef struct {
    const ScanPlan *plan;
    DType term_dtype, result_dtype; // as the loops take and give them
    ScanLoop *loop, *settle;
    bool stages_in, stages_out;
    Tiling bundles;
    int64_t tile_steps, lines_a_bundle;
    // When threads share pieces: which ones, and a sum for each of their lines.
    int64_t first_piece, pieces;
    uint64_t *sums;
    bool writing;
} Job;

typedef struct {
    alignas(CACHE_LINE) char bytes[TILE * sizeof(uint64_t)];
} Buffer;

static void scan_tile(const Job *job, Tile tile, bool writes, uint64_t *running,
                      const uint64_t *offsets) {
    const ScanPlan *plan = job->plan;
    Buffer terms;
    Buffer results;
    Tile staged = tile;
    char *out = plan->out + tile.at.of[OUT];
    ScanTile sums = {writes ? out : NULL,
                     plan->in + tile.at.of[IN],
                     job->term_dtype == UINT64 ? INT64 : job->term_dtype,
                     staged.axes,
                     running,
                     offsets};
    if (job->stages_in) {
        tile_stage(&staged, IN, sums.in, plan->in_format, terms.bytes, job->term_dtype, false);
        sums.in = terms.bytes;
    }
    if (writes && job->stages_out) {
        tile_pack(&staged, OUT, dtype_size(job->result_dtype), false);
        sums.out = results.bytes;
    }
    job->loop(&sums);
    if (writes && is_float(job->result_dtype))
        job->settle(&sums);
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
        tile.axes[LINES].size = least(job->tile_steps, end - first);
        scan_tile(job, tile, writes, running, offsets);
    }
}

// Moves `offsets` past a piece, and leaves their old values in place of its totals.
static void pass_piece(const Job *job, uint64_t *offsets, uint64_t *totals) {
    for (int64_t i = 0; i < job->lines_a_bundle; i++) {
        uint64_t before = offsets[i];
        offsets[i] = add_sums(job->term_dtype, before, totals[i]);
        totals[i] = before;
    }
}

static void scan_bundles(void *context, Block block) {
    const Job *job = context;
    alignas(CACHE_LINE) uint64_t running[BUNDLE];
    alignas(CACHE_LINE) uint64_t offsets[BUNDLE];
    for (int64_t number = block.begin; number < block.end; number++) {
        Tile bundle = tile_at(&job->bundles, number);
        clear_sums(job, offsets);
        for (int64_t piece = 0; piece < job->pieces; piece++) {
            if (piece)
                pass_piece(job, offsets, running);
            scan_piece(job, bundle, piece, true, running, offsets);
        }
    }
}

static void scan_shared_pieces(void *context, Block block) {
    const Job *job = context;
    alignas(CACHE_LINE) uint64_t running[BUNDLE];
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        uint64_t *sums = job->sums + unit * job->lines_a_bundle;
        scan_piece(job, tile_at(&job->bundles, unit / job->pieces),
                   job->first_piece + unit % job->pieces, job->writing, running,
                   job->writing ? sums : running);
        memcpy(sums, running, (size_t)job->lines_a_bundle * sizeof running[0]);
    }
}

// Goes in waves of pieces, so that the second reading finds them in the cache.
static Status share_pieces(Call *call, Job *job, Work work, int64_t blocks) {
    const int64_t wave_bytes_a_core = 2 * MIB;
    int64_t pieces = job->pieces;
    int64_t bundles = job->bundles.count;
    int64_t lines = job->lines_a_bundle;
    int64_t wave = call->cores * wave_bytes_a_core / (work.bytes / pieces);
    wave = ceil_div(pieces, ceil_div(pieces, greatest(wave, blocks)));
    TRY(call_scratch(call, (wave + 1) * bundles * lines, sizeof(uint64_t), &job->sums));
    uint64_t *offsets = job->sums + wave * bundles * lines;
    for (int64_t bundle = 0; bundle < bundles; bundle++)
        clear_sums(job, offsets + bundle * lines);
    for (; job->first_piece < pieces; job->first_piece += wave) {
        job->pieces = least(wave, pieces - job->first_piece);
        work.units = bundles * job->pieces;
        job->writing = false;
        cpu_run_blocks(call, work, blocks, scan_shared_pieces, job);
        for (int64_t unit = 0; unit < work.units; unit++)
            pass_piece(job, offsets + unit / job->pieces * lines, job->sums + unit * lines);
        job->writing = true;
        cpu_run_blocks(call, work, blocks, scan_shared_pieces, job);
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
        job->term_dtype = in == INT32 ? INT32 : widest(in);
        job->result_dtype = widest(out);
    }
}

static void choose_loop(Job *job) {
    const ScanPlan *plan = job->plan;
    const ScanLoops *loops = LOOPS(scan_loops);
    Axis finest = plan->along_rows ? plan->line : *innermost(&plan->batch);
    job->loop = plan->along_rows ? loops->rows : loops->columns;
    job->settle = loops->settle;
    if (finest.size < (plan->along_rows ? SHORTEST_ROW : FEWEST_COLUMNS)) {
        job->loop = loops->scattered;
        finest.stride = (Offsets){{plan->out_format.size, plan->in_format.size}};
    }
    job->stages_in =
        !is_packed(run_at(NULL, finest.stride.of[IN], plan->in_format), job->term_dtype);
    job->stages_out =
        !is_packed(run_at(NULL, finest.stride.of[OUT], plan->out_format), job->result_dtype);
}

// `strip` limits the columns in a bundle.
static void cut_bundles(Job *job, int64_t strip) {
    const ScanPlan *plan = job->plan;
    Tiling *tiling = &job->bundles;
    Loop *outer = &tiling->outer;
    Axis *axes = tiling->axes;
    loop_copy(outer, &plan->batch);
    axes[ITEMS] = plan->along_rows ? (Axis){.size = 1} : loop_take(outer, outer->rank - 1);
    axes[LINES] = plan->line;
    axes[SLABS] = loop_take(outer, loop_finest(outer, OUT));
    int64_t wanted[TILE_RANK] = {1, TILE / strip};
    for (int d = SLABS; d < ITEMS; d++)
        if (magnitude(axes[d].stride.of[OUT]) == plan->out_format.size)
            wanted[d] = greatest(wanted[d], CROSSING);
    tiling_cut(tiling, BUNDLE * least(plan->line.size, TILE / BUNDLE), wanted);
    job->lines_a_bundle = tiling->spans[SLABS] * tiling->spans[ITEMS];
    job->tile_steps = job->stages_in || job->stages_out ? tiling->spans[LINES] : PIECE;
    tiling->count /= tiling->tiles[LINES];
    tiling->tiles[LINES] = 1;
}

Status cpu_scan(Call *call, const ScanPlan *plan) {
    Job job;
    job.plan = plan;
    job.first_piece = 0;
    job.pieces = ceil_div(plan->line.size, PIECE);
    choose_types(&job);
    choose_loop(&job);
    Work work = scan_work(plan);
    work.units = plan->batch.count * job.pieces;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    // Narrow strips of columns read memory poorly, so they come second to sharing pieces.
    int64_t threads = least(launch.blocks, call->cores);
    int64_t strips = threads * ceil_div(plan->batch.count, threads * BUNDLE);
    int64_t narrowest = job.pieces > threads ? 256 : 32;
    int64_t strip = round_up(ceil_div(plan->batch.count, strips), 64);
    cut_bundles(&job, threads > 1 ? clamp(strip, narrowest, BUNDLE) : BUNDLE);
    // Sharing pieces costs about half as much again.
    int64_t bundles = job.bundles.count;
    if (job.pieces > 1 && 2 * round_up(bundles, threads) > 3 * bundles)
        return share_pieces(call, &job, work, launch.blocks);
    work.units = bundles;
    cpu_run_blocks(call, work, launch.blocks, scan_bundles, &job);
    return OK;
}
