// Preloaded, this fails the extension's own calls to malloc from a chosen one on, and counts the
// blocks that the extension holds. For a process with one thread.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

enum { TRACKED = 256 };

uintptr_t watched_from, watched_to; // the addresses of the extension's code
int calls_until_failure;            // 1 is the next call, 0 none
int failures, live_blocks;

static void *blocks[TRACKED];

void *malloc(size_t size) {
    static void *(*next)(size_t);
    if (!next)
        *(void **)&next = dlsym(RTLD_NEXT, "malloc");
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    if (caller < watched_from || caller >= watched_to)
        return next(size);
    if (calls_until_failure == 1) {
        failures++;
        return NULL;
    }
    calls_until_failure -= calls_until_failure > 0;
    if (live_blocks == TRACKED)
        abort();
    void *block = next(size);
    if (block)
        blocks[live_blocks++] = block;
    return block;
}

void free(void *ptr) {
    static void (*next)(void *);
    static volatile bool looking; // dlsym may itself call free
    if (!next && !looking) {
        looking = true;
        *(void **)&next = dlsym(RTLD_NEXT, "free");
    }
    for (int k = 0; k < live_blocks; k++)
        if (blocks[k] == ptr)
            blocks[k] = blocks[--live_blocks];
    if (next)
        next(ptr);
}
