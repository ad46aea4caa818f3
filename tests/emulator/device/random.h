// The one seeded source of orders and garbage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace emulator {

inline uint64_t random_state = 0;

// A linear congruential step. Only the high bits are any good.
inline uint32_t random_bits() {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint32_t>(random_state >> 32);
}

inline uint32_t random_below(size_t limit) {
    return static_cast<uint32_t>(uint64_t{random_bits()} * limit >> 32);
}

template <class T> void shuffle_items(T *items, size_t count) {
    for (; count > 1; count--)
        std::swap(items[count - 1], items[random_below(count)]);
}

// Garbage is NaN as float and as double, and huge as an integer, so that no sum can hide it.
inline void fill_with_garbage(void *memory, size_t bytes) {
    char *next = static_cast<char *>(memory);
    uint64_t noise = random_bits();
    auto next_word = [&] { return (noise += 0x9E3779B97F4A7C15U) | 0x7FF800007FF80000U; };
    for (; bytes >= sizeof noise; bytes -= sizeof noise, next += sizeof noise) {
        uint64_t word = next_word();
        std::memcpy(next, &word, sizeof word);
    }
    uint64_t word = next_word();
    std::memcpy(next, &word, bytes);
}

} // namespace emulator
