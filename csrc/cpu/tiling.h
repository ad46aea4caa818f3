// Cuts three axes of a loop into tiles that fit a staging buffer.
#pragma once

#include "plan/normalise.h"

enum { TILE_RANK = 3, SLABS = 0, LINES = 1, ITEMS = 2 };
// Elements along each side of a tile that is read along one axis and written along another.
enum { CROSSING = 32 };

typedef struct {
    Offsets at;
    Axis axes[TILE_RANK];
} Tile;

typedef struct {
    Axis axes[TILE_RANK];
    int64_t spans[TILE_RANK], tiles[TILE_RANK];
    int64_t count;
    Loop outer;
} Tiling;

// For tiles of about one size, in whole vectors where there is room for several.
int64_t even_span(int64_t size, int64_t most);
// Gives `axes` spans whose product is at most `room`. Inner axes take all they can, but leave each
// outer axis the span that `wanted` names.
void tiling_cut(Tiling *tiling, int64_t room, const int64_t wanted[TILE_RANK]);
Tile tile_at(const Tiling *tiling, int64_t number);

// Copies one of a tile's arrays, which starts at `data`, to a buffer in C order, and gives the
// tile the buffer's strides. With `shrink`, axes of stride 0 keep that stride.
void tile_stage(Tile *tile, int array, const char *data, Format format, char *buffer, DType dtype,
                bool shrink);
// Gives one of a tile's arrays the strides of a buffer in C order.
void tile_pack(Tile *tile, int array, int64_t item_size, bool shrink);
// Copies such a buffer to the tile's output, which starts at `data`.
void tile_unstage(const Tile *tile, char *data, Format format, const char *buffer, DType dtype);
