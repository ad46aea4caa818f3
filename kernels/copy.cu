// Strided copies, casts and transposes.
#include "common.cuh"
#include "copy_args.h"

constexpr int IN_FLIGHT = 4;

template <typename Word> DEVICE void copy_words(const CopyArgs &args) {
    int64_t step = thread_count();
    for (int64_t first = thread_number(); first < args.loop.count; first += IN_FLIGHT * step) {
        Word words[IN_FLIGHT];
        int64_t targets[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            Offsets at = locate(&args.loop, least(first + k * step, args.loop.count - 1));
            targets[k] = at.of[OUT];
            words[k] = load<Word>(args.in + at.of[IN]);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            if (first + k * step < args.loop.count)
                store(args.out + targets[k], words[k]);
    }
}

DEVICE void cast_numbers(const CopyArgs &args) {
    for (int64_t i = thread_number(); i < args.loop.count; i += thread_count()) {
        Offsets at = locate(&args.loop, i);
        uint64_t bits = load_bits(dtype_size(args.in_dtype), args.in + at.of[IN], 0);
        store_bits(dtype_size(args.out_dtype), args.out + at.of[OUT], 0,
                   cast_bits(args.out_dtype, args.in_dtype, bits));
    }
}

// A thread's places in a tile whose rows have `span` words, found without dividing each time.
struct TileCursor {
    int row, column, row_step, column_step, span;
};

DEVICE TileCursor tile_cursor(int span) {
    int thread = (int)threadIdx.x;
    int threads = (int)blockDim.x;
    return {thread / span, thread % span, threads / span, threads % span, span};
}

DEVICE void step_cursor(TileCursor &cursor) {
    cursor.column += cursor.column_step;
    bool wrapped = cursor.column >= cursor.span;
    cursor.column -= wrapped ? cursor.span : 0;
    cursor.row += cursor.row_step + wrapped;
}

// Reads along the input's finest axis and writes along the output's, so both are coalesced. The
// odd pitch spreads a tile's columns over the banks.
template <typename Word> DEVICE void transpose_tiles(const TransposeArgs &args) {
    __shared__ Word tile[TRANSPOSE_TILE(sizeof(Word))];
    int pitch = args.read_span | 1;
    int64_t tiles = args.batch.count * args.read_tiles * args.write_tiles;
    for (int64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        int64_t band = number / args.read_tiles;
        int64_t first_read = number % args.read_tiles * args.read_span;
        int64_t first_write = band % args.write_tiles * args.write_span;
        int reads = (int)least(args.read_span, args.read.size - first_read);
        int writes = (int)least(args.write_span, args.write.size - first_write);
        Offsets at = locate(&args.batch, band / args.write_tiles);
        at = advance(advance(at, args.read.stride, first_read), args.write.stride, first_write);
        const char *in = args.in + at.of[IN];
        for (TileCursor c = tile_cursor(reads); c.row < writes;) {
            Word words[IN_FLIGHT];
            int places[IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++, step_cursor(c)) {
                places[k] = c.row < writes ? c.row * pitch + c.column : -1;
                words[k] = load<Word>(in + (c.row < writes ? c.row : 0) * args.write.stride.of[IN] +
                                      c.column * args.read.stride.of[IN]);
            }
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++)
                if (places[k] >= 0)
                    tile[places[k]] = words[k];
        }
        __syncthreads();
        char *out = args.out + at.of[OUT];
        for (TileCursor c = tile_cursor(writes); c.row < reads; step_cursor(c))
            store(out + c.row * args.read.stride.of[OUT] + c.column * args.write.stride.of[OUT],
                  tile[c.column * pitch + c.row]);
        __syncthreads();
    }
}

KERNEL_FOR_EACH_WORD(copy, CopyArgs, copy_words)
KERNEL_FOR_EACH_WORD(transpose, TransposeArgs, transpose_tiles)
KERNEL(cast_0, CopyArgs, 1024, cast_numbers)
