// Whether a scatter names any position often.
#include "cpu/loops/positions.h"
#include "cpu/survey.h"
#include "plan/normalise.h"

// Positions share cells by a hash, which can only overstate a count.
typedef struct {
    Survey survey;
    int64_t lines; // that have indices of their own, and so count apart
    int most, shift;
    atomic_bool crowded;
} Crowding;

static uint8_t *hits_of(const Survey *job, int64_t piece) {
    return (uint8_t *)job->tables + piece * (job->cells + CACHE_LINE) + CACHE_LINE;
}

// A cell that has overflowed leaves the total short.
static bool is_sparse(const uint8_t *hits, int64_t cells, int64_t counted, int most) {
    enum { STEP = 256 };
    uint8_t highest = 0;
    for (int64_t first = 0; first < cells; first += STEP) {
        uint16_t total = 0;
        for (int64_t cell = first; cell < least(first + STEP, cells); cell++) {
            total += hits[cell];
            highest = hits[cell] > highest ? hits[cell] : highest;
        }
        counted -= total;
    }
    return counted == 0 && highest <= most;
}

static void count_hits(void *context, Block block) {
    Crowding *search = context;
    Survey *job = &search->survey;
    uint8_t *hits = memset(hits_of(job, block.begin), 0, (size_t)job->cells);
    int64_t begin = piece_start(job, block.begin);
    int64_t end = piece_start(job, block.end);
    int64_t counted = 0;
    // Looking ever less often finds a hot position early, for little.
    int64_t look_at = greatest(job->cells / 8, 4 * KIB);
    for (int64_t first = begin; first < end && !search->crowded; first += STAGE) {
        int64_t positions[STAGE];
        int64_t count = least(STAGE, end - first);
        if (!flat_positions(positions, job->indices, first, count, job->rule, &job->bad))
            return;
        if (search->lines > 1) {
            int64_t lines[STAGE];
            flat_offsets(lines, job->indices.loop, IN, first, count);
            // NOWHERE stays negative.
            LOOPS(position_loops)->scale(positions, count, search->lines, lines);
        }
        counted += LOOPS(position_loops)->tally(hits, positions, count, search->shift);
        if (counted < look_at && first + count < end)
            continue;
        look_at *= 8;
        if (!is_sparse(hits, job->cells, counted, search->most))
            search->crowded = true;
    }
}

Status cpu_find_crowding(Call *call, const IndexPlan *plan, int most, bool *crowded) {
    int64_t count = plan->loop.count;
    Crowding search = {{flat_of(&plan->loop, AUX, plan->indices, plan->index_format), plan->rule,
                        clamp(count / (16 * KIB), 1, least(call->cores, 8))},
                       loop_span(&plan->loop, IN) + 1,
                       most};
    Survey *job = &search.survey;
    int64_t size = plan->rule.size * search.lines;
    // Where no position may come twice, a shared cell would be the rule.
    int64_t wanted = most == 1            ? count * least(count, size / count + 1)
                     : count >= 128 * KIB ? count / 20
                                          : count / 4;
    job->cells = 2 * floor_power_of_two(clamp(least(size, wanted), 1, INT32_MAX));
    search.shift = size > job->cells ? 32 - __builtin_ctzll((uint64_t)job->cells) : 0;
    TRY(call_scratch(call, job->pieces, job->cells + CACHE_LINE, &job->tables));
    cpu_run_blocks(call, (Work){.bytes = 24 * count, .units = job->pieces}, job->pieces, count_hits,
                   &search);
    *crowded = search.crowded;
    if (*crowded) // What follows checks the indices again, and names the first bad one.
        return OK;
    TRY(report_bad_index(&job->bad, plan->rule));
    const int64_t cells = job->cells;
    uint8_t *restrict total = hits_of(job, 0);
    uint8_t highest = 0;
    for (int64_t piece = 1; piece < job->pieces && highest <= most; piece++) {
        const uint8_t *restrict hits = hits_of(job, piece);
        for (int64_t cell = 0; cell < cells; cell++) {
            total[cell] += hits[cell];
            highest = total[cell] > highest ? total[cell] : highest;
        }
    }
    *crowded = highest > most;
    return OK;
}
