#include "cpu/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)
#define KEPT_BYTES (512 * MIB)
// The system may take back kept blocks this large whenever it is short of memory.
#define RECLAIMABLE_FROM_BYTES (32 * MIB)
enum { KEPT_BLOCKS = 8 };

// Sits just before the memory that is handed out.
typedef struct {
    void *start;
    int64_t capacity;
} Header;

typedef struct {
    char *memory;
    Header header; // a reclaimed page loses its contents
} Kept;

// Oldest first. A thread that finds the list taken goes without it, so no lock outlives a fork.
static Kept kept[KEPT_BLOCKS];
static int kept_count;
static int64_t kept_bytes;
static atomic_flag list_taken = ATOMIC_FLAG_INIT;

static Header *header_of(const void *memory) { return (Header *)memory - 1; }

int64_t host_capacity(const void *memory) { return header_of(memory)->capacity; }

static Kept take_kept(int slot) {
    Kept block = kept[slot];
    kept_bytes -= block.header.capacity;
    kept_count--;
    memmove(&kept[slot], &kept[slot + 1], (size_t)(kept_count - slot) * sizeof kept[0]);
    return block;
}

static void *reuse(int64_t bytes) {
    if (bytes < REUSED_FROM_BYTES || atomic_flag_test_and_set(&list_taken))
        return NULL;
    Kept block = {0};
    for (int slot = kept_count - 1; slot >= 0 && !block.memory; slot--) {
        int64_t spare = kept[slot].header.capacity - bytes;
        if (spare >= 0 && spare <= bytes / 4)
            block = take_kept(slot);
    }
    atomic_flag_clear(&list_taken);
    if (block.memory)
        *header_of(block.memory) = block.header;
    return block.memory;
}

static void *allocate_fresh(int64_t bytes) {
    bool huge = bytes >= HUGE_PAGE;
    int64_t alignment = huge ? HUGE_PAGE : CACHE_LINE;
    char *start = malloc((size_t)bytes + (size_t)alignment + sizeof(Header));
    if (!start)
        return NULL;
    char *memory = start + sizeof(Header);
    memory += -(uintptr_t)memory & (uintptr_t)(alignment - 1);
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
#endif
    *header_of(memory) = (Header){start, bytes};
    return memory;
}

void *host_allocate(int64_t bytes) {
    void *memory = reuse(bytes);
    memory = memory ? memory : allocate_fresh(bytes);
    if (memory)
        return memory;
    host_trim();
    return allocate_fresh(bytes);
}

void host_release(void *memory) {
    if (!memory)
        return;
    Header header = *header_of(memory);
    if (header.capacity < REUSED_FROM_BYTES || header.capacity > KEPT_BYTES ||
        atomic_flag_test_and_set(&list_taken)) {
        free(header.start);
        return;
    }
    while (kept_count == KEPT_BLOCKS || kept_bytes + header.capacity > KEPT_BYTES)
        free(take_kept(0).header.start);
    if (header.capacity >= RECLAIMABLE_FROM_BYTES)
        madvise(memory, (size_t)(header.capacity / HUGE_PAGE * HUGE_PAGE), MADV_FREE);
    kept[kept_count++] = (Kept){memory, header};
    kept_bytes += header.capacity;
    atomic_flag_clear(&list_taken);
}

void host_trim(void) {
    if (atomic_flag_test_and_set(&list_taken))
        return;
    while (kept_count)
        free(take_kept(0).header.start);
    atomic_flag_clear(&list_taken);
}
