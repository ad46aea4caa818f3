#include "cpu/tiling.h"

#include <stdalign.h>

#include "cpu/drivers.h"

int64_t even_span(int64_t size, int64_t most) {
    if (size <= most)
        return size;
    int64_t unit = most >= 512 ? 64 : most >= 16 ? 16 : 1;
    return round_up(ceil_div(size, ceil_div(size, most / unit * unit)), unit);
}

void tiling_cut(Tiling *tiling, int64_t room, const int64_t wanted[TILE_RANK]) {
    const Axis *axes = tiling->axes;
    bool whole = axes[SLABS].size * axes[LINES].size * axes[ITEMS].size <= room;
    tiling->count = tiling->outer.count;
    for (int d = TILE_RANK - 1; d >= 0; d--) {
        tiling->spans[d] = axes[d].size;
        tiling->tiles[d] = 1;
        if (whole)
            continue;
        int64_t reserved = 1;
        for (int outer = 0; outer < d; outer++)
            reserved *= clamp(wanted[outer], 1, axes[outer].size);
        int64_t most = clamp(room / reserved, 1, axes[d].size);
        tiling->spans[d] = even_span(axes[d].size, most);
        tiling->tiles[d] = ceil_div(axes[d].size, tiling->spans[d]);
        tiling->count *= tiling->tiles[d];
        room /= most;
    }
}

Tile tile_at(const Tiling *tiling, int64_t number) {
    Tile tile;
    tile.at = (Offsets){{0}};
    for (int d = TILE_RANK - 1; d >= 0; d--) {
        tile.axes[d] = tiling->axes[d];
        if (tiling->tiles[d] == 1)
            continue;
        int64_t first = number % tiling->tiles[d] * tiling->spans[d];
        number /= tiling->tiles[d];
        tile.axes[d].size = least(tiling->spans[d], tile.axes[d].size - first);
        tile.at = advance(tile.at, tile.axes[d].stride, first);
    }
    tile.at = advance(tile.at, locate(&tiling->outer, number), 1);
    return tile;
}

void tile_pack(Tile *tile, int array, int64_t item_size, bool shrink) {
    for (int d = TILE_RANK - 1; d >= 0; d--) {
        int64_t *stride = &tile->axes[d].stride.of[array];
        if (shrink && *stride == 0)
            continue;
        *stride = item_size;
        item_size *= tile->axes[d].size;
    }
}

static void view_of(View *view, const Tile *tile, int array, const char *data, Format format) {
    view->data = (char *)data;
    view->format = format;
    view->shape.ndim = TILE_RANK;
    for (int d = 0; d < TILE_RANK; d++) {
        view->shape.dims[d] = tile->axes[d].size;
        view->strides[d] = tile->axes[d].stride.of[array];
    }
}

static void copy_views(const View *to, const View *from) {
    CopyPlan plan;
    plan_copy(&plan, to, from);
    cpu_copy_inline(&plan);
}

// Converting wants long runs, so a tile of short ones is moved as it is and converted as one.
// `scattered` is whichever of the two views is not a buffer.
static void convert_views(const View *to, const View *from, const View *scattered) {
    const int64_t shortest_run = 256;
    alignas(CACHE_LINE) char bytes[32 * KIB];
    CopyPlan plan;
    plan_copy(&plan, to, from);
    if (same_format(to->format, from->format) || plan.loop.rank == 1 ||
        innermost(&plan.loop)->size >= shortest_run ||
        plan.loop.count * scattered->format.size > (int64_t)sizeof bytes) {
        cpu_copy_inline(&plan);
        return;
    }
    View between;
    view_contiguous(&between, bytes, scattered->format, &scattered->shape);
    copy_views(&between, from);
    copy_views(to, &between);
}

void tile_stage(Tile *tile, int array, const char *data, Format format, char *buffer, DType dtype,
                bool shrink) {
    View from;
    View to;
    view_of(&from, tile, array, data, format);
    if (shrink)
        view_shrink_stretched(&from);
    view_contiguous(&to, buffer, native(dtype), &from.shape);
    convert_views(&to, &from, &from);
    tile_pack(tile, array, dtype_size(dtype), shrink);
}

void tile_unstage(const Tile *tile, char *data, Format format, const char *buffer, DType dtype) {
    View from;
    View to;
    view_of(&to, tile, OUT, data, format);
    view_contiguous(&from, (char *)buffer, native(dtype), &to.shape);
    convert_views(&to, &from, &to);
}
