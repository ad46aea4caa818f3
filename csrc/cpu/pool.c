#include "cpu/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// About twice the cost of a wake-up: calls in a loop find the workers ready.
static const double SPIN_SECONDS = 120e-6;
// After this long an idle worker gives way, in case it shares a core with the caller.
static const double GREEDY_SECONDS = 5e-6;

// Rounding and subnormals must not depend on which thread runs a block. On x86-64 one register
// decides them, and the whole environment takes far longer to copy.
#ifdef __x86_64__
typedef unsigned FloatMode;
static void get_float_mode(FloatMode *mode) { *mode = _mm_getcsr(); }
static void set_float_mode(const FloatMode *mode) { _mm_setcsr(*mode); }
#else
typedef fenv_t FloatMode;
static void get_float_mode(FloatMode *mode) { (void)fegetenv(mode); }
static void set_float_mode(const FloatMode *mode) { (void)fesetenv(mode); }
#endif

// A ticket is the right to run one block. Tickets only ever rise, so one that a worker claims late
// cannot belong to a later job.
static struct {
    alignas(CACHE_LINE) _Atomic int64_t next_ticket;
    _Atomic int64_t end_ticket;
    int64_t blocks;
    PoolTask *task;
    void *context;
    atomic_int threads;
    int shares;
    FloatMode float_mode;
    _Atomic int64_t next_block[THREAD_LIMIT]; // of each share
    alignas(CACHE_LINE) _Atomic int64_t finished_tickets;
    alignas(CACHE_LINE) atomic_bool in_use;
    atomic_bool caller_asleep;
    atomic_int sleepers;
    atomic_int workers;
    _Atomic double last_job_end;
    int64_t wake_ups;
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, job_finished;
} pool;

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

typedef struct {
    int64_t spins;
    double start, seconds;
} Wait;

// True until the wait has spun for long enough. Reading the clock would delay a short one.
static bool keep_spinning(Wait *wait) {
    relax();
    if (++wait->spins < 32)
        return true;
    double now = monotonic_seconds();
    wait->start = wait->start ? wait->start : now;
    wait->seconds = now - wait->start;
    return wait->seconds < SPIN_SECONDS;
}

// Each thread begins with a share of its own, so that call after call finds the same data in the
// same core's cache. There are as many blocks as tickets, so some share has one left.
static int64_t take_block(int worker) {
    for (int share = worker % pool.shares;; share = (share + 1) % pool.shares) {
        int64_t end = share_start(pool.blocks, pool.shares, share + 1);
        int64_t block = pool.next_block[share] < end ? pool.next_block[share]++ : end;
        if (block < end)
            return block;
    }
}

static bool run_one_block(int worker) {
    int64_t ticket = pool.next_ticket;
    int64_t end = 0;
    do {
        end = pool.end_ticket;
        if (ticket >= end || worker >= pool.threads)
            return false;
    } while (!atomic_compare_exchange_weak(&pool.next_ticket, &ticket, ticket + 1));
    if (worker)
        set_float_mode(&pool.float_mode);
    pool.task(pool.context, take_block(worker), worker);
    if (++pool.finished_tickets == end && pool.caller_asleep) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_signal(&pool.job_finished);
        pthread_mutex_unlock(&pool.lock);
    }
    return true;
}

static void sleep_until_woken(int worker) {
    pthread_mutex_lock(&pool.lock);
    pool.sleepers++;
    int64_t seen = pool.wake_ups;
    while (worker >= pool.threads || (seen == pool.wake_ups && pool.next_ticket >= pool.end_ticket))
        pthread_cond_wait(&pool.work_arrived, &pool.lock);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.lock);
}

static void *work(void *number) {
    int worker = (int)(intptr_t)number;
    for (Wait wait = {0};;) {
        if (run_one_block(worker)) {
            wait = (Wait){0};
        } else if (!keep_spinning(&wait)) {
            sleep_until_woken(worker);
            wait = (Wait){0};
        } else if (wait.seconds > GREEDY_SECONDS) {
            sched_yield();
        }
    }
    return NULL;
}

// A forked child has none of the workers, and may have been copied in mid-job.
static void reset(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.work_arrived, NULL);
    pthread_cond_init(&pool.job_finished, NULL);
}

__attribute__((constructor)) static void prepare(void) {
    reset();
    pthread_atfork(NULL, NULL, reset);
}

// If the system refuses a thread, the job runs on those there are.
static void start_workers(int wanted) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous); // signals are for the program's own threads
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 4 * MIB);
    pthread_t thread;
    while (pool.workers < wanted &&
           !pthread_create(&thread, &attributes, work, (void *)(intptr_t)(pool.workers + 1)))
        pool.workers++;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

bool pool_is_asleep(void) {
    return pool.sleepers >= least(pool.workers, 1) &&
           monotonic_seconds() > pool.last_job_end + SPIN_SECONDS;
}

void pool_note_job(void) {
    atomic_store_explicit(&pool.last_job_end, monotonic_seconds(), memory_order_relaxed);
}

HOT bool pool_leaves_job(void) {
    if (!pool_is_asleep())
        return false;
    pool_note_job();
    return true;
}

static void wake_workers(bool brief) {
    int unwanted = (int)greatest(pool.workers + 1 - pool.threads, 0);
    if (pool.sleepers <= unwanted || (brief && pool_is_asleep()))
        return;
    pthread_mutex_lock(&pool.lock);
    pool.wake_ups++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.work_arrived);
}

static void wait_for_claimed_blocks(int64_t end) {
    for (Wait wait = {0}; pool.finished_tickets != end;) {
        if (keep_spinning(&wait))
            continue;
        pthread_mutex_lock(&pool.lock);
        pool.caller_asleep = true;
        while (pool.finished_tickets != end)
            pthread_cond_wait(&pool.job_finished, &pool.lock);
        pool.caller_asleep = false;
        pthread_mutex_unlock(&pool.lock);
    }
}

void pool_run(PoolTask *task, void *context, int64_t blocks, int threads, bool brief) {
    if (blocks < 2 || threads < 2 || atomic_exchange(&pool.in_use, true)) {
        for (int64_t block = 0; block < blocks; block++)
            task(context, block, 0);
        return;
    }
    get_float_mode(&pool.float_mode);
    pool.task = task;
    pool.context = context;
    atomic_store_explicit(&pool.threads, threads, memory_order_relaxed);
    pool.blocks = blocks;
    pool.shares = (int)least(threads, blocks);
    for (int share = 0; share < pool.shares; share++)
        atomic_store_explicit(&pool.next_block[share], share_start(blocks, pool.shares, share),
                              memory_order_relaxed);
    int64_t end = pool.end_ticket + blocks;
    pool.end_ticket = end;
    if (pool.workers < pool.shares - 1)
        start_workers(pool.shares - 1);
    wake_workers(brief);
    while (run_one_block(0)) {
    }
    wait_for_claimed_blocks(end);
    pool_note_job();
    atomic_store_explicit(&pool.in_use, false, memory_order_release);
}
