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
        piece.offset = cut.piece_sums[line * cut.pieces + number];
    }
    return piece;
}

template <typename T> DEVICE uint64_t within_line(const Piece &piece, uint64_t running) {
    return add_sums(T::sum, piece.group_offset, add_sums(T::sum, piece.offset, running));
}

struct Items {
    uint64_t of[SCAN_ITEMS];
};

template <DType DTYPE> using ItemPacket = Packet<typename Bits<SIZE_OF<DTYPE>>::Type, SCAN_ITEMS>;

template <typename P> DEVICE bool is_packet(const char *address, int64_t stride, int64_t count) {
    return count >= SCAN_ITEMS && stride * SCAN_ITEMS == sizeof(P) && is_aligned(address, 16);
}

// The raw terms from step `first` on, with zeros past the end.
template <typename T>
DEVICE Items load_items(const ScanArgs &args, const Piece &piece, int64_t first) {
    using Terms = ItemPacket<T::term>;
    int64_t stride = args.line.stride.of[IN];
    const char *in = piece.in + first * stride;
    Items items;
    if (T::fixed && is_packet<Terms>(in, stride, piece.steps - first)) {
        Terms terms = load<Terms>(in);
#pragma unroll
        for (int k = 0; k < SCAN_ITEMS; k++)
            items.of[k] = terms.items[k];
        return items;
    }
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        items.of[k] = first + k < piece.steps ? load_term<T>(args, in + k * stride) : 0;
    return items;
}

template <typename T>
DEVICE void store_items(const ScanArgs &args, const Piece &piece, int64_t first, Items sums) {
    using Results = ItemPacket<T::result>;
    int64_t stride = args.line.stride.of[OUT];
    char *out = piece.out + first * stride;
    if (T::fixed && is_packet<Results>(out, stride, piece.steps - first)) {
        Results results;
#pragma unroll
        for (int k = 0; k < SCAN_ITEMS; k++)
            results.items[k] = sum_to_result(T::result, within_line<T>(piece, sums.of[k]));
        store(out, results);
        return;
    }
    // Shifting the sums along keeps them in registers without a copy of the conversion for each.
#pragma unroll 1
    for (int64_t step = first; step < least(first + SCAN_ITEMS, piece.steps); step++) {
        store_sum<T>(args, piece.out + step * stride, within_line<T>(piece, sums.of[0]));
#pragma unroll
        for (int k = 1; k < SCAN_ITEMS; k++)
            sums.of[k - 1] = sums.of[k];
    }
}

template <typename T> DEVICE void add_to_all(Items &sums, uint64_t before) {
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        sums.of[k] = add_sums(T::sum, before, sums.of[k]);
}

DEVICE uint64_t last_of_lane(const Items &sums, int lane) {
    return __shfl_sync(WHOLE_WARP, (unsigned long long)sums.of[SCAN_ITEMS - 1], lane);
}

// At each level, the upper half of a run of lanes adds the last sum of the lower half.
template <typename T> DEVICE Items scan_team(const ScanArgs &args, Items items) {
    uint64_t running = empty_sum(T::sum);
#pragma unroll
    for (int k = 0; k < SCAN_ITEMS; k++)
        items.of[k] = running = add_sums(T::sum, running, widen<T>(args, items.of[k]));
    int lane = lane_number();
    for (int half = 1; half < args.team; half *= 2) {
        uint64_t lower = last_of_lane(items, (lane & -2 * half) + half - 1);
        if (lane & half)
            add_to_all<T>(items, lower);
    }
    return items;
}

// A team of lanes takes a piece of a row, with its next terms already on their way. Teams that
// have run out of work keep the rest of their warp company.
template <typename T> DEVICE void scan_rows(const ScanArgs &args) {
    const ScanPieces &cut = args.cut;
    int lane = lane_number();
    int member = lane % args.team;
    int tile = args.team * SCAN_ITEMS;
    int64_t units = cut.lines * cut.pieces;
    int64_t teams = thread_count() / args.team;
    for (int64_t unit = thread_number() / args.team; unit - lane / args.team < units;
         unit += teams) {
        int64_t line = least(unit, units - 1) / cut.pieces;
        Piece piece = open_piece<T>(args, line, (int)(least(unit, units - 1) - line * cut.pieces));
        int64_t steps = piece.steps;
        piece.steps = unit < units ? steps : 0;
        uint64_t running = empty_sum(T::sum);
        Items next = load_items<T>(args, piece, member * SCAN_ITEMS);
        for (int64_t done = 0; done < steps; done += tile) {
            int64_t first = done + member * SCAN_ITEMS;
            Items sums = next;
            next = load_items<T>(args, piece, first + tile);
            sums = scan_team<T>(args, sums);
            add_to_all<T>(sums, running);
            running = last_of_lane(sums, lane | (args.team - 1));
            if (args.out)
                store_items<T>(args, piece, first, sums);
        }
        if (!args.out && member == 0)
            cut.piece_sums[unit] = running;
    }
}

// A thread takes a piece of a column, and its neighbours the columns beside it.
template <typename T> DEVICE void scan_columns(const ScanArgs &args) {
    constexpr int IN_FLIGHT = T::fixed ? 8 : 1;
    const ScanPieces &cut = args.cut;
    const int64_t *stride = args.line.stride.of;
    for (int64_t unit = thread_number(); unit < cut.lines * cut.pieces; unit += thread_count()) {
        int number = (int)(unit / cut.lines);
        int64_t line = unit - number * cut.lines;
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
            cut.piece_sums[line * cut.pieces + number] = running;
    }
}

// Replaces each total by the sum of those before it, and returns the sum of all.
DEVICE uint64_t totals_to_offsets(DType dtype, uint64_t *sums, int count) {
    constexpr int IN_FLIGHT = 8;
    uint64_t running = empty_sum(dtype);
    for (int first = 0; first < count; first += IN_FLIGHT) {
        uint64_t totals[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            totals[k] = first + k < count ? sums[first + k] : empty_sum(dtype);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) {
            if (first + k < count)
                sums[first + k] = running;
            running = add_sums(dtype, running, totals[k]);
        }
    }
    return running;
}

// Takes a thread for each group, in blocks of SCAN_GROUPS. A line's groups share a block.
DEVICE void scan_offsets(const ScanPieces &cut) {
    __shared__ uint64_t totals[SCAN_GROUPS];
    int64_t line = thread_number() / cut.groups;
    int group = (int)threadIdx.x % cut.groups;
    int first = (int)least(group * cut.group_pieces, cut.pieces);
    if (line < cut.lines)
        totals[threadIdx.x] =
            totals_to_offsets(cut.dtype, cut.piece_sums + line * cut.pieces + first,
                              (int)least(cut.group_pieces, cut.pieces - first));
    __syncthreads();
    if (line >= cut.lines)
        return;
    uint64_t offset = empty_sum(cut.dtype);
    for (int before = group; before > 0; before--)
        offset = add_sums(cut.dtype, offset, totals[threadIdx.x - before]);
    cut.group_sums[thread_number()] = offset;
}

#define SCAN_KERNELS(variant, ...)                                                                 \
    KERNEL(scan_rows_##variant, ScanArgs, 512, scan_rows<Types<__VA_ARGS__>>)                      \
    KERNEL(scan_columns_##variant, ScanArgs, 512, scan_columns<Types<__VA_ARGS__>>)

SCAN_KERNELS(0, FLOAT64, FLOAT32, FLOAT32)
SCAN_KERNELS(1, FLOAT64, FLOAT64, FLOAT64)
SCAN_KERNELS(2, INT64, INT32, INT64)
SCAN_KERNELS(3, INT64, INT64, INT64)
SCAN_KERNELS(4, FLOAT64, OPAQUE, OPAQUE)
SCAN_KERNELS(5, INT64, OPAQUE, OPAQUE)
KERNEL(scan_offsets_0, ScanPieces, SCAN_GROUPS, scan_offsets)
