// A pass of a stable radix sort: count the digits of each tile, sum the counts, and move the
// entries. `Word` holds any id and any entry's number.
#include "group_args.h"
#include "index.cuh"

constexpr int WARPS = SORT_THREADS / WARP;
template <typename Word> constexpr int ITEMS = SORT_BYTES / sizeof(Word);
template <typename Word> constexpr int TILE = SORT_THREADS *ITEMS<Word>;

DEVICE int warp_number() { return (int)threadIdx.x / WARP; }

// A warp's entries of a tile lie together, and its lanes take turns at them.
template <typename Word> DEVICE int place_in_tile(int item) {
    return (warp_number() * ITEMS<Word> + item) * WARP + lane_number();
}

template <typename Word> DEVICE int length_of_tile(const SortArgs &args, int64_t tile) {
    return (int)least(args.count - tile * TILE<Word>, TILE<Word>);
}

template <typename Stored, typename Word>
DEVICE void load_stored(const Stored *numbers, int length, Word *items) {
#pragma unroll
    for (int k = 0; k < ITEMS<Word>; k++)
        items[k] = place_in_tile<Word>(k) < length ? (Word)numbers[place_in_tile<Word>(k)] : 0;
}

template <typename Word>
DEVICE void load_items(Positions from, int64_t tile, int length, Word *items) {
    if (from.dtype == INT32)
        load_stored((const int32_t *)from.data + tile * TILE<Word>, length, items);
    else if (from.dtype == INT64)
        load_stored((const int64_t *)from.data + tile * TILE<Word>, length, items);
    else if (from.dtype == INT16)
        load_stored((const int16_t *)from.data + tile * TILE<Word>, length, items);
    else
        load_stored((const int8_t *)from.data + tile * TILE<Word>, length, items);
}

// Dropped entries sort last, under the id `size`.
template <typename Word> DEVICE void load_ids(const SortArgs &args, int64_t tile, Word *ids) {
    load_items(args.ids, tile, length_of_tile<Word>(args, tile), ids);
#pragma unroll
    for (int k = 0; k < ITEMS<Word>; k++)
        ids[k] = ids[k] == (Word)NOWHERE ? (Word)args.size : ids[k];
}

template <typename Word> DEVICE int digit_of(const SortArgs &args, Word id) {
    return (int)(id >> args.shift) & ((1 << args.bits) - 1);
}

DEVICE int64_t *counts_of(const SortArgs &args, int64_t digit) {
    return args.counts + digit * args.tiles;
}

template <typename Word> DEVICE void count_digits(const SortArgs &args) {
    __shared__ unsigned counts[SORT_THREADS];
    for (int64_t tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
        Word ids[ITEMS<Word>];
        load_ids(args, tile, ids);
        counts[threadIdx.x] = 0;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < ITEMS<Word>; k++)
            if (place_in_tile<Word>(k) < length_of_tile<Word>(args, tile))
                atomicAdd(&counts[digit_of(args, ids[k])], 1U);
        __syncthreads();
        if (threadIdx.x >> args.bits == 0)
            counts_of(args, threadIdx.x)[tile] = counts[threadIdx.x];
    }
}

// Returns the sum over earlier threads, plus `carry`, which then moves past all of them.
template <typename Number> DEVICE Number scan_block(Number value, Number &carry) {
    __shared__ Number of_warps[WARPS];
    Number sum = value;
#pragma unroll
    for (int offset = 1; offset < WARP; offset *= 2) {
        Number earlier = __shfl_up_sync(WHOLE_WARP, sum, offset);
        sum += lane_number() >= offset ? earlier : 0;
    }
    if (lane_number() == WARP - 1)
        of_warps[warp_number()] = sum;
    __syncthreads();
    Number before = carry + sum - value;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
        before += warp < warp_number() ? of_warps[warp] : 0;
        carry += of_warps[warp];
    }
    __syncthreads();
    return before;
}

// A block takes a digit.
DEVICE void sum_counts(const SortArgs &args) {
    constexpr int RUN = 4;
    int64_t *counts = counts_of(args, blockIdx.x);
    int64_t total = 0;
    for (int64_t done = 0; done < args.tiles; done += RUN * SORT_THREADS) {
        int64_t first = done + RUN * threadIdx.x;
        int64_t run[RUN];
        int64_t sum = 0;
#pragma unroll
        for (int k = 0; k < RUN; k++)
            sum += run[k] = first + k < args.tiles ? counts[first + k] : 0;
        int64_t before = scan_block(sum, total);
#pragma unroll
        for (int k = 0; k < RUN; before += run[k++])
            if (first + k < args.tiles)
                counts[first + k] = before;
    }
    if (threadIdx.x == 0)
        counts_of(args, gridDim.x)[blockIdx.x] = total;
}

// The lanes that have the same digit. A vote on each bit is quicker than __match_any_sync.
DEVICE unsigned lanes_alike(int digit, int bits, unsigned among) {
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        if (bit == bits)
            break;
        unsigned votes = __ballot_sync(WHOLE_WARP, digit >> bit & 1);
        among &= digit >> bit & 1 ? votes : ~votes;
    }
    return among;
}

// Finds how many of the warp's earlier entries have the same digit, and leaves the warp's counts.
template <typename Word>
DEVICE void rank_in_warp(const SortArgs &args, int length, const Word *ids, uint16_t *counts,
                         int *ranks) {
    for (int digit = lane_number(); digit < SORT_THREADS; digit += WARP)
        counts[digit] = 0;
    __syncwarp();
#pragma unroll
    for (int k = 0; k < ITEMS<Word>; k++) {
        int left = length - (place_in_tile<Word>(k) - lane_number());
        if (left <= 0)
            break;
        int digit = digit_of(args, ids[k]);
        unsigned peers =
            lanes_alike(digit, args.bits, left >= WARP ? WHOLE_WARP : (1U << left) - 1);
        ranks[k] = counts[digit] + __popc(peers & ((1U << lane_number()) - 1));
        __syncwarp();
        if (peers >> lane_number() == 1)
            counts[digit] = (uint16_t)(ranks[k] + 1);
        __syncwarp();
    }
}

// Turns the warps' counts of this thread's digit into where their entries start in the sorted tile.
DEVICE int start_digit(uint16_t (*counts)[SORT_THREADS]) {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++)
        count += counts[warp][threadIdx.x];
    int total = 0;
    int start = scan_block(count, total);
#pragma unroll
    for (int warp = 0, next = start; warp < WARPS; warp++) {
        int more = counts[warp][threadIdx.x];
        counts[warp][threadIdx.x] = (uint16_t)next;
        next += more;
    }
    return start;
}

// Where the tile's first entry with this thread's digit goes.
DEVICE int64_t destination_of_digit(const SortArgs &args, int64_t tile) {
    bool used = threadIdx.x >> args.bits == 0;
    int64_t in_earlier_tiles = used ? counts_of(args, threadIdx.x)[tile] : 0;
    int64_t total = 0;
    return in_earlier_tiles +
           scan_block(used ? counts_of(args, 1 << args.bits)[threadIdx.x] : 0, total);
}

// A tile is sorted in shared memory first, so that each digit's entries are written side by side.
template <typename Word> DEVICE void move_entries(const SortArgs &args) {
    __shared__ Word sorted_ids[TILE<Word>];
    __shared__ Word sorted_order[TILE<Word>];
    __shared__ uint16_t counts[WARPS][SORT_THREADS];
    __shared__ int64_t distances[SORT_THREADS];
    for (int64_t tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
        int length = length_of_tile<Word>(args, tile);
        Word ids[ITEMS<Word>];
        Word order[ITEMS<Word>] = {};
        int ranks[ITEMS<Word>] = {};
        load_ids(args, tile, ids);
        int64_t destination = args.counts ? destination_of_digit(args, tile) : 0;
        rank_in_warp(args, length, ids, counts[warp_number()], ranks);
        __syncthreads();
        int start = start_digit(counts);
        distances[threadIdx.x] = args.counts ? destination - start : 0;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < ITEMS<Word>; k++) {
            if (place_in_tile<Word>(k) >= length)
                break;
            ranks[k] += counts[warp_number()][digit_of(args, ids[k])];
            sorted_ids[ranks[k]] = ids[k];
        }
        if (args.order.data)
            load_items(args.order, tile, length, order);
#pragma unroll
        for (int k = 0; k < ITEMS<Word>; k++)
            if (place_in_tile<Word>(k) < length)
                sorted_order[ranks[k]] =
                    args.order.data ? order[k] : (Word)(tile * TILE<Word> + place_in_tile<Word>(k));
        __syncthreads();
#pragma unroll 4
        for (int place = (int)threadIdx.x; place < length; place += SORT_THREADS) {
            Word id = sorted_ids[place];
            int64_t to = distances[digit_of(args, id)] + place;
            store_position(args.sorted_ids.dtype, args.sorted_ids.data, to, (int64_t)id);
            store_position(args.sorted_order.dtype, args.sorted_order.data, to,
                           (int64_t)sorted_order[place]);
        }
    }
}

KERNEL(count_digits_4, SortArgs, SORT_THREADS, count_digits<uint32_t>)
KERNEL(count_digits_8, SortArgs, SORT_THREADS, count_digits<uint64_t>)
KERNEL(sum_counts_0, SortArgs, SORT_THREADS, sum_counts)
RESIDENT_KERNEL(move_entries_4, SortArgs, SORT_THREADS, 3, move_entries<uint32_t>)
KERNEL(move_entries_8, SortArgs, SORT_THREADS, move_entries<uint64_t>)
