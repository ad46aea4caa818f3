// The launch table: which kernel runs on how many blocks.
#pragma once

#include "plan/status.h"

enum { CPU = -1 };

typedef struct {
    int ordinal; // a CUDA device number, or CPU
    char name[128];
    int cores;
    int max_threads;
    int64_t max_blocks;
    int64_t memory_bytes;
    int64_t cache_bytes;
    int compute_capability; // 90 for 9.0
} Device;

// The canonical shapes of work, each with its own table rows.
typedef enum {
    PATTERN_EMPTY,
    PATTERN_INDEX,
    PATTERN_COPY,
    PATTERN_TRANSPOSE,
    PATTERN_GATHER_ELEMENTS,
    PATTERN_GATHER_ROWS,
    PATTERN_REDUCE_ROWS,
    PATTERN_REDUCE_COLUMNS,
    PATTERN_GROUP,
    PATTERN_SEGMENTS,
    PATTERN_BINS,
    PATTERN_SCATTER,
    PATTERN_SCAN_ROWS,
    PATTERN_SCAN_COLUMNS,
    PATTERN_STENCIL,
    PATTERN_MAP,
    PATTERN_MATMUL,
    PATTERN_COUNT,
} Pattern;

typedef enum {
    KERNEL_UNSET,
    KERNEL_VECTOR,
    KERNEL_SCALAR,
    KERNEL_PACKED,
    KERNEL_TILED,
    KERNEL_ATOMIC,
    KERNEL_BLAS,
    KERNEL_NAIVE, // the plain kernels come last
    KERNEL_STRIDED,
    KERNEL_CHUNKED,
    KERNEL_COUNT,
} Kernel;

extern const char *const KERNEL_NAMES[KERNEL_COUNT];

const char *pattern_name(Pattern pattern);
// The kernels that a device offers for a pattern, ending in KERNEL_UNSET. The first is the default.
const Kernel *pattern_kernels(Pattern pattern, const Device *device);

// In an override, zero leaves a field to the table.
typedef struct {
    int64_t blocks;
    int threads;
    Kernel kernel;
} Launch;

typedef struct {
    Pattern pattern;
    int64_t width; // 0 matches any
    int64_t from_bytes, below_bytes;
    Kernel kernel;
    double blocks_per_core;
    int64_t block_bytes; // no block gets less work than this
    int threads;
    int cores; // 0 matches any; what was measured on two says little about sixty
} TableRow;

// Rows are ordered by pattern; within one, the first match wins.
typedef struct {
    int first_row[PATTERN_COUNT + 1];
    TableRow rows[];
} Table;

typedef struct {
    Pattern pattern;
    int64_t width;      // bytes in an element
    int64_t bytes;      // read and written in all
    int64_t units;      // most blocks (CPU) or threads (GPU) that would find work
    int64_t items;      // threads that the plain GPU kernels would find work for
    int64_t slow_bytes; // if more than `bytes`: what a plain stream would move in the same time
    bool indivisible;   // on the CPU, more blocks than the launch has would repeat work
} Work;

INLINE int64_t effort_of(const Work *work) { return greatest(work->bytes, work->slow_bytes); }

typedef struct {
    Work work;
    Launch launch;
    int row;
} Choice;

Status launch_check(Launch launch, const Device *device);
Status table_check_row(const TableRow *row, const Device *device);
Status table_choose(const Table *table, const Device *device, const Work *work,
                    const Launch *override, Launch *launch, int *row_number);
