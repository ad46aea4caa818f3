#include "cpu/flat.h"

#include "cpu/loops/gather.h"

Tile flat_tile(Flat flat, int64_t first, int64_t count) {
    const Axis *inner = innermost(flat.loop);
    Run run = run_at(flat.data + locate(flat.loop, first).of[flat.array],
                     inner->stride.of[flat.array], flat.format);
    if (flat.loop->rank == 1)
        return (Tile){run, 0, 1, count};
    int64_t within = first % inner->size;
    if (within || count < inner->size)
        return (Tile){run, 0, 1, least(count, inner->size - within)};
    const Axis *outer = inner - 1;
    int64_t lines = least(count / inner->size, outer->size - first / inner->size % outer->size);
    return (Tile){run, outer->stride.of[flat.array], lines, inner->size};
}

const char *flat_read(void *buffer, DType dtype, Flat flat, int64_t first, int64_t count) {
    int64_t size = dtype_size(dtype);
    for (int64_t done = 0; done < count;) {
        Tile tile = flat_tile(flat, first + done, count - done);
        if (tile.count == count)
            return stage_run(buffer, dtype, tile.run, count);
        copy_tile(packed_run((char *)buffer + done * size, dtype), tile.count * size, tile.run,
                  tile.pitch, tile.lines, tile.count);
        done += tile.lines * tile.count;
    }
    return buffer;
}

void flat_write(Flat flat, int64_t first, int64_t count, const void *from, DType dtype) {
    int64_t size = dtype_size(dtype);
    for (int64_t done = 0; done < count;) {
        Tile tile = flat_tile(flat, first + done, count - done);
        copy_tile(tile.run, tile.pitch, packed_run((const char *)from + done * size, dtype),
                  tile.count * size, tile.lines, tile.count);
        done += tile.lines * tile.count;
    }
}

void flat_offsets(int64_t *offsets, const Loop *loop, int array, int64_t first, int64_t count) {
    const Axis *inner = innermost(loop);
    int64_t stride = inner->stride.of[array];
    for (int64_t done = 0; done < count;) {
        int64_t step = first + done;
        int64_t at = locate(loop, step).of[array];
        int64_t end =
            loop->rank == 1 ? count : least(count, done + inner->size - step % inner->size);
        for (; done < end; done++, at += stride)
            offsets[done] = at;
    }
}

bool flat_positions(int64_t *positions, Flat indices, int64_t first, int64_t count, IndexRule rule,
                    BadIndex *bad) {
    for (int64_t done = 0; done < count;) {
        Tile tile = flat_tile(indices, first + done, count - done);
        if (tile.lines > 1 && tile.count < 32) {
            // Short lines are gathered first. Any of their bad indices may then be the one named.
            DType dtype = rule.dtype == UINT64 ? UINT64 : INT64;
            flat_read(positions, dtype, indices, first, count);
            return read_positions(positions, packed_run(positions, dtype), count, rule, bad);
        }
        if (!read_positions(positions + done, tile.run, tile.count, rule, bad))
            return false;
        done += tile.count;
    }
    return true;
}

void locate_all(int64_t *steps, int64_t count, const Loop *loop) {
    if (loop->rank == 1)
        LOOPS(gather_loops)->scale(steps, count, loop->axes[0].stride.of[IN], 0);
    else
        for (int64_t i = 0; i < count; i++)
            steps[i] = locate(loop, steps[i]).of[IN];
}
