#include "cpu/slab.h"

#include "cpu/stage.h"

// Rows of points in one of the arrays, and the same rows packed in a buffer.
typedef struct {
    int array;
    Run strided, packed;
    int64_t packed_pitch, rows, points;
} Patch;

static void copy_lines(const Patch *patch, int64_t pitch, int64_t packed_pitch, int64_t lines,
                       int64_t count) {
    Run strided = patch->strided;
    Run packed = patch->packed;
    if (patch->array == OUT)
        copy_tile(strided, pitch, packed, packed_pitch, lines, count);
    else if (!is_packed(strided, strided.format.dtype) ||
             !LOOPS(stencil_loops)
                  ->load((Layers){packed.data, packed_pitch}, packed.format.dtype,
                         (Layers){strided.data, pitch}, strided.format.dtype, lines, count))
        copy_tile(packed, packed_pitch, strided, pitch, lines, count);
}

static void copy_patch(const Grid *grid, const Region *tile, Patch patch) {
    int64_t channels = tile->spans[CHANNELS];
    int64_t pitch = grid->axes[HEIGHT].stride.of[patch.array];
    patch.strided.stride = row_stride(grid, tile, patch.array);
    if (patch.strided.stride || channels == 1) {
        copy_lines(&patch, pitch, patch.packed_pitch, patch.rows, patch.points * channels);
        return;
    }
    patch.strided.stride = grid->axes[CHANNELS].stride.of[patch.array];
    for (int64_t row = 0; row < patch.rows; row++) {
        copy_lines(&patch, grid->axes[WIDTH].stride.of[patch.array], channels * patch.packed.stride,
                   patch.points, channels);
        patch.strided.data += pitch;
        patch.packed.data += patch.packed_pitch;
    }
}

// The places along one axis that a slab holds, of which [begin, end) are inside the array.
typedef struct {
    int64_t low, begin, end, high;
} Reach;

static Reach reach_along(const Grid *grid, const Region *tile, int axis) {
    int64_t low = tile->first[axis] - grid->window[axis] / 2;
    int64_t high = low + tile->spans[axis] + grid->window[axis] - 1;
    return (Reach){low, greatest(low, 0), least(high, grid->axes[axis].size), high};
}

// The next place beyond the array, skipping those inside.
static int64_t outside_from(Reach reach, int64_t place) {
    return place == reach.begin ? reach.end : place;
}

static bool holds(Reach reach, int64_t position) {
    return position >= reach.begin && position < reach.end;
}

// Sets `count` values of each row to those `shift` bytes away, or if that is 0 to the fill value.
INLINE void extend_values(int size, char *to, const RingLayout *layout, int64_t rows, int64_t count,
                          int64_t shift) {
    double fill = layout->grid.fill;
    uint64_t bits = size == 4 ? float_bits((float)fill) : double_bits(fill);
    int64_t pitch = layout->loaded_pitch;
    for (int64_t row = 0; row < rows; row++, to += pitch)
        if (count == 1)
            store_bits(size, to, 0, shift ? load_bits(size, to + shift, 0) : bits);
        else
            for (int64_t i = 0; i < count; i++)
                store_bits(size, to, i, shift ? load_bits(size, to + shift, i) : bits);
}

INLINE void extend(char *to, const RingLayout *layout, int64_t rows, int64_t count, int64_t shift) {
    if (layout->value_dtype == FLOAT32)
        extend_values(4, to, layout, rows, count, shift);
    else
        extend_values(8, to, layout, rows, count, shift);
}

// `in` is the first channel of the tile, at point 0 of the first row.
static void load_rows(char *to, const RingLayout *layout, const Region *tile, const char *in,
                      int64_t rows) {
    const Grid *grid = &layout->grid;
    const Axis *width = &grid->axes[WIDTH];
    int64_t channels = tile->spans[CHANNELS];
    int64_t point_size = channels * dtype_size(layout->value_dtype);
    Reach x = reach_along(grid, tile, WIDTH);
    Patch patch = {IN,
                   run_at(in + x.begin * width->stride.of[IN], 0, layout->plan->in_format),
                   packed_run(to + (x.begin - x.low) * point_size, layout->value_dtype),
                   layout->loaded_pitch,
                   rows,
                   x.end - x.begin};
    copy_patch(grid, tile, patch);
    patch.points = 1;
    for (int64_t place = outside_from(x, x.low); place < x.high;
         place = outside_from(x, place + 1)) {
        int64_t position = boundary_position(grid->boundary, width->size, place);
        char *point = to + (place - x.low) * point_size;
        if (position == NOWHERE || holds(x, position)) {
            extend(point, layout, rows, channels,
                   position == NOWHERE ? 0 : (position - place) * point_size);
        } else {
            patch.strided.data = (char *)in + position * width->stride.of[IN];
            patch.packed.data = point;
            copy_patch(grid, tile, patch);
        }
    }
}

void load_slab(char *slab, const RingLayout *layout, const Region *tile, int64_t depth) {
    const Grid *grid = &layout->grid;
    const Axis *height = &grid->axes[HEIGHT];
    int64_t pitch = layout->loaded_pitch;
    Reach y = reach_along(grid, tile, HEIGHT);
    int64_t count = (tile->spans[WIDTH] + grid->window[WIDTH] - 1) * tile->spans[CHANNELS];
    depth = boundary_position(grid->boundary, grid->axes[DEPTH].size, depth);
    if (depth == NOWHERE) {
        extend(slab, layout, y.high - y.low, count, 0);
        return;
    }
    const char *in = layout->plan->in + tile->at.of[IN] + depth * grid->axes[DEPTH].stride.of[IN] +
                     tile->first[CHANNELS] * grid->axes[CHANNELS].stride.of[IN];
    load_rows(slab + (y.begin - y.low) * pitch, layout, tile, in + y.begin * height->stride.of[IN],
              y.end - y.begin);
    for (int64_t place = outside_from(y, y.low); place < y.high;
         place = outside_from(y, place + 1)) {
        int64_t position = boundary_position(grid->boundary, height->size, place);
        char *row = slab + (place - y.low) * pitch;
        if (position == NOWHERE || holds(y, position))
            extend(row, layout, 1, count, position == NOWHERE ? 0 : (position - place) * pitch);
        else
            load_rows(row, layout, tile, in + position * height->stride.of[IN], 1);
    }
}

void store_slab(const char *slab, char *spare, const RingLayout *layout, const Region *tile,
                int64_t depth) {
    const Grid *grid = &layout->grid;
    const StencilLoops *loops = LOOPS(stencil_loops);
    const double *values = (const double *)slab;
    int64_t pitch = layout->pitch / (int64_t)sizeof *values;
    int64_t rows = tile->spans[HEIGHT];
    int64_t columns = tile_columns(tile);
    Run out = run_at(layout->plan->out + slab_corner(grid, tile, depth).of[OUT],
                     row_stride(grid, tile, OUT), layout->plan->out_format);
    DType dtype = out.format.dtype;
    if (is_packed(out, dtype) && (columns >= SHORT_ROW || rows == 1)) {
        for (int64_t row = 0; row < rows; row++)
            loops->round(out.data + row * grid->axes[HEIGHT].stride.of[OUT], dtype,
                         values + row * pitch, columns);
        return;
    }
    loops->round(spare, dtype, values, (rows - 1) * pitch + columns);
    copy_patch(grid, tile,
               (Patch){OUT, out, packed_run(spare, dtype), pitch * dtype_size(dtype), rows,
                       tile->spans[WIDTH]});
}
