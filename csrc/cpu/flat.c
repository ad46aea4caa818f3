#include "cpu/flat.h"

#include "cpu/loops/positions.h"

// True if steps are better packed as they are, and converted afterwards, than a sheet at a time.
static bool has_tiny_sheets(const Loop *loop) {
    const Axis *items = innermost(loop);
    return loop->rank > 2 && items->size * items[-1].size <= 48 && items[-2].size >= 4;
}

// For such a loop. Keeps the format.
static void flat_pack(char *buffer, Flat flat, int64_t first, int64_t count) {
    const Axis *items = innermost(flat.loop);
    const int64_t size = flat.format.size;
    const int64_t steps = items->size * items[-1].size;
    for (int64_t step = first, end = first + count; step < end;) {
        char *to = buffer + (step - first) * size;
        Sheet sheet = flat_sheet(flat, step, end - step);
        int64_t sheets =
            sheet.lines * sheet.count < steps
                ? 1
                : least((end - step) / steps, items[-2].size - step / steps % items[-2].size);
        const Axis *axes[] = {ONE_STEP, &(Axis){sheet.lines, {{sheet.count * size, sheet.pitch}}},
                              &(Axis){sheet.count, {{size, sheet.run.stride}}},
                              &(Axis){sheets, {{steps * size, items[-2].stride.of[flat.array]}}}};
        LOOPS(move_loops)->nest(to, sheet.run.data, axes, size);
        step += sheets * sheet.lines * sheet.count;
    }
}

const char *flat_read(void *buffer, DType dtype, Flat flat, int64_t first, int64_t count) {
    int64_t size = dtype_size(dtype);
    if (has_tiny_sheets(flat.loop)) {
        for (int64_t done = 0; done < count; done += STAGE) {
            uint64_t raw[STAGE];
            int64_t some = least(STAGE, count - done);
            flat_pack((char *)raw, flat, first + done, some);
            copy_run(packed_run((char *)buffer + done * size, dtype),
                     run_at(raw, flat.format.size, flat.format), some);
        }
        return buffer;
    }
    for (int64_t done = 0; done < count;) {
        Sheet sheet = flat_sheet(flat, first + done, count - done);
        if (sheet.count == count)
            return stage_run(buffer, dtype, sheet.run, count);
        copy_tile(packed_run((char *)buffer + done * size, dtype), sheet.count * size, sheet.run,
                  sheet.pitch, sheet.lines, sheet.count);
        done += sheet.lines * sheet.count;
    }
    return buffer;
}

void flat_offsets(int64_t *offsets, const Loop *loop, int array, int64_t first, int64_t count) {
    const Axis *inner = innermost(loop);
    int64_t stride = inner->stride.of[array];
    for (int64_t done = 0; done < count;) {
        int64_t step = first + done;
        int64_t at = locate(loop, step).of[array];
        int64_t end =
            loop->rank == 1 ? count : least(count, done + inner->size - step % inner->size);
        if (end - done >= 8) {
            LOOPS(position_loops)->series(offsets + done, end - done, at, stride);
            done = end;
        }
        for (; done < end; done++, at += stride)
            offsets[done] = at;
    }
}

bool flat_positions(int64_t *positions, Flat indices, int64_t first, int64_t count, IndexRule rule,
                    BadIndex *bad) {
    for (int64_t done = 0; done < count;) {
        Sheet sheet = flat_sheet(indices, first + done, count - done);
        if (sheet.lines > 1 && sheet.count < 96) {
            // Short lines are gathered first. Any of their bad indices may then be the one named.
            DType dtype = rule.dtype == UINT64 ? UINT64 : INT64;
            flat_read(positions, dtype, indices, first, count);
            return read_positions(positions, packed_run(positions, dtype), count, rule, bad);
        }
        if (!read_positions(positions + done, sheet.run, sheet.count, rule, bad))
            return false;
        done += sheet.count;
    }
    return true;
}

void locate_all(int64_t *steps, int64_t count, const Loop *loop) {
    if (loop->rank == 1)
        LOOPS(position_loops)->scale(steps, count, loop->axes[0].stride.of[IN], NULL);
    else
        for (int64_t i = 0; i < count; i++)
            steps[i] = locate(loop, steps[i]).of[IN];
}
