// Whether a scatter names any position often.
#include "cpu/survey.h"

typedef struct {
    Survey survey;
    int most;
    atomic_bool crowded;
} Crowding;

// Positions share cells by a hash, which can only overstate a count.
static void count_hits(void *context, Block block) {
    Crowding *search = context;
    Survey *job = &search->survey;
    bool hashed = job->rule.size > job->cells;
    const int shift = hashed ? 64 - __builtin_ctzll((uint64_t)job->cells) : 0;
    const uint64_t factor = hashed ? UINT64_C(0x9e3779b97f4a7c15) : 1;
    const uint64_t mask = (uint64_t)job->cells - 1;
    const int most = search->most;
    uint8_t *hits = memset(job->tables + block.begin * job->cells, 0, (size_t)job->cells);
    int64_t end = piece_start(job, block.end);
    for (int64_t first = piece_start(job, block.begin); first < end && !search->crowded;
         first += STAGE) {
        int64_t positions[STAGE];
        int64_t count = least(STAGE, end - first);
        if (!flat_positions(positions, job->indices, first, count, job->rule, &job->bad))
            return;
        int highest = 0;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            uint8_t *cell = &hits[(uint64_t)positions[i] * factor >> shift & mask];
            *cell += positions[i] != NOWHERE;
            highest = *cell > highest ? *cell : highest;
        }
        if (highest > most)
            search->crowded = true;
    }
}

Status cpu_find_crowding(Call *call, const IndexPlan *plan, int most, bool *crowded) {
    int64_t count = plan->loop.count;
    Crowding search = {{flat_of(&plan->loop, AUX, plan->indices, plan->index_format), plan->rule,
                        clamp(count / (16 * KIB), 1, least(call->cores, 8))},
                       most};
    Survey *job = &search.survey;
    job->cells = 2 * floor_power_of_two(greatest(least(plan->rule.size, count / 4), 1));
    job->cells = count >= MIB ? least(job->cells, floor_power_of_two(count / 10)) : job->cells;
    TRY(call_scratch(call, job->pieces, job->cells, &job->tables));
    cpu_run_blocks(call, (Work){.bytes = 32 * count, .units = job->pieces}, job->pieces, count_hits,
                   &search);
    *crowded = search.crowded;
    if (*crowded) // What follows checks the indices again, and names the first bad one.
        return OK;
    TRY(report_bad_index(&job->bad, plan->rule));
    uint8_t *total = (uint8_t *)job->tables;
    uint8_t highest = 0;
    for (int64_t piece = 1; piece < job->pieces && highest <= most; piece++)
        for (int64_t cell = 0; cell < job->cells; cell++) {
            total[cell] += total[piece * job->cells + cell];
            highest = total[cell] > highest ? total[cell] : highest;
        }
    *crowded = highest > most;
    return OK;
}
