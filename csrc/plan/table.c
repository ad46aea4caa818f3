#include "plan/table.h"

#include <inttypes.h>
#include <stdio.h>

const char *const KERNEL_NAMES[KERNEL_COUNT] = {"",       "vector", "scalar", "packed",  "tiled",
                                                "atomic", "blas",   "naive",  "strided", "chunked"};

enum { KERNELS_A_PATTERN = 5 };

static const struct {
    const char *name;
    Kernel cpu[KERNELS_A_PATTERN], cuda[KERNELS_A_PATTERN];
    // Kernels whose threads cooperate take whole warps, up to the size their registers allow.
    int team_threads;
} PATTERNS[PATTERN_COUNT] = {
    [PATTERN_EMPTY] = {"empty", {KERNEL_NAIVE}, {KERNEL_NAIVE}, 0},
    [PATTERN_INDEX] = {"index", {KERNEL_VECTOR}, {KERNEL_STRIDED}, 0},
    [PATTERN_COPY] = {"copy", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 0},
    [PATTERN_TRANSPOSE] = {"transpose", {KERNEL_TILED}, {KERNEL_TILED}, 1024},
    [PATTERN_GATHER_ELEMENTS] = {"gather_elements",
                                 {KERNEL_SCALAR, KERNEL_VECTOR, KERNEL_STRIDED, KERNEL_CHUNKED},
                                 {KERNEL_VECTOR, KERNEL_NAIVE, KERNEL_STRIDED, KERNEL_CHUNKED},
                                 0},
    [PATTERN_GATHER_ROWS] = {"gather_rows",
                             {KERNEL_VECTOR, KERNEL_STRIDED, KERNEL_CHUNKED},
                             {KERNEL_PACKED, KERNEL_NAIVE, KERNEL_STRIDED, KERNEL_CHUNKED},
                             0},
    [PATTERN_REDUCE_ROWS] = {"reduce_rows", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 256},
    [PATTERN_REDUCE_COLUMNS] = {"reduce_columns", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 256},
    [PATTERN_GROUP] = {"group", {KERNEL_SCALAR}, {KERNEL_TILED}, 256},
    [PATTERN_SEGMENTS] = {"segments", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 256},
    [PATTERN_BINS] = {"bins", {KERNEL_SCALAR}, {KERNEL_UNSET}, 0},
    [PATTERN_SCATTER] = {"scatter", {KERNEL_SCALAR}, {KERNEL_ATOMIC}, 512},
    [PATTERN_SCAN_ROWS] = {"scan_rows", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 512},
    [PATTERN_SCAN_COLUMNS] = {"scan_columns", {KERNEL_VECTOR}, {KERNEL_STRIDED}, 512},
    [PATTERN_STENCIL] = {"stencil", {KERNEL_TILED}, {KERNEL_TILED}, 512},
    [PATTERN_MAP] = {"map", {KERNEL_VECTOR}, {KERNEL_VECTOR}, 0},
    [PATTERN_MATMUL] = {"matmul", {KERNEL_BLAS}, {KERNEL_TILED, KERNEL_NAIVE}, 256},
};

const char *pattern_name(Pattern pattern) { return PATTERNS[pattern].name; }

const Kernel *pattern_kernels(Pattern pattern, const Device *device) {
    return device->ordinal == CPU ? PATTERNS[pattern].cpu : PATTERNS[pattern].cuda;
}

Status launch_check(Launch launch, const Device *device) {
    if (launch.blocks > device->max_blocks)
        return fail(VALUE_ERROR, "a launch on %s has at most %" PRId64 " blocks, not %" PRId64,
                    device->name, device->max_blocks, launch.blocks);
    if (device->ordinal != CPU && launch.threads > device->max_threads)
        return fail(VALUE_ERROR, "a block on %s has at most %d threads, not %d", device->name,
                    device->max_threads, launch.threads);
    return OK;
}

static Status check_kernel(Pattern pattern, const Device *device, Kernel kernel) {
    const Kernel *offered = pattern_kernels(pattern, device);
    for (int k = 0; offered[k]; k++)
        if (offered[k] == kernel)
            return OK;
    char names[64] = "";
    for (int k = 0, used = 0; offered[k]; k++)
        used += snprintf(names + used, sizeof names - (size_t)used, "%s'%s'", k ? ", " : "",
                         KERNEL_NAMES[offered[k]]);
    return fail(VALUE_ERROR, "%s on %s has no kernel '%s'; choose from %s", pattern_name(pattern),
                device->ordinal == CPU ? "the CPU" : "a GPU", KERNEL_NAMES[kernel], names);
}

Status table_check_row(const TableRow *row, const Device *device) {
    TRY(check_kernel(row->pattern, device, row->kernel));
    if (!(row->blocks_per_core > 0) || row->block_bytes < 0 || row->block_bytes > INT64_MAX / 2 ||
        row->threads < 1)
        return fail(VALUE_ERROR, "a row for %s needs positive numbers of blocks and threads",
                    pattern_name(row->pattern));
    return launch_check((Launch){.threads = row->threads}, device);
}

static bool row_matches(const TableRow *row, const Device *device, const Work *work) {
    return work->bytes >= row->from_bytes && work->bytes < row->below_bytes &&
           (row->width == 0 || row->width == work->width) &&
           (row->cores == 0 || row->cores == device->cores);
}

static int64_t row_blocks(const TableRow *row, const Device *device, const Work *work) {
    if (effort_of(work) < 2 * row->block_bytes)
        return 1;
    int64_t blocks = (int64_t)fmin(rint(row->blocks_per_core * device->cores), INT32_MAX);
    if (row->block_bytes)
        blocks = least(blocks, effort_of(work) / row->block_bytes);
    // An uneven last wave would leave cores idle.
    return row->block_bytes && blocks > device->cores ? blocks - blocks % device->cores : blocks;
}

// A kernel with no loop needs a thread for every item.
static Status cover_with_threads(Launch *launch, const Device *device, const Work *work,
                                 bool fixed) {
    int64_t needed = ceil_div(work->items, launch->threads);
    if (fixed && launch->blocks < needed)
        return fail(VALUE_ERROR,
                    "the naive kernel has no loop: %" PRId64 " elements need %" PRId64
                    " blocks of %d threads, not %" PRId64,
                    work->items, needed, launch->threads, launch->blocks);
    if (!fixed)
        launch->blocks = needed;
    return launch_check(*launch, device);
}

Status table_choose(const Table *table, const Device *device, const Work *work,
                    const Launch *override, Launch *launch, int *row_number) {
    int index = table->first_row[work->pattern];
    int end = table->first_row[work->pattern + 1];
    while (index < end && !row_matches(&table->rows[index], device, work))
        index++;
    if (index == end)
        return fail(VALUE_ERROR, "the launch table has no row for %s", pattern_name(work->pattern));
    const TableRow *row = &table->rows[index];
    *row_number = index;
    *launch = *override;
    if (override->kernel)
        TRY(check_kernel(work->pattern, device, override->kernel));
    else
        launch->kernel = row->kernel;
    if (!override->blocks)
        launch->blocks = row_blocks(row, device, work);
    if (device->ordinal == CPU) {
        launch->threads = 1;
        launch->blocks = clamp(launch->blocks, 1, work->units);
        return OK;
    }
    if (!override->threads)
        launch->threads = row->threads;
    int team_threads = PATTERNS[work->pattern].team_threads;
    if (launch->kernel == KERNEL_NAIVE && work->pattern != PATTERN_EMPTY)
        return cover_with_threads(launch, device, work, override->blocks != 0);
    if (team_threads)
        launch->threads = (int)least(round_up(launch->threads, WARP), team_threads);
    int64_t useful = launch->kernel > KERNEL_NAIVE && work->items ? work->items : work->units;
    if (!override->blocks)
        launch->blocks = clamp(launch->blocks, 1, ceil_div(useful, launch->threads));
    return OK;
}
