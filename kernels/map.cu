// Maps: a kernel of 16-byte packets for each common dtype, and one that converts as it goes.
#include "map_args.h"
#include "nest.cuh"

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

template <DType DTYPE, typename Loaded>
DEVICE Loaded combine_packets(Operator op, Loaded a, Loaded b) {
    using Word = ItemOf<DTYPE>;
    return op == OP_SUM    ? combine_words<Word>(OP_SUM, DTYPE, a, b)
           : op == OP_PROD ? combine_words<Word>(OP_PROD, DTYPE, a, b)
           : op == OP_MIN  ? combine_words<Word>(OP_MIN, DTYPE, a, b)
                           : combine_words<Word>(OP_MAX, DTYPE, a, b);
}

// Where packet `number` lies, and how many items its line has from there on.
DEVICE Offsets find_packet(const MapArgs &args, int64_t number, int items, int64_t *count) {
    int64_t line = divide(number, args.packets);
    int64_t first = (number - line * args.packets.value) * items;
    *count = args.items.size - first;
    return advance(locate_one(args.lines, line), args.items.stride, first);
}

DEVICE int64_t count_packets(const MapArgs &args) {
    return args.lines.loop.count * args.packets.value;
}

template <DType DTYPE> DEVICE void map_packets(const MapArgs &args) {
    using Word = ItemOf<DTYPE>;
    const Axis &items = args.items;
    for (int64_t p = thread_number(); p < count_packets(args); p += thread_count()) {
        int64_t count = 0;
        Offsets at = find_packet(args, p, MAP_PACKET_BYTES / sizeof(Word), &count);
        Words<Word> a = load_words<Word>(args.in + at.of[IN], items.stride.of[IN], count);
        Words<Word> b = load_words<Word>(args.aux + at.of[AUX], items.stride.of[AUX], count);
        store_words<Word>(args.out + at.of[OUT], items.stride.of[OUT], count,
                          combine_packets<DTYPE>(args.op, a, b));
    }
}

// One line that is contiguous and aligned in all three arrays. Without the other ways of loading,
// twice as many threads fit a core.
template <DType DTYPE> DEVICE void map_flat(const MapArgs &args) {
    using Word = ItemOf<DTYPE>;
    constexpr int COUNT = MAP_PACKET_BYTES / sizeof(Word);
    int64_t packets = args.items.size / COUNT;
    for (int64_t p = thread_number(); p < packets; p += thread_count())
        ((Words<Word> *)args.out)[p] = combine_packets<DTYPE>(
            args.op, ((const Words<Word> *)args.in)[p], ((const Words<Word> *)args.aux)[p]);
    for (int64_t i = packets * COUNT + thread_number(); i < args.items.size; i += thread_count())
        ((Word *)args.out)[i] =
            (Word)combine(args.op, DTYPE, ((const Word *)args.in)[i], ((const Word *)args.aux)[i]);
}

DEVICE void map_converting(const MapArgs &args) {
    for (int64_t i = thread_number(); i < count_packets(args); i += thread_count()) {
        int64_t count = 0;
        Offsets at = find_packet(args, i, 1, &count);
        uint64_t a = load_bits(dtype_size(args.dtypes[IN]), args.in + at.of[IN], 0);
        uint64_t b = load_bits(dtype_size(args.dtypes[AUX]), args.aux + at.of[AUX], 0);
        a = convert_bits(args.dtype, args.dtypes[IN], a);
        b = convert_bits(args.dtype, args.dtypes[AUX], b);
        store_bits(dtype_size(args.dtypes[OUT]), args.out + at.of[OUT], 0,
                   convert_bits(args.dtypes[OUT], args.dtype, combine(args.op, args.dtype, a, b)));
    }
}

#define DEFINE(DTYPE)                                                                              \
    KERNEL(map_##DTYPE##_0, MapArgs, 1024, map_packets<DTYPE>)                                     \
    KERNEL(map_##DTYPE##_1, MapArgs, 1024, map_flat<DTYPE>)
FOR_EACH_GPU_MAP(DEFINE)
KERNEL(map_converting_0, MapArgs, 1024, map_converting)
