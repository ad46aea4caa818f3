#include "fiber.h"

#if !defined(__x86_64__) || !defined(__linux__)
#error "the emulator needs x86-64 Linux"
#endif

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define WITH_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(WITH_ASAN)
#define ANNOTATE_FIBERS
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#endif

// swapcontext would make a system call for the signal mask at every switch.
extern "C" void swap_stacks(void **save, void *restore);
asm(R"(
    .pushsection .text
    .globl swap_stacks
    .hidden swap_stacks
    .type swap_stacks, @function
swap_stacks:
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    ret
    .size swap_stacks, . - swap_stacks
    .popsection
)");

namespace emulator {
namespace {

constexpr size_t SLOT_BYTES = size_t{256} << 10;
constexpr int SAVED_REGISTERS = 6;

Fiber *entering;

#ifdef ANNOTATE_FIBERS
Fiber *leaving;

void announce_departure(Fiber &from, void **fake_stack) {
    leaving = &from;
    __sanitizer_start_switch_fiber(fake_stack, entering->stack, entering->stack_bytes);
}

// This is also how the bounds of the calling thread's own stack are learnt.
void announce_arrival(void *fake_stack) {
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
}

void forget_frames(Range stack) {
    __asan_unpoison_memory_region(to_pointer(stack.begin), stack.bytes);
}
#else
void announce_departure(Fiber &, void **) {}
void announce_arrival(void *) {}
void forget_frames(Range) {}
#endif

void enter_fiber() {
    announce_arrival(nullptr);
    entering->entry();
}

} // namespace

Range fiber_stacks() {
    static const Range stacks = reserve_addresses(MAX_FIBERS * SLOT_BYTES);
    return stacks;
}

void start_fiber(Fiber &fiber, unsigned slot, void (*entry)()) {
    // The lowest page of a slot stays closed, to stop an overflow.
    Range stack{fiber_stacks().begin + slot * SLOT_BYTES + PAGE_BYTES, SLOT_BYTES - PAGE_BYTES};
    set_accessible(stack, true);
    forget_frames(stack);

    // Staggered, or the tops of all stacks would compete for the same cache sets.
    size_t stagger = slot % 128 * size_t{448};
    auto *top = static_cast<uintptr_t *>(to_pointer(stack.end() - stagger));
    *--top = 0; // ends backtraces, and leaves the stack aligned as after a call
    *--top = reinterpret_cast<uintptr_t>(enter_fiber);
    for (int i = 0; i < SAVED_REGISTERS; i++)
        *--top = 0;
    fiber = {top, to_pointer(stack.begin), stack.bytes, entry};
}

void switch_fiber(Fiber &from, Fiber &to) {
    void *fake_stack = nullptr;
    entering = &to;
    announce_departure(from, &fake_stack);
    swap_stacks(&from.stack_pointer, to.stack_pointer);
    announce_arrival(fake_stack);
}

} // namespace emulator
