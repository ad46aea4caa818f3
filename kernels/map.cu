// Maps: a kernel of 16-byte packets for each common dtype, and one that converts as it goes.
#include "common.cuh"
#include "map_args.h"

template <typename Word> using Words = Packet<Word, MAP_PACKET_BYTES / sizeof(Word)>;

// Reads `count` words, or a whole packet if there are more.
template <typename Word>
DEVICE Words<Word> load_words(const char *in, int64_t stride, int64_t count) {
    constexpr int COUNT = MAP_PACKET_BYTES / sizeof(Word);
    if (count >= COUNT && stride == sizeof(Word) && is_aligned(in, MAP_PACKET_BYTES))
        return load<Words<Word>>(in);
    Words<Word> words;
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        words.items[k] = load<Word>(k < count ? in + k * stride : in);
    return words;
}

template <typename Word>
DEVICE void store_words(char *out, int64_t stride, int64_t count, Words<Word> words) {
    constexpr int COUNT = MAP_PACKET_BYTES / sizeof(Word);
    if (count >= COUNT && stride == sizeof(Word) && is_aligned(out, MAP_PACKET_BYTES)) {
        store(out, words);
        return;
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        if (k < count)
            store(out + k * stride, words.items[k]);
}

template <typename Word>
DEVICE Words<Word> combine_words(Operator op, DType dtype, Words<Word> a, Words<Word> b) {
#pragma unroll
    for (int k = 0; k < (int)(MAP_PACKET_BYTES / sizeof(Word)); k++)
        a.items[k] = (Word)combine(op, dtype, a.items[k], b.items[k]);
    return a;
}

template <DType DTYPE, typename Word> DEVICE void map_packets(const MapArgs &args) {
    constexpr int COUNT = MAP_PACKET_BYTES / sizeof(Word);
    int outer_rank = args.loop.rank - 1;
    const Axis &items = args.loop.axes[outer_rank];
    int64_t packets = ceil_div(items.size, COUNT);
    int64_t total = args.loop.count / items.size * packets;
    for (int64_t p = thread_number(); p < total; p += thread_count()) {
        int64_t line = outer_rank ? p / packets : 0;
        int64_t first = (p - line * packets) * COUNT;
        int64_t count = items.size - first;
        Offsets at = advance(locate_in(args.loop.axes, outer_rank, line), items.stride, first);
        Words<Word> a = load_words<Word>(args.in + at.of[IN], items.stride.of[IN], count);
        Words<Word> b = load_words<Word>(args.aux + at.of[AUX], items.stride.of[AUX], count);
        store_words<Word>(args.out + at.of[OUT], items.stride.of[OUT], count,
                          args.op == OP_SUM    ? combine_words<Word>(OP_SUM, DTYPE, a, b)
                          : args.op == OP_PROD ? combine_words<Word>(OP_PROD, DTYPE, a, b)
                          : args.op == OP_MIN  ? combine_words<Word>(OP_MIN, DTYPE, a, b)
                                               : combine_words<Word>(OP_MAX, DTYPE, a, b));
    }
}

DEVICE uint64_t load_as(DType to, DType from, const char *address) {
    return convert_bits(to, from, load_bits(dtype_size(from), address, 0));
}

DEVICE void map_converting(const MapArgs &args) {
    for (int64_t i = thread_number(); i < args.loop.count; i += thread_count()) {
        Offsets at = locate(&args.loop, i);
        uint64_t a = load_as(args.dtype, args.dtypes[IN], args.in + at.of[IN]);
        uint64_t b = load_as(args.dtype, args.dtypes[AUX], args.aux + at.of[AUX]);
        store_bits(dtype_size(args.dtypes[OUT]), args.out + at.of[OUT], 0,
                   convert_bits(args.dtypes[OUT], args.dtype, combine(args.op, args.dtype, a, b)));
    }
}

KERNEL(map_0, MapArgs, 1024, map_converting)
KERNEL(map_1, MapArgs, 1024, map_packets<UINT8, uint8_t>)
KERNEL(map_2, MapArgs, 1024, map_packets<INT32, uint32_t>)
KERNEL(map_3, MapArgs, 1024, map_packets<INT64, uint64_t>)
KERNEL(map_4, MapArgs, 1024, map_packets<FLOAT16, uint16_t>)
KERNEL(map_5, MapArgs, 1024, map_packets<BFLOAT16, uint16_t>)
KERNEL(map_6, MapArgs, 1024, map_packets<FLOAT32, uint32_t>)
KERNEL(map_7, MapArgs, 1024, map_packets<FLOAT64, uint64_t>)
