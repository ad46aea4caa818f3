#include "cpu/stage.h"

#include <stdalign.h>

#include "cpu/loops/convert.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/vector.h"

typedef struct {
    alignas(CACHE_LINE) char bytes[STAGE * sizeof(uint64_t)];
} Buffer;

INLINE void cast_run(Run to, Run from, int64_t count) {
    Buffer packed;
    Buffer wide;
    const char *source = from.data;
    if (!is_packed(from, from.format.dtype)) {
        move_run(packed.bytes, from.format.size, from, count, from.format.swapped);
        source = packed.bytes;
    }
    const ConvertLoops *loops = LOOPS(convert_loops);
    DType dtype = to.format.dtype;
    // A wider float holds small integers exactly, and narrows to the others in vectors.
    DType via = !is_float(dtype) || from.format.size == 8 ? widest(from.format.dtype)
                : dtype_size(dtype) == 2 && widens_to(FLOAT32, from.format.dtype) ? FLOAT32
                                                                                  : FLOAT64;
    bool direct = is_packed(to, dtype);
    char *target = direct ? to.data : source == packed.bytes ? wide.bytes : packed.bytes;
    if (widens_to(dtype, from.format.dtype)) {
        loops->widen(target, dtype, source, from.format.dtype, count);
    } else if (via == from.format.dtype || working_dtype(dtype) == from.format.dtype) {
        loops->narrow(target, dtype, source, from.format.dtype, count);
    } else {
        target = direct ? to.data : packed.bytes;
        loops->widen(wide.bytes, via, source, from.format.dtype, count);
        loops->narrow(target, dtype, wide.bytes, via, count);
    }
    if (!direct)
        move_run(to.data, to.stride, packed_run(target, dtype), count, to.format.swapped);
}

void convert_run(const Run *target, const Run *source, int64_t count) {
    Run to = *target;
    Run from = *source;
    for (; count > 0; count -= STAGE) {
        // The hardware loses track of a stream that is read in bursts.
        if (count >= STAGE && from.stride == from.format.size)
            prefetch_stream(from.data, STREAM_AHEAD, STAGE * from.stride);
        cast_run(to, from, least(count, STAGE));
        to.data += STAGE * to.stride;
        from.data += STAGE * from.stride;
    }
}

static Run line_of(Run run, int64_t pitch, int64_t line) {
    return run_at(run.data + line * pitch, run.stride, run.format);
}

// Transposes in the input's format first, since converting wants contiguous runs.
static void transpose_and_convert(Run to, int64_t to_pitch, Run from, int64_t lines,
                                  int64_t count) {
    alignas(CACHE_LINE) char tile[16 * KIB];
    int64_t size = from.format.size;
    int64_t band = least(lines, 16);
    int64_t span = (int64_t)sizeof tile / size / band / 16 * 16;
    for (int64_t first = 0; first < count; first += span) {
        int64_t width = least(span, count - first);
        for (int64_t line = 0; line < lines; line += band) {
            int64_t height = least(band, lines - line);
            LOOPS(move_loops)
                ->transpose(tile, width * size, from.data + first * from.stride + line * size,
                            from.stride, height, width, size);
            for (int64_t k = 0; k < height; k++)
                copy_run(line_of(line_of(to, to_pitch, line + k), to.stride, first),
                         run_at(tile + k * width * size, size, from.format), width);
        }
    }
}

// Input with gaps is first packed into a buffer, so that it too is transposed in vectors.
static void pack_and_transpose(Run to, int64_t to_pitch, Run from, int64_t from_pitch,
                               int64_t lines, int64_t count) {
    enum { BAND_BYTES = 512, SPAN = 64 };
    alignas(CACHE_LINE) char buffer[SPAN][BAND_BYTES + CACHE_LINE];
    const MoveLoops *loops = LOOPS(move_loops);
    int64_t size = to.format.size;
    for (int64_t first = 0; first < count; first += SPAN)
        for (int64_t line = 0; line < lines; line += BAND_BYTES / size) {
            int64_t height = least(BAND_BYTES / size, lines - line);
            int64_t length = least(SPAN, count - first);
            for (int64_t i = 0; i < length; i++)
                loops->copy(buffer[i], size,
                            from.data + (first + i) * from.stride + line * from_pitch, from_pitch,
                            height, size);
            loops->transpose(to.data + line * to_pitch + first * size, to_pitch, buffer[0],
                             sizeof buffer[0], height, length, size);
        }
}

// Short lines are moved as they are, and converted many at a time.
static void convert_short_lines(Run to, int64_t to_pitch, Run from, int64_t from_pitch,
                                int64_t lines, int64_t count) {
    alignas(CACHE_LINE) char buffers[2][16 * KIB];
    Run source = run_at(buffers[0], from.format.size, from.format);
    Run target = run_at(buffers[1], to.format.size, to.format);
    int64_t band = (int64_t)sizeof buffers[0] / (count * greatest(source.stride, target.stride));
    bool gathers = from_pitch != count * from.stride;
    bool scatters = to_pitch != count * to.stride;
    for (int64_t line = 0; line < lines; line += band) {
        int64_t height = least(band, lines - line);
        Run in = line_of(from, from_pitch, line);
        Run out = line_of(to, to_pitch, line);
        if (gathers)
            copy_tile(source, count * source.stride, in, from_pitch, height, count);
        copy_run(scatters ? target : out, gathers ? source : in, height * count);
        if (scatters)
            copy_tile(out, to_pitch, target, count * target.stride, height, count);
    }
}

void copy_tile(Run to, int64_t to_pitch, Run from, int64_t from_pitch, int64_t lines,
               int64_t count) {
    enum { SHORT_LINE = 96 };
    const MoveLoops *loops = LOOPS(move_loops);
    int64_t size = from.format.size;
    bool same = same_format(to.format, from.format);
    bool crossed = from_pitch == size && from.stride != size && count > 1;
    if (lines == 1 || count == 0 ||
        (to_pitch == count * to.stride && from_pitch == count * from.stride))
        copy_run(to, from, lines * count);
    else if (crossed && same && to.stride == size)
        loops->transpose(to.data, to_pitch, from.data, from.stride, lines, count, size);
    else if (same && to_pitch == size && from.stride == size && count > 1)
        loops->transpose(to.data, to.stride, from.data, from_pitch, count, lines, size);
    else if (same && to.stride == size && size <= 8 && is_power_of_two(size) && lines >= 32 &&
             count >= 4 && from_pitch && magnitude(from_pitch) < magnitude(from.stride))
        pack_and_transpose(to, to_pitch, from, from_pitch, lines, count);
    else if (same && to.stride == size && from.stride == size)
        loops->copy(to.data, to_pitch, from.data, from_pitch, lines, count * size);
    else if (!same && count > 1 && count < SHORT_LINE)
        convert_short_lines(to, to_pitch, from, from_pitch, lines, count);
    else if (crossed && !same)
        transpose_and_convert(to, to_pitch, from, lines, count);
    else if (count < 16 && lines > count)
        for (int64_t i = 0; i < count; i++)
            copy_run(run_at(to.data + i * to.stride, to_pitch, to.format),
                     run_at(from.data + i * from.stride, from_pitch, from.format), lines);
    else
        for (int64_t line = 0; line < lines; line++)
            copy_run(line_of(to, to_pitch, line), line_of(from, from_pitch, line), count);
}

static void note_bad_index(BadIndex *bad, const char *address, int64_t index) {
    while (atomic_exchange(&bad->locked, true)) {
    }
    if (!bad->address || address < bad->address) {
        bad->address = address;
        bad->index = index;
    }
    bad->locked = false;
}

bool read_positions(int64_t *positions, Run indices, int64_t count, IndexRule rule, BadIndex *bad) {
    const PositionLoops *loops = LOOPS(position_loops);
    DType wide = rule.dtype == UINT64 ? UINT64 : INT64;
    if (!is_packed(indices, indices.format.dtype))
        copy_run(packed_run(positions, wide), indices, count);
    else if (loops->fetch(positions, indices.data, indices.format.dtype, count, rule.size))
        return true;
    int64_t good = loops->resolve(positions, count, rule);
    if (good < count)
        note_bad_index(bad, indices.data + good * indices.stride, positions[good]);
    return good == count;
}

bool stays_close(Run indices, int64_t count, int64_t pitch) {
    enum { SAMPLES = 8 };
    if (count < 4 * KIB || indices.format.swapped || !indices.stride)
        return false;
    for (int64_t k = 0; k < SAMPLES; k++) {
        const char *at =
            indices.data + (2 * k + 1) * count / (INT64_C(2) * SAMPLES) * indices.stride;
        uint64_t gap = (uint64_t)(load_index(indices.format.dtype, at + indices.stride, 0) -
                                  load_index(indices.format.dtype, at, 0));
        if (gap > (uint64_t)(CACHE_LINE / greatest(pitch, 1)))
            return false;
    }
    return true;
}
