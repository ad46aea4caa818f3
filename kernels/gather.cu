// Gathers: two tuned kernels, one for any layout, and three plain ways to share the same work among
// threads.
#include "gather_args.h"
#include "index.cuh"

template <typename Word> DEVICE Word fill_word(const Fill &fill, int word) {
    return fill.bytes ? load<Word>(fill.bytes + word * (int)sizeof(Word) % fill.period) : Word{};
}

template <typename Word, typename Index>
DEVICE Word gather_element(const VectorGatherArgs &args, Index bits) {
    int64_t index = sizeof(Index) == 4 && args.check.rule.dtype == INT32 ? to_integer(INT32, bits)
                                                                         : (int64_t)bits;
    int64_t position = checked_position(args.check, index);
    return position == NOWHERE ? fill_word<Word>(args.fill, 0)
                               : load<Word>(args.in + position * args.in_stride);
}

// Each thread loads a packet of indices, has that many reads in flight, and stores one packet.
// The next packet of indices is already on its way meanwhile.
template <typename Word, typename Index> DEVICE void gather_vector(const VectorGatherArgs &args) {
    using Indices = Packet<Index, GATHER_PACKET>;
    using Words = Packet<Word, GATHER_PACKET>;
    const auto *indices = (const Indices *)args.indices;
    int64_t packets = args.count / GATHER_PACKET;
    int64_t step = thread_count();
    int64_t p = thread_number();
    for (Indices next = p < packets ? indices[p] : Indices{}; p < packets; p += step) {
        Indices current = next;
        if (p + step < packets)
            next = indices[p + step];
        Words words;
#pragma unroll
        for (int k = 0; k < GATHER_PACKET; k++)
            words.items[k] = gather_element<Word>(args, current.items[k]);
        ((Words *)args.out)[p] = words;
    }
    for (int64_t i = packets * GATHER_PACKET + thread_number(); i < args.count; i += step)
        ((Word *)args.out)[i] = gather_element<Word>(args, ((const Index *)args.indices)[i]);
}

template <typename Word> DEVICE void gather_by_32(const VectorGatherArgs &args) {
    gather_vector<Word, uint32_t>(args);
}

template <typename Word> DEVICE void gather_by_64(const VectorGatherArgs &args) {
    gather_vector<Word, uint64_t>(args);
}

// Threads take consecutive words of the result, whatever row they are in, so a block holds many
// narrow rows or part of a wide one. All of a thread's indices are loaded before its first word.
template <typename Word> DEVICE void gather_packed(const PackedGatherArgs &args) {
    constexpr int COUNT = STEPS_A_THREAD;
    for (int64_t first = first_of_steps(COUNT); first < args.words;
         first += COUNT * thread_count()) {
        uint32_t rows[COUNT];
        uint32_t places[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            uint32_t number = min((uint32_t)first + k * blockDim.x, args.words - 1);
            rows[k] = divide_small(number, args.row_words);
            places[k] = number - rows[k] * (uint32_t)args.row_words.value;
        }
        Offsets at[COUNT];
        const char *indices[COUNT];
        locate_all(args.rows, rows, at);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            indices[k] = args.indices + at[k].of[AUX];
        int32_t positions[COUNT];
        positions_at(args.check, indices, positions);
        Word words[COUNT] = {};
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (positions[k] >= 0)
                words[k] = ((const Word *)(args.in + at[k].of[IN] +
                                           (int64_t)positions[k] * args.in_stride))[places[k]];
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if ((uint32_t)first + k * blockDim.x < args.words)
                ((Word *)args.out)[first + k * blockDim.x] =
                    positions[k] >= 0 ? words[k] : fill_word<Word>(args.fill, (int)places[k]);
    }
}

// Moves words [begin, end) of an item, which is an element or a whole row.
template <typename Word>
DEVICE void gather_words(const GatherArgs &args, int64_t item, int begin, int end) {
    Offsets at = locate_one(args.rows, item);
    int64_t position = position_at(args.check, args.indices + at.of[AUX]);
    const char *row = args.in + at.of[IN] + locate(&args.source, greatest(position, 0)).of[IN];
#pragma unroll 1
    for (int word = begin; word < end; word++)
        ((Word *)(args.out + at.of[OUT]))[word] =
            position == NOWHERE ? fill_word<Word>(args.fill, word) : ((const Word *)row)[word];
}

// As gather_packed, for any layout and size, a word at a time.
template <typename Word> DEVICE void gather_any(const GatherArgs &args) {
    int64_t count = args.rows.loop.count * args.row_words.value;
    for (int64_t number = thread_number(); number < count; number += thread_count()) {
        int64_t item = divide(number, args.row_words);
        int word = (int)(number - item * args.row_words.value);
        gather_words<Word>(args, item, word, word + 1);
    }
}

// The teaching forms give each thread whole items.
template <typename Word> DEVICE void gather_item(const GatherArgs &args, int64_t item) {
    gather_words<Word>(args, item, 0, (int)args.row_words.value);
}

// One item a thread and no loop: the block count grows with the data.
template <typename Word> DEVICE void gather_naive(const GatherArgs &args) {
    if (thread_number() < args.rows.loop.count)
        gather_item<Word>(args, thread_number());
}

// A grid-stride loop: any block count works, and neighbouring threads take neighbouring items.
template <typename Word> DEVICE void gather_strided(const GatherArgs &args) {
    for (int64_t item = thread_number(); item < args.rows.loop.count; item += thread_count())
        gather_item<Word>(args, item);
}

// A contiguous run for each thread: right for a CPU, but a warp's accesses lie far apart.
template <typename Word> DEVICE void gather_chunked(const GatherArgs &args) {
    int64_t run = ceil_div(args.rows.loop.count, thread_count());
    int64_t end = least((thread_number() + 1) * run, args.rows.loop.count);
    for (int64_t item = thread_number() * run; item < end; item++)
        gather_item<Word>(args, item);
}

KERNEL_FOR_EACH_WORD(gather_vector32, VectorGatherArgs, gather_by_32)
KERNEL_FOR_EACH_WORD(gather_vector64, VectorGatherArgs, gather_by_64)
KERNEL_FOR_EACH_WORD(gather_packed, PackedGatherArgs, gather_packed)
KERNEL_FOR_EACH_WORD(gather_any, GatherArgs, gather_any)
KERNEL_FOR_EACH_WORD(gather_naive, GatherArgs, gather_naive)
KERNEL_FOR_EACH_WORD(gather_strided, GatherArgs, gather_strided)
KERNEL_FOR_EACH_WORD(gather_chunked, GatherArgs, gather_chunked)
