#include "cpu/slab.h"

#include "cpu/loops/stencil.h"
#include "cpu/stage.h"

int64_t row_stride(const Grid *grid, const Tile *tile, int array) {
    int64_t point = grid->axes[WIDTH].stride.of[array];
    int64_t channel = grid->axes[CHANNELS].stride.of[array];
    if (tile->spans[CHANNELS] == 1)
        return point;
    return point == tile->spans[CHANNELS] * channel ? channel : 0;
}

// Rows of points in one of the arrays, and the same rows packed in a buffer.
typedef struct {
    int array;
    Run strided, packed;
    int64_t packed_pitch, rows, points;
} Patch;

static void copy_lines(const Patch *patch, Run strided, int64_t pitch, Run packed,
                       int64_t packed_pitch, int64_t lines, int64_t count) {
    if (patch->array == IN)
        copy_tile(packed, packed_pitch, strided, pitch, lines, count);
    else
        copy_tile(strided, pitch, packed, packed_pitch, lines, count);
}

static void copy_patch(const Grid *grid, const Tile *tile, Patch patch) {
    int64_t channels = tile->spans[CHANNELS];
    int64_t pitch = grid->axes[HEIGHT].stride.of[patch.array];
    patch.strided.stride = row_stride(grid, tile, patch.array);
    if (patch.strided.stride || channels == 1) {
        copy_lines(&patch, patch.strided, pitch, patch.packed, patch.packed_pitch, patch.rows,
                   patch.points * channels);
        return;
    }
    patch.strided.stride = grid->axes[CHANNELS].stride.of[patch.array];
    for (int64_t row = 0; row < patch.rows; row++) {
        copy_lines(&patch, patch.strided, grid->axes[WIDTH].stride.of[patch.array], patch.packed,
                   channels * patch.packed.stride, patch.points, channels);
        patch.strided.data += pitch;
        patch.packed.data += patch.packed_pitch;
    }
}

// The places along one axis that a slab holds, of which [begin, end) are inside the array.
typedef struct {
    int64_t low, begin, end, high;
} Reach;

static Reach reach_along(const Grid *grid, const Tile *tile, int axis) {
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

static void fill_rows(double *to, int64_t pitch, int64_t rows, int64_t count, double value) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < count; i++)
            to[row * pitch + i] = value;
}

// `in` is the first channel of the tile, at point 0 of the first row.
static void load_rows(double *to, int64_t pitch, const StencilPlan *plan, const Tile *tile,
                      const char *in, int64_t rows) {
    const Grid *grid = &plan->grid;
    const Axis *width = &grid->axes[WIDTH];
    int64_t channels = tile->spans[CHANNELS];
    Reach x = reach_along(grid, tile, WIDTH);
    Patch patch = {IN,
                   run_at(in + x.begin * width->stride.of[IN], 0, plan->in_format),
                   packed_run(to + (x.begin - x.low) * channels, FLOAT64),
                   pitch * (int64_t)sizeof *to,
                   rows,
                   x.end - x.begin};
    copy_patch(grid, tile, patch);
    patch.points = 1;
    for (int64_t place = outside_from(x, x.low); place < x.high;
         place = outside_from(x, place + 1)) {
        int64_t position = boundary_position(grid->boundary, width->size, place);
        double *point = to + (place - x.low) * channels;
        if (position == NOWHERE) {
            fill_rows(point, pitch, rows, channels, grid->fill);
        } else if (holds(x, position)) {
            for (int64_t channel = 0; channel < channels; channel++)
                for (int64_t i = channel; i < rows * pitch; i += pitch)
                    point[i] = point[i + (position - place) * channels];
        } else {
            patch.strided.data = (char *)in + position * width->stride.of[IN];
            patch.packed.data = (char *)point;
            copy_patch(grid, tile, patch);
        }
    }
}

void load_slab(double *slab, int64_t pitch, const StencilPlan *plan, const Tile *tile,
               int64_t depth) {
    const Grid *grid = &plan->grid;
    const Axis *height = &grid->axes[HEIGHT];
    Reach y = reach_along(grid, tile, HEIGHT);
    int64_t count = (tile->spans[WIDTH] + grid->window[WIDTH] - 1) * tile->spans[CHANNELS];
    depth = boundary_position(grid->boundary, grid->axes[DEPTH].size, depth);
    if (depth == NOWHERE) {
        fill_rows(slab, pitch, y.high - y.low, count, grid->fill);
        return;
    }
    const char *in = plan->in + tile->at.of[IN] + depth * grid->axes[DEPTH].stride.of[IN] +
                     tile->first[CHANNELS] * grid->axes[CHANNELS].stride.of[IN];
    load_rows(slab + (y.begin - y.low) * pitch, pitch, plan, tile,
              in + y.begin * height->stride.of[IN], y.end - y.begin);
    for (int64_t place = outside_from(y, y.low); place < y.high;
         place = outside_from(y, place + 1)) {
        int64_t position = boundary_position(grid->boundary, height->size, place);
        double *row = slab + (place - y.low) * pitch;
        if (position == NOWHERE)
            fill_rows(row, pitch, 1, count, grid->fill);
        else if (holds(y, position))
            memcpy(row, row + (position - place) * pitch, (size_t)count * sizeof *row);
        else
            load_rows(row, pitch, plan, tile, in + position * height->stride.of[IN], 1);
    }
}

void store_slab(const double *slab, int64_t pitch, char *spare, const StencilPlan *plan,
                const Tile *tile, int64_t depth) {
    enum { SHORT_ROW = 32 };
    const Grid *grid = &plan->grid;
    const StencilLoops *loops = LOOPS(stencil_loops);
    DType dtype = plan->out_format.dtype;
    int64_t rows = tile->spans[HEIGHT];
    int64_t columns = tile_columns(tile);
    Run out = run_at(plan->out + slab_corner(grid, tile, depth).of[OUT],
                     row_stride(grid, tile, OUT), plan->out_format);
    if (is_packed(out, dtype) && (columns >= SHORT_ROW || rows == 1)) {
        for (int64_t row = 0; row < rows; row++)
            loops->round(out.data + row * grid->axes[HEIGHT].stride.of[OUT], dtype,
                         slab + row * pitch, columns);
        return;
    }
    loops->round(spare, dtype, slab, (rows - 1) * pitch + columns);
    copy_patch(grid, tile,
               (Patch){OUT, out, packed_run(spare, dtype), pitch * dtype_size(dtype), rows,
                       tile->spans[WIDTH]});
}
