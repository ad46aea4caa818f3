#include "cpu/loops/gather.h"

#include "cpu/loops/vector.h"

// In elements and in bytes: far enough ahead to cover a trip to memory.
enum { ELEMENTS_AHEAD = 64, BYTES_AHEAD = 4096 };

typedef struct {
    char *out;
    const char *in, *indices;
    int64_t count;
    uint64_t limit; // indices, read as unsigned, must be below it
} Elements;

INLINE int64_t gather_scalar(int64_t width, int64_t index_size, bool ahead, Elements e,
                             int64_t begin, int64_t end) {
#pragma GCC unroll 8
    for (int64_t i = begin; i < end; i++) {
        if (ahead)
            prefetch_far(e.in, (int64_t)(load_bits(index_size, e.indices, i + ELEMENTS_AHEAD) *
                                         (uint64_t)width));
        uint64_t index = load_once(index_size, e.indices, i);
        if (__builtin_expect(index >= e.limit, 0))
            return i;
        memcpy(e.out + i * width, e.in + (int64_t)index * width, (size_t)width);
    }
    return end;
}

#ifdef __AVX2__
#ifdef __AVX512F__
typedef __m512i Vector;
#else
typedef __m256i Vector;
#endif
enum { LANES = sizeof(Vector) / 8 };

// Gathers LANES elements of 4 or 8 bytes, unless an index is out of range.
INLINE bool gather_lanes(int64_t width, int64_t index_size, Elements e, int64_t i) {
    const void *indices = e.indices + i * index_size;
    void *out = e.out + i * width;
#ifdef __AVX512F__
    Vector index = index_size == 4 ? _mm512_cvtepu32_epi64(_mm256_loadu_si256(indices))
                                   : _mm512_loadu_si512(indices);
    __asm__("" : "+v"(index)); // never loaded again
    if (_mm512_cmpge_epu64_mask(index, _mm512_set1_epi64((int64_t)e.limit)))
        return false;
    if (width == 4)
        _mm256_storeu_si256(out, _mm512_i64gather_epi32(index, e.in, 4));
    else
        _mm512_storeu_si512(out, _mm512_i64gather_epi64(index, e.in, 8));
#else
    Vector index = index_size == 4 ? _mm256_cvtepu32_epi64(_mm_loadu_si128(indices))
                                   : _mm256_loadu_si256(indices);
    __asm__("" : "+x"(index)); // never loaded again
    Vector room = _mm256_sub_epi64(_mm256_set1_epi64x((int64_t)e.limit - 1), index);
    if (_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_or_si256(index, room))))
        return false;
    if (width == 4)
        _mm_storeu_si128(out, _mm256_i64gather_epi32((const int *)e.in, index, 4));
    else
        _mm256_storeu_si256(out, _mm256_i64gather_epi64((const long long *)e.in, index, 8));
#endif
    return true;
}
#endif

INLINE int64_t gather_range(int64_t width, int64_t index_size, bool ahead, bool hardware,
                            Elements e, int64_t begin, int64_t end) {
#ifdef __AVX2__
    if (hardware && (width == 4 || width == 8))
        for (; begin + LANES <= end; begin += LANES) {
            for (int64_t k = 0; ahead && k < LANES; k++)
                prefetch_far(
                    e.in, (int64_t)(load_bits(index_size, e.indices, begin + k + ELEMENTS_AHEAD) *
                                    (uint64_t)width));
            if (!gather_lanes(width, index_size, e, begin))
                return begin;
        }
#endif
    return gather_scalar(width, index_size, ahead, e, begin, end);
}

INLINE int64_t gather_sized(int64_t width, int64_t index_size, Elements e, GatherTuning tuning) {
    int64_t done = 0;
    if (tuning.prefetch && e.count > ELEMENTS_AHEAD) {
        int64_t end = e.count - ELEMENTS_AHEAD;
        done = gather_range(width, index_size, true, tuning.hardware, e, 0, end);
        if (done < end)
            return done;
    }
    return gather_range(width, index_size, false, tuning.hardware, e, done, e.count);
}

INLINE int64_t gather_width(int64_t width, int64_t index_size, Elements e, GatherTuning tuning) {
    return index_size == 4 ? gather_sized(width, 4, e, tuning) : gather_sized(width, 8, e, tuning);
}

static int64_t elements(char *out, const char *in, const char *indices, int64_t count,
                        int64_t width, IndexRule rule, GatherTuning tuning) {
    // A negative int32, read as unsigned, is at least 2^31.
    int64_t limit = rule.dtype == INT32 ? least(rule.size, INT64_C(1) << 31) : rule.size;
    Elements e = {out, in, indices, count, (uint64_t)limit};
    int64_t index_size = dtype_size(rule.dtype);
    return width == 16 ? gather_width(16, index_size, e, tuning)
                       : WITH_SIZE(width, gather_width, index_size, e, tuning);
}

static void scale(int64_t *positions, int64_t count, int64_t factor, int64_t step) {
    for (int64_t i = 0; i < count; i++)
        positions[i] = positions[i] * factor + i * step;
}

typedef struct {
    char *out;
    int64_t out_stride;
    const char *in;
    const int64_t *offsets;
    int64_t count, ahead;
} Items;

INLINE void prefetch_item(int64_t width, Items job, int64_t i) {
    if (width <= 8)
        prefetch_far(job.in, job.offsets[i]);
    else // the hardware follows a long row by itself
        prefetch_bytes(job.in, job.offsets[i], least(width, 1024));
}

INLINE void copy_items(int64_t word, int64_t width, bool stream, Items job) {
    for (int64_t i = 0; i < least(job.ahead, job.count); i++)
        prefetch_item(width, job, i);
    int64_t last_prefetch = job.ahead ? job.count - job.ahead : 0;
    for (int64_t i = 0; i < job.count; i++) {
        if (i < last_prefetch)
            prefetch_item(width, job, i + job.ahead);
        char *to = job.out + i * job.out_stride;
        const char *from = job.in + job.offsets[i];
        if (stream)
            for (int64_t at = 0; at < width; at += CACHE_LINE)
                stream_line(to + at, from + at);
        else
            copy_item(word, width, to, from);
    }
}

static void items(char *out, int64_t out_stride, const char *in, const int64_t *offsets,
                  int64_t count, int64_t width, GatherTuning tuning) {
    int64_t ahead = tuning.prefetch ? clamp(BYTES_AHEAD / width, 2, ELEMENTS_AHEAD / 2) : 0;
    Items job = {out, out_stride, in, offsets, count, ahead};
    if (tuning.stream && ((intptr_t)out | out_stride | width) % CACHE_LINE == 0) {
        copy_items(CACHE_LINE, width, true, job);
        finish_streaming();
    } else {
        WITH_WORD(width, copy_items, false, job);
    }
}

const GatherLoops THIS_ISA(gather_loops) = {elements, scale, items};
