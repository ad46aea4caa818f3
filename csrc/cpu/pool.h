// The thread pool. The caller works too, and waits only for blocks that a worker has claimed, so
// a descheduled worker holds up nobody.
#pragma once

#include "core/base.h"

enum { THREAD_LIMIT = 1024 };

// `worker` is below `threads`, and no two blocks run with the same one at once.
typedef void PoolTask(void *context, int64_t block, int worker);

// Runs every block once. A `brief` job is not worth waking sleeping workers for, unless it follows
// another closely. While one caller uses the pool, others run their blocks themselves.
void pool_run(PoolTask *task, void *context, int64_t blocks, int threads, bool brief);

// True if no job has run, or been noted, for so long that the workers are asleep.
bool pool_is_asleep(void);
// Counts a job that was done without the pool, so that a series of them does wake it.
void pool_note_job(void);
// True if the workers are asleep. The caller then does its job alone, and it is noted.
bool pool_leaves_job(void);

double monotonic_seconds(void);
