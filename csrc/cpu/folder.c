#include "cpu/folder.h"

#include "cpu/loops/gather.h"
#include "cpu/loops/vector.h"

void folder_open(Folder *folder, const FoldPlan *plan) {
    Fold f = plan->fold;
    bool twice = needs_two_casts(plan);
    *folder = (Folder){
        .plan = plan,
        .loops = fold_loops_for(&plan->fold),
        .size = dtype_size(f.dtype),
        .casts_twice = twice,
        .in_fold_dtype = !twice && same_format(plan->in_format, native(f.dtype)),
        .counts_here = f.counts && !counts_itself(f),
    };
}

Status folder_allocate(Call *call, const Folder *folder, int64_t count, Partials *partials) {
    *partials = (Partials){.pitch = round_up(count * 8, CACHE_LINE) + INT64_C(5) * CACHE_LINE};
    return call_scratch(call, field_span(folder->plan->fold), partials->pitch, &partials->data);
}

static void stage_in_two_casts(const Folder *folder, char *buffer, Run run, int64_t count) {
    const FoldPlan *plan = folder->plan;
    DType dtype = plan->fold.dtype;
    uint64_t cast[STAGE];
    double partners[STAGE];
    copy_run(packed_run(cast, plan->via), run, count);
    copy_run(packed_run(buffer, dtype), packed_run(cast, plan->via), count);
    if (!plan->partner)
        return;
    copy_run(packed_run(partners, FLOAT64),
             run_at(run.data + plan->partner, run.stride, run.format), count);
    for (int64_t i = 0; i < count; i++)
        if (partners[i] != partners[i])
            store_bits(folder->size, buffer, i, from_double(dtype, NAN));
}

void folder_stage(const Folder *folder, char *buffer, Sheet sheet) {
    Run run = sheet.run;

    if (!folder->casts_twice) {
        copy_tile(packed_run(buffer, folder->plan->fold.dtype), sheet.count * folder->size, run,
                  sheet.pitch, sheet.lines, sheet.count);
        return;
    }
    for (int64_t line = 0; line < sheet.lines; line++)
        for (int64_t i = 0; i < sheet.count; i += STAGE) {
            run.data = sheet.run.data + line * sheet.pitch + i * run.stride;
            stage_in_two_casts(folder, buffer + (line * sheet.count + i) * folder->size, run,
                               least(STAGE, sheet.count - i));
        }
}

const char *folder_read(const Folder *folder, char *buffer, const Loop *loop, int64_t at,
                        int64_t first, int64_t count) {
    Flat flat = flat_of(loop, IN, folder->plan->in + at, folder->plan->in_format);
    if (!folder->casts_twice)
        return flat_read(buffer, folder->plan->fold.dtype, flat, first, count);
    for (int64_t done = 0; done < count;) {
        Sheet sheet = flat_sheet(flat, first + done, count - done);
        folder_stage(folder, buffer + done * folder->size, sheet);
        done += sheet.lines * sheet.count;
    }
    return buffer;
}

static double *counts_of(Partials all) {
    return (double *)(all.data + FIELD_COUNT * all.pitch) + all.first;
}

void folder_start(const Folder *folder, Partials all, int64_t count) {
    folder->loops->start(all, count);
    if (folder->counts_here)
        memset(counts_of(all), 0, (size_t)count * sizeof(double));
}

static void count_rows(Partials all, const Entries *e) {
    for (int64_t first = 0, end = 0; first < e->count; first = end) {
        int64_t slot = e->slots ? e->slots[first] : 0;
        while (end < e->count && (!e->slots || e->slots[end] == slot))
            end++;
        double *counts = counts_of(all) + slot;
        for (int64_t c = 0; c < e->columns; c++)
            counts[c] += (double)(end - first);
    }
}

enum { MOST_ROWS = 64, SHORT_ROW = 32 };

// Rows that lie anywhere are gathered as they are, and converted together.
static void stage_short_rows(const Folder *folder, char *buffer, const char *in,
                             const int64_t *offsets, int64_t count, Axis items) {
    alignas(CACHE_LINE) uint64_t raw[MOST_ROWS * SHORT_ROW];
    const Format format = folder->plan->in_format;
    items.stride.of[OUT] = format.size;
    Axis lines = {count, {{items.size * format.size, 0, sizeof *offsets}}};
    GatherTile tile = {folder->in_fold_dtype ? buffer : (char *)raw,
                       in,
                       (const char *)offsets,
                       lines,
                       items,
                       format.size,
                       1,
                       sizeof *offsets,
                       UINT64_MAX};
    LOOPS(gather_loops)->gather(&tile, NULL);
    if (!folder->in_fold_dtype)
        folder_stage(folder, buffer,
                     (Sheet){run_at(raw, format.size, format), 0, 1, count * items.size});
}

static void stage_and_fold_rows(const Folder *folder, Partials all, const Entries *e,
                                int64_t stride, char *buffer) {
    int64_t bytes = e->columns * folder->size;
    int64_t rows = clamp(16 * KIB / bytes / FOLD_STEP * FOLD_STEP, FOLD_STEP, MOST_ROWS);
    int64_t offsets[MOST_ROWS];
    for (int64_t first = 0; first < e->count; first += rows) {
        int64_t count = least(rows, e->count - first);
        const int64_t *from = e->offsets + first;
        int64_t pitch = count > 1 ? from[1] - from[0] : 0;
        bool even = true;
        for (int64_t k = 0; k < count; k++) {
            prefetch_beyond(e, first + k, 0, e->columns * magnitude(stride));
            offsets[k] = k * bytes;
            even &= from[k] == from[0] + k * pitch;
        }
        bool gathers = !even && e->columns <= SHORT_ROW && !folder->plan->partner;
        if (gathers)
            stage_short_rows(folder, buffer, e->in, from, count, (Axis){e->columns, {{0, stride}}});
        for (int64_t k = 0, lines = even ? count : 1; !gathers && k < count; k += lines)
            folder_stage(folder, buffer + offsets[k],
                         (Sheet){run_at(e->in + from[k], stride, folder->plan->in_format), pitch,
                                 lines, e->columns});
        Entries staged = {buffer,
                          count,
                          e->columns,
                          offsets,
                          e->slots ? e->slots + first : NULL,
                          e->places ? e->places + first : NULL,
                          e->weights ? e->weights + first : NULL};
        folder->loops->rows(all, &staged, folder->plan);
    }
}

void folder_rows(const Folder *folder, Partials all, const Entries *entries, int64_t stride,
                 char *buffer) {
    if (entries->in == buffer || (folder->in_fold_dtype && stride == folder->size))
        folder->loops->rows(all, entries, folder->plan);
    else if (stride == 2 && !entries->slots && !folder->plan->in_format.swapped &&
             has_half_loops(folder->plan) &&
             !(folder->plan->fold.skipna && needs_counts(folder->plan->finish)) &&
             LOOPS(exact_loops)->half_rows)
        LOOPS(exact_loops)->half_rows(all, entries, folder->plan);
    else
        stage_and_fold_rows(folder, all, entries, stride, buffer);
    if (folder->counts_here)
        count_rows(all, entries);
}

void folder_shared_rows(const Folder *folder, Partials all, const Entries *entries) {
    folder->loops->rows(all, entries, folder->plan);
    for (int64_t i = 0; folder->counts_here && i < entries->count; i++)
        counts_of(all)[entries->slots[i]] += 1;
}

void folder_items(const Folder *folder, Partials all, Entries *entries) {
    entries->counts = folder->counts_here ? counts_of(all) : NULL;
    folder->loops->items(all, entries, folder->plan->fold.flip, UINT64_MAX);
}

void folder_spread_counts(const Folder *folder, Partials all, int64_t rows, int64_t columns) {
    for (int64_t row = 0; folder->counts_here && row < rows; row++)
        for (int64_t c = 1; c < columns; c++) {
            STAY_SCALAR;
            counts_of(all)[row * columns + c] = counts_of(all)[row * columns];
        }
}

void folder_lines(const Folder *folder, Partials all, const Lines *lines) {
    folder->loops->lines(all, lines, folder->plan);
    if (lines->bounds)
        folder_count_ranges(folder, all, lines->bounds, lines->count, 1);
    for (int64_t j = 0; folder->counts_here && !lines->bounds && j < lines->count; j++)
        counts_of(all)[j] = (double)lines->length;
}

void folder_count_ranges(const Folder *folder, Partials all, const int64_t *bounds, int64_t ranges,
                         int64_t columns) {
    if (!folder->counts_here)
        return;
    double *counts = counts_of(all);
    for (int64_t s = 0; columns == 1 && s < ranges; s++)
        counts[s] = (double)(bounds[s + 1] - bounds[s]);
    for (int64_t s = 0; columns > 1 && s < ranges; s++)
        for (int64_t c = 0; c < columns; c++)
            counts[s * columns + c] = (double)(bounds[s + 1] - bounds[s]);
}

void folder_join(const Folder *folder, Partials to, Partials from, int64_t count) {
    folder->loops->join(to, from, count);
    for (int64_t i = 0; folder->counts_here && i < count; i++)
        counts_of(to)[i] += counts_of(from)[i];
}

void folder_join_copies(const Folder *folder, Partials all, int64_t copies, int64_t count) {
    for (; copies > 1; copies -= copies / 2)
        folder_join(folder, all, partials_from(all, (copies - copies / 2) * count),
                    copies / 2 * count);
}

void folder_copy(const Folder *folder, Partials to, Partials from, int64_t count) {
    Fold f = folder->plan->fold;
    for (int field = 0; field < FIELD_LIMIT; field++) {
        int64_t size = field_size(f, field);
        if (has_field(f, field))
            memcpy(to.data + field * to.pitch + to.first * size,
                   from.data + field * from.pitch + from.first * size, (size_t)(count * size));
    }
}
