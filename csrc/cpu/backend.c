#include "cpu/cpu.h"

#include <inttypes.h>
#include <unistd.h>

#include "cpu/drivers.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

Device cpu_device = {
    .ordinal = CPU, .name = "the CPU", .cores = 1, .max_threads = 1, .max_blocks = INT32_MAX};

__attribute__((constructor)) static void measure_memory(void) {
    cpu_device.memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

typedef struct {
    BlockTask *task;
    void *context;
    int64_t first, units, blocks;
} Job;

static void run_block(void *context, int64_t block, int worker) {
    const Job *job = context;
    job->task(job->context,
              (Block){job->first + share_start(job->units, job->blocks, block),
                      job->first + share_start(job->units, job->blocks, block + 1), worker});
}

enum { FINE_BLOCKS = 16 };

// A sleeping worker takes tens of microseconds to arrive, and waking it holds up the caller too. So
// the caller starts alone, until its pace shows that the rest will repay that.
static void start_alone(Job *job) {
    const double fair_sample = 8e-6;
    const double worth_waking = 100e-6;
    double start = 0;
    int64_t units = job->units;
    for (int64_t done = 1; done <= FINE_BLOCKS; done++) {
        int64_t end = share_start(units, FINE_BLOCKS, done);
        job->task(job->context, (Block){job->first, end, 0});
        job->units -= end - job->first;
        job->first = end;
        // The first block also waits for its code, and so says little about the rest.
        double now = monotonic_seconds();
        start = done == 1 ? now : start;
        double spent = now - start;
        if (spent < fair_sample)
            continue;
        if (spent * (double)(FINE_BLOCKS - done) > worth_waking * (double)(done - 1))
            return;
        done = greatest(done, FINE_BLOCKS - 1);
    }
}

static void share_job(const Call *call, const Work *work, Job job) {
    // About what one core gets through, at its fastest, while another wakes up.
    const int64_t brief_bytes = 2 * MIB;
    bool brief = effort_of(work) < brief_bytes;
    if (job.blocks > 1 && call->cores > 1 && !call->override.blocks && !work->indivisible &&
        job.units >= FINE_BLOCKS && job.units > job.blocks && pool_is_asleep()) {
        if (effort_of(work) < brief_bytes / 4) {
            job.task(job.context, (Block){0, job.units, 0});
            job.units = 0;
        } else if (effort_of(work) < 3 * brief_bytes) {
            start_alone(&job);
        }
        // A latecomer then holds up the end by little.
        job.blocks = least(greatest(job.blocks, (int64_t)FINE_BLOCKS / 2 * call->cores), job.units);
        brief = false;
        if (job.blocks < 2)
            pool_note_job();
    }
    pool_run(run_block, &job, job.blocks, call->cores, brief);
}

void cpu_share_out(Call *call, const Work *work, int64_t blocks, BlockTask *task, void *context) {
    double start = call_is_timed(call) ? monotonic_seconds() : 0;
    share_job(call, work, (Job){task, context, 0, work->units, least(blocks, work->units)});
    if (call_is_timed(call))
        call->probe->seconds += monotonic_seconds() - start;
}

Status cpu_run(Call *call, Work work, BlockTask *task, void *context) {
    Launch launch;
    TRY(call_launch(call, work, &launch));
    cpu_run_blocks(call, work, launch.blocks, task, context);
    return OK;
}

static Status allocate(Call *call, int64_t bytes, void **memory) {
    *memory = host_allocate(bytes);
    return *memory ? OK : fail(MEMORY_ERROR, "unable to allocate %" PRId64 " bytes", bytes);
}

static Status release(Call *call, void *memory) {
    host_release(memory);
    return OK;
}

static Status constants(Call *call, const void *host, int64_t bytes, void *pointer) {
    TRY(call_scratch(call, bytes, 1, pointer));
    memcpy(call->scratch[call->scratch_count - 1], host, (size_t)bytes);
    return OK;
}

static void touch_lines(void *lines, Block block) {
    for (int64_t line = block.begin; line < block.end; line++)
        ((volatile char *)lines)[line * CACHE_LINE] = 0;
}

static Status evict_caches(Call *call) {
    Work work = {.bytes = 256 * MIB, .units = 256 * MIB / CACHE_LINE};
    void *lines = NULL;
    TRY(call_scratch(call, work.bytes, 1, &lines));
    cpu_run_blocks(call, work, INT64_C(8) * call->cores, touch_lines, lines);
    return OK;
}

static void do_nothing(void *context, Block block) {}

static Status empty(Call *call) {
    return cpu_run(call, (Work){PATTERN_EMPTY, 1, 0, MIB}, do_nothing, NULL);
}

const Backend CPU_BACKEND = {
    .allocate = allocate,
    .release = release,
    .constants = constants,
    .evict_caches = evict_caches,
    .empty = empty,
    .copy = cpu_copy,
    .index = cpu_index,
    .gather = cpu_gather,
    .reduce = cpu_reduce,
    .segments = cpu_segments,
    .group = cpu_group,
    .check_offsets = cpu_check_offsets,
    .scatter = cpu_scatter,
    .bins = cpu_bins,
    .scatter_sums = cpu_scatter_sums,
    .scatter_winners = cpu_scatter_winners,
    .find_crowding = cpu_find_crowding,
    .scan = cpu_scan,
    .map = cpu_map,
    .stencil = cpu_stencil,
};
