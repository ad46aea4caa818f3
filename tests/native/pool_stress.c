// Several callers share the pool. Blocks write plain memory, so a missing order between a block and
// its caller, or between two blocks of one worker, shows as a data race.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cpu/pool.h"

enum { CALLERS = 3, JOBS = 1500, MOST_BLOCKS = 23, MOST_THREADS = 5 };

typedef struct {
    int threads;
    bool slow;
    int runs[MOST_BLOCKS];
    int by_worker[MOST_THREADS];
} Job;

static void require(bool holds, const char *claim) {
    if (holds)
        return;
    (void)fprintf(stderr, "not true: %s\n", claim);
    abort();
}

// Longer than any thread spins, so that the others fall asleep.
static void pause_past_spinning(void) { usleep(400); }

static void run_block(void *context, int64_t block, int worker) {
    Job *job = context;
    require(worker < job->threads, "a worker's number is below the thread count");
    job->runs[block]++;
    job->by_worker[worker]++;
    if (job->slow && block < 3)
        pause_past_spinning();
}

typedef struct {
    pthread_t thread;
    unsigned seed;
    int jobs_with_help;
} Caller;

static void *call_repeatedly(void *context) {
    Caller *caller = context;
    unsigned seed = caller->seed;
    for (int number = 0; number < JOBS; number++) {
        Job job = {.threads = 1 + rand_r(&seed) % MOST_THREADS, .slow = rand_r(&seed) % 8 == 0};
        int blocks = rand_r(&seed) % (MOST_BLOCKS + 1);
        pool_run(run_block, &job, blocks, job.threads, rand_r(&seed) % 2);
        for (int block = 0; block < MOST_BLOCKS; block++)
            require(job.runs[block] == (block < blocks), "each block runs once");
        caller->jobs_with_help += job.by_worker[0] < blocks;
        if (rand_r(&seed) % 16 == 0)
            pause_past_spinning();
    }
    return NULL;
}

int main(void) {
    Caller callers[CALLERS];
    for (int k = 0; k < CALLERS; k++) {
        callers[k] = (Caller){.seed = (unsigned)k};
        require(!pthread_create(&callers[k].thread, NULL, call_repeatedly, &callers[k]),
                "a caller starts");
    }
    int jobs_with_help = 0;
    for (int k = 0; k < CALLERS; k++) {
        pthread_join(callers[k].thread, NULL);
        jobs_with_help += callers[k].jobs_with_help;
    }
    require(jobs_with_help > 0, "workers ran some blocks");
    return 0;
}
