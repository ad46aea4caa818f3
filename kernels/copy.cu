// Strided copies, casts and transposes.
#include "copy_args.h"
#include "nest.cuh"

constexpr int IN_FLIGHT = STEPS_A_THREAD;

template <typename Word> DEVICE void copy_words(const CopyArgs &args) {
    int64_t count = args.nest.loop.count;
    for (int64_t first = first_of_steps(IN_FLIGHT); first < count;
         first += IN_FLIGHT * thread_count()) {
        Offsets at[IN_FLIGHT];
        Word words[IN_FLIGHT];
        locate_steps(args.nest, first, at);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            words[k] = load<Word>(args.in + at[k].of[IN]);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            if (first + k * blockDim.x < count)
                store(args.out + at[k].of[OUT], words[k]);
    }
}

DEVICE void cast_numbers(const CopyArgs &args) {
    for (int64_t i = thread_number(); i < args.nest.loop.count; i += thread_count()) {
        Offsets at = locate_one(args.nest, i);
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

// The part of a tile that is inside the array.
struct Extent {
    int reads, writes;
};

// Tiles of any shape: threads take consecutive words, whatever row they are in.
template <typename Word>
DEVICE void turn_oblong(const TransposeArgs &args, Offsets at, Extent extent, Word *tile) {
    int pitch = args.read_span | 1;
    const char *in = args.in + at.of[IN];
    for (TileCursor c = tile_cursor(extent.reads); c.row < extent.writes;) {
        Word words[IN_FLIGHT];
        int places[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++, step_cursor(c)) {
            places[k] = c.row < extent.writes ? c.row * pitch + c.column : -1;
            words[k] =
                load<Word>(in + (c.row < extent.writes ? c.row : 0) * args.write.stride.of[IN] +
                           c.column * args.read.stride.of[IN]);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            if (places[k] >= 0)
                tile[places[k]] = words[k];
    }
    __syncthreads();
    char *out = args.out + at.of[OUT];
    for (TileCursor c = tile_cursor(extent.writes); c.row < extent.reads; step_cursor(c))
        store(out + c.row * args.read.stride.of[OUT] + c.column * args.write.stride.of[OUT],
              tile[c.column * pitch + c.row]);
}

// Whole square tiles: a warp takes a few rows at once, and needs no test for any word.
template <typename Word>
DEVICE void turn_square(const TransposeArgs &args, Offsets at, Word *tile) {
    constexpr int SIDE = TRANSPOSE_SIDE(sizeof(Word));
    constexpr int ROWS = sizeof(Word) <= 4 ? 8 : 4;
    const int64_t *read = args.read.stride.of;
    const int64_t *write = args.write.stride.of;
    int lane = lane_number();
    int first = (int)threadIdx.x / WARP * ROWS;
    int step = (int)blockDim.x / WARP * ROWS;
    for (int row = first; row < SIDE; row += step) {
        const char *in = args.in + at.of[IN] + row * write[IN] + lane * read[IN];
        Word words[ROWS][SIDE / WARP];
#pragma unroll
        for (int r = 0; r < ROWS; r++, in += write[IN])
#pragma unroll
            for (int k = 0; k < SIDE / WARP; k++)
                words[r][k] = load<Word>(in + k * WARP * read[IN]);
#pragma unroll
        for (int r = 0; r < ROWS; r++)
#pragma unroll
            for (int k = 0; k < SIDE / WARP; k++)
                tile[(row + r) * (SIDE + 1) + k * WARP + lane] = words[r][k];
    }
    __syncthreads();
    for (int row = first; row < SIDE; row += step) {
        char *out = args.out + at.of[OUT] + row * read[OUT] + lane * write[OUT];
#pragma unroll
        for (int r = 0; r < ROWS; r++, out += read[OUT])
#pragma unroll
            for (int k = 0; k < SIDE / WARP; k++)
                store(out + k * WARP * write[OUT], tile[(k * WARP + lane) * (SIDE + 1) + row + r]);
    }
}

// Reads along the input's finest axis and writes along the output's, so both are coalesced. The
// odd pitch spreads a tile's columns over the banks. Neighbouring blocks write the two parts of
// a cache line that a tile's edge cuts, so that it reaches memory whole.
template <typename Word> DEVICE void transpose_tiles(const TransposeArgs &args) {
    constexpr int SIDE = TRANSPOSE_SIDE(sizeof(Word));
    __shared__ Word tile[TRANSPOSE_TILE(sizeof(Word))];
    int64_t tiles = args.batch.count * args.read_tiles.value * args.write_tiles.value;
    for (int64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        int64_t band = divide(number, args.write_tiles);
        int64_t sheet = divide(band, args.read_tiles);
        int64_t first_write = (number - band * args.write_tiles.value) * args.write_span;
        int64_t first_read = (band - sheet * args.read_tiles.value) * args.read_span;
        Extent extent = {(int)least(args.read_span, args.read.size - first_read),
                         (int)least(args.write_span, args.write.size - first_write)};
        Offsets at = advance(locate(&args.batch, sheet), args.read.stride, first_read);
        at = advance(at, args.write.stride, first_write);
        if (extent.reads == SIDE && extent.writes == SIDE)
            turn_square(args, at, tile);
        else
            turn_oblong(args, at, extent, tile);
        __syncthreads();
    }
}

KERNEL_FOR_EACH_WORD(copy, CopyArgs, copy_words)
KERNEL_FOR_EACH_WORD(transpose, TransposeArgs, transpose_tiles)
KERNEL(cast_0, CopyArgs, 1024, cast_numbers)
