// Gathers: two tuned kernels, and three plain ways to share the same work among threads.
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

template <typename Word>
DEVICE Word read_word(const GatherArgs &args, Offsets at, int64_t index, int word) {
    int64_t position = checked_position(args.check, index);
    if (position == NOWHERE)
        return fill_word<Word>(args.fill, word);
    return ((const Word *)(args.in + at.of[IN] + locate(&args.source, position).of[IN]))[word];
}

// Threads take consecutive words of the result, whatever row they are in, so a block holds many
// narrow rows or part of a wide one. All of a thread's indices are loaded before its first word.
template <typename Word> DEVICE void gather_packed(const GatherArgs &args) {
    constexpr int IN_FLIGHT = sizeof(Word) == 16 ? 2 : 4;
    int64_t row = thread_number() / args.row_words;
    int word = (int)(thread_number() % args.row_words);
    int64_t row_step = thread_count() / args.row_words;
    int word_step = (int)(thread_count() % args.row_words);
    while (row < args.loop.count) {
        Offsets at[IN_FLIGHT];
        int64_t indices[IN_FLIGHT];
        int places[IN_FLIGHT];
        Word words[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            places[k] = row < args.loop.count ? word : -1;
            at[k] = locate(&args.loop, least(row, args.loop.count - 1));
            indices[k] = load_index(args.check.rule.dtype, args.indices + at[k].of[AUX], 0);
            word += word_step;
            row += row_step + (word >= args.row_words);
            word -= word >= args.row_words ? args.row_words : 0;
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            words[k] = places[k] < 0 ? Word{} : read_word<Word>(args, at[k], indices[k], places[k]);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            if (places[k] >= 0)
                ((Word *)(args.out + at[k].of[OUT]))[places[k]] = words[k];
    }
}

// The teaching forms. An item is an element, or a whole row.
template <typename Word> DEVICE void gather_item(const GatherArgs &args, int64_t item) {
    Offsets at = locate(&args.loop, item);
    int64_t index = load_index(args.check.rule.dtype, args.indices + at.of[AUX], 0);
#pragma unroll 1
    for (int word = 0; word < args.row_words; word++)
        ((Word *)(args.out + at.of[OUT]))[word] = read_word<Word>(args, at, index, word);
}

// One item a thread and no loop: the block count grows with the data.
template <typename Word> DEVICE void gather_naive(const GatherArgs &args) {
    if (thread_number() < args.loop.count)
        gather_item<Word>(args, thread_number());
}

// A grid-stride loop: any block count works, and neighbouring threads take neighbouring items.
template <typename Word> DEVICE void gather_strided(const GatherArgs &args) {
    for (int64_t item = thread_number(); item < args.loop.count; item += thread_count())
        gather_item<Word>(args, item);
}

// A contiguous run for each thread: right for a CPU, but a warp's accesses lie far apart.
template <typename Word> DEVICE void gather_chunked(const GatherArgs &args) {
    int64_t run = ceil_div(args.loop.count, thread_count());
    int64_t end = least((thread_number() + 1) * run, args.loop.count);
    for (int64_t item = thread_number() * run; item < end; item++)
        gather_item<Word>(args, item);
}

KERNEL_FOR_EACH_WORD(gather_vector32, VectorGatherArgs, gather_by_32)
KERNEL_FOR_EACH_WORD(gather_vector64, VectorGatherArgs, gather_by_64)
KERNEL_FOR_EACH_WORD(gather_packed, GatherArgs, gather_packed)
KERNEL_FOR_EACH_WORD(gather_naive, GatherArgs, gather_naive)
KERNEL_FOR_EACH_WORD(gather_strided, GatherArgs, gather_strided)
KERNEL_FOR_EACH_WORD(gather_chunked, GatherArgs, gather_chunked)
