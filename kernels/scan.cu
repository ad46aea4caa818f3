// Running sums. Long lines take three kernels: total each piece, turn the totals into offsets, and
// write each piece. No piece spans two warps, so the size of a block cannot change a result.
#include "common.cuh"
#include "core/scan.h"
#include "scan_args.h"

// OPAQUE stands for a dtype that is known only at run time.
template <DType SUM, DType TERM, DType RESULT> struct Types {
    static constexpr DType sum = SUM, term = TERM, result = RESULT;
    static constexpr bool fixed = TERM != OPAQUE;
};

template <typename T> DEVICE uint64_t load_term(const ScanArgs &args, const char *address) {
    DType dtype = T::fixed ? T::term : args.in_dtype;
    return load_bits(dtype_size(dtype), address, 0);
}

template <typename T> DEVICE uint64_t widen(const ScanArgs &args, uint64_t bits) {
    DType dtype = T::fixed ? T::term : args.in_dtype;
    return is_float(T::sum) ? double_bits(to_double(dtype, bits))
                            : (uint64_t)to_integer(dtype, bits);
}

template <typename T> DEVICE void store_sum(const ScanArgs &args, char *address, uint64_t sum) {
    DType dtype = T::fixed ? T::result : args.out_dtype;
    if (is_float(dtype) == is_float(T::sum))
        store_bits(dtype_size(dtype), address, 0, sum_to_result(dtype, sum));
}

// A line's groups lie side by side, since neighbouring threads take them.
DEVICE uint64_t &sum_of_piece(const ScanPieces &cut, int64_t line, int number) {
    int group = number / cut.group_pieces;
    return cut
        .piece_sums[(line * cut.group_pieces + number % cut.group_pieces) * cut.groups + group];
}

// The totals are taken from the end, so that the beginning is still in the cache for the results.
DEVICE int64_t in_turn(const ScanArgs &args, int64_t unit, int64_t units) {
    return args.out ? unit : units - 1 - unit;
}

struct Piece {
    char *out;
    const char *in;
    int64_t steps;
    uint64_t group_offset, offset;
};

template <typename T> DEVICE Piece open_piece(const ScanArgs &args, int64_t line, int number) {
    const ScanPieces &cut = args.cut;
    int64_t first = number * cut.piece_steps;
    Offsets at = advance(locate(&args.batch, line), args.line.stride, first);
    Piece piece = {args.out ? args.out + at.of[OUT] : nullptr, args.in + at.of[IN],
                   least(cut.piece_steps, args.line.size - first), empty_sum(T::sum),
                   empty_sum(T::sum)};
    if (args.out && cut.piece_sums) {
        piece.group_offset = cut.group_sums[line * cut.groups + number / cut.group_pieces];
        piece.offset = sum_of_piece(cut, line, number);
    }
    return piece;
}

template <typename T> DEVICE uint64_t within_line(const Piece &piece, uint64_t running) {
    return add_sums(T::sum, piece.group_offset, add_sums(T::sum, piece.offset, running));
}

struct Items {
    uint64_t of[SCAN_ITEMS];
};

template <DType DTYPE> using ItemPacket = Packet<ItemOf<DTYPE>, SCAN_ITEMS>;

template <typename P> DEVICE bool has_packets(const char *start, int64_t stride, int64_t steps) {
    return steps % SCAN_ITEMS == 0 && stride * SCAN_ITEMS == sizeof(P) &&
           is_aligned(start, alignof(P));
}

// The raw terms of several tiles from step `first` on, with zeros past the end.
template <typename T, int TILES>
DEVICE void load_items(const ScanArgs &args, const Piece &piece, int64_t first,
                       Items (&items)[TILES]) {
    using Terms = ItemPacket<T::term>;
    int tile = args.team * SCAN_ITEMS;
    int left = (int)least(piece.steps - first, INT32_MAX);
    int64_t stride = args.line.stride.of[IN];
    const char *in = piece.in + first * stride;
    if (T::fixed && has_packets<Terms>(piece.in, stride, piece.steps)) {
        Terms terms[TILES] = {};
#pragma unroll
        for (int t = 0; t < TILES; t++)
            if (t * tile < left)
                terms[t] = ((const Terms *)in)[t * args.team];
#pragma unroll
        for (int t = 0; t < TILES; t++)
#pragma unroll
            for (int k = 0; k < SCAN_ITEMS; k++)
                items[t].of[k] = terms[t].items[k];
        return;
    }
#pragma unroll
    for (int t = 0; t < TILES; t++, in += tile * stride)
#pragma unroll
        for (int k = 0; k < SCAN_ITEMS; k++)
            items[t].of[k] = t * tile + k < left ? load_term<T>(args, in + k * stride) : 0;
}

template <typename T>
DEVICE void store_fixed(const Piece &piece, char *out, int64_t stride, int count, Items sums) {
    using Results = ItemPacket<T::result>;
    Results results;
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        results.items[k] = sum_to_result(T::result, within_line<T>(piece, sums.of[k]));
    if (count > 0 && has_packets<Results>(out, stride, count)) {
        store(out, results);
        return;
    }
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        if (k < count)
            store(out + k * stride, results.items[k]);
}

template <typename T>
DEVICE void store_items(const ScanArgs &args, const Piece &piece, int64_t first, Items sums) {
    int64_t stride = args.line.stride.of[OUT];
    char *out = piece.out + first * stride;
    int count = (int)least(piece.steps - first, SCAN_ITEMS);
    if constexpr (T::fixed) {
        store_fixed<T>(piece, out, stride, count, sums);
    } else {
        // Shifting the sums along keeps them in registers with one copy of the conversion.
#pragma unroll 1
        for (int step = 0; step < count; step++) {
            store_sum<T>(args, out + step * stride, within_line<T>(piece, sums.of[0]));
#pragma unroll
            for (int k = 1; k < SCAN_ITEMS; k++)
                sums.of[k - 1] = sums.of[k];
        }
    }
}

template <typename T> DEVICE void add_to_all(Items &sums, uint64_t before) {
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        sums.of[k] = add_sums(T::sum, before, sums.of[k]);
}

DEVICE uint64_t last_of_lane(const Items &sums, int lane) {
    return __shfl_sync(WHOLE_WARP, (Word64)sums.of[SCAN_ITEMS - 1], lane);
}

// At each level, the upper half of a run of lanes adds the last sum of the lower half. The tiles
// take each level together, so that no shuffle waits for the one before.
template <typename T, int TILES>
DEVICE void scan_tiles(const ScanArgs &args, Items (&tiles)[TILES]) {
#pragma unroll
    for (Items &items : tiles) {
        items.of[0] = widen<T>(args, items.of[0]);
#pragma unroll
        for (int k = 1; k < SCAN_ITEMS; k++)
            items.of[k] = add_sums(T::sum, items.of[k - 1], widen<T>(args, items.of[k]));
    }
    int lane = lane_number();
#pragma unroll 1
    for (int half = 1; half < args.team; half *= 2) {
#pragma unroll
        for (Items &items : tiles) {
            uint64_t lower = last_of_lane(items, (lane & -2 * half) + half - 1);
            add_to_all<T>(items, lane & half ? lower : empty_sum(T::sum));
        }
    }
}

// Returns the piece's total. Without WRITES, the compiler drops all sums that it does not need.
template <typename T, bool WRITES>
DEVICE uint64_t scan_piece(const ScanArgs &args, const Piece &piece, int64_t steps) {
    constexpr int TILES = T::fixed ? SCAN_TILES : 1;
    int tile = args.team * SCAN_ITEMS;
    int own = (lane_number() & (args.team - 1)) * SCAN_ITEMS;
    uint64_t running = empty_sum(T::sum);
    for (int64_t done = 0; done < steps; done += TILES * tile) {
        Items items[TILES];
        load_items<T>(args, piece, done + own, items);
        scan_tiles<T>(args, items);
#pragma unroll
        for (int t = 0; t < TILES; t++) {
            uint64_t total = last_of_lane(items[t], lane_number() | (args.team - 1));
            add_to_all<T>(items[t], running);
            running = add_sums(T::sum, running, total);
            if (WRITES)
                store_items<T>(args, piece, done + t * tile + own, items[t]);
        }
    }
    return running;
}

// A team of lanes takes a piece of a row. Teams that have run out of work keep the rest of their
// warp company.
template <typename T> DEVICE void scan_rows(const ScanArgs &args) {
    const ScanPieces &cut = args.cut;
    int team_bits = __ffs(args.team) - 1;
    int64_t units = cut.lines * cut.pieces;
    for (int64_t t = thread_number(); (t - lane_number()) >> team_bits < units;
         t += thread_count()) {
        int64_t unit = in_turn(args, least(t >> team_bits, units - 1), units);
        int64_t line = cut.pieces == 1 ? unit : unit / cut.pieces;
        int number = (int)(unit - line * cut.pieces);
        Piece piece = open_piece<T>(args, line, number);
        int64_t steps = piece.steps;
        piece.steps = t >> team_bits < units ? steps : 0;
        if (args.out) {
            scan_piece<T, true>(args, piece, steps);
            continue;
        }
        uint64_t total = scan_piece<T, false>(args, piece, steps);
        if (lane_number() == 0)
            sum_of_piece(cut, line, number) = total;
    }
}

// A thread takes a piece of a column, and its neighbours the columns beside it.
template <typename T> DEVICE void scan_columns(const ScanArgs &args) {
    constexpr int IN_FLIGHT = !T::fixed ? 1 : 8;
    const ScanPieces &cut = args.cut;
    const int64_t *stride = args.line.stride.of;
    for (int64_t unit = thread_number(); unit < cut.lines * cut.pieces; unit += thread_count()) {
        int number = (int)(unit / cut.lines);
        int64_t line = unit - number * cut.lines;
        number = (int)in_turn(args, number, cut.pieces);
        Piece piece = open_piece<T>(args, line, number);
        uint64_t running = empty_sum(T::sum);
        for (int64_t first = 0; first < piece.steps; first += IN_FLIGHT) {
            uint64_t terms[IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++)
                terms[k] =
                    load_term<T>(args, piece.in + least(first + k, piece.steps - 1) * stride[IN]);
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++) {
                if (first + k >= piece.steps)
                    break;
                running = add_sums(T::sum, running, widen<T>(args, terms[k]));
                if (args.out)
                    store_sum<T>(args, piece.out + (first + k) * stride[OUT],
                                 within_line<T>(piece, running));
            }
        }
        if (!args.out)
            sum_of_piece(cut, line, number) = running;
    }
}

// Replaces each total by the sum of those before it, and returns the sum of all.
DEVICE uint64_t totals_to_offsets(DType dtype, uint64_t *sums, int stride, int count) {
    constexpr int IN_FLIGHT = 32;
    uint64_t running = empty_sum(dtype);
    for (int first = 0; first < count; first += IN_FLIGHT) {
        uint64_t totals[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            totals[k] = sums[min(first + k, count - 1) * stride];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            if (first + k >= count)
                break;
            sums[(first + k) * stride] = running;
            running = add_sums(dtype, running, totals[k]);
        }
    }
    return running;
}

// Takes a thread for each group, in blocks of SCAN_GROUPS. A line's groups share a block.
template <DType SUM> DEVICE void scan_offsets(const ScanPieces &cut) {
    __shared__ uint64_t totals[SCAN_GROUPS];
    int64_t line = thread_number() / cut.groups;
    int group = (int)threadIdx.x % cut.groups;
    int first = (int)least(group * cut.group_pieces, cut.pieces);
    if (line < cut.lines)
        totals[threadIdx.x] =
            totals_to_offsets(SUM, cut.piece_sums + line * cut.group_pieces * cut.groups + group,
                              cut.groups, (int)least(cut.group_pieces, cut.pieces - first));
    __syncthreads();
    if (line >= cut.lines)
        return;
    uint64_t offset = empty_sum(SUM);
#pragma unroll 8
    for (int before = group; before > 0; before--)
        offset = add_sums(SUM, offset, totals[threadIdx.x - before]);
    cut.group_sums[thread_number()] = offset;
}

#define DEFINE(SUM, TERM, RESULT)                                                                  \
    KERNEL(scan_rows_##SUM##_##TERM##_0, ScanArgs, 512, scan_rows<Types<SUM, TERM, RESULT>>)       \
    KERNEL(scan_columns_##SUM##_##TERM##_0, ScanArgs, 512, scan_columns<Types<SUM, TERM, RESULT>>)
FOR_EACH_GPU_SCAN(DEFINE)
KERNEL(scan_offsets_0, ScanPieces, SCAN_GROUPS, scan_offsets<INT64>)
KERNEL(scan_offsets_1, ScanPieces, SCAN_GROUPS, scan_offsets<FLOAT64>)
