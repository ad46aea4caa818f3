// The end of a fold: from complete partials to the output.
#include "cpu/folder.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/merge.h"
#include "cpu/loops/vector.h"

static int64_t row_offset(const FoldPlan *plan, int64_t segment) {
    const int64_t *labels = plan->grouping.labels;
    return locate(&plan->rows, labels ? labels[segment] : segment).of[IN];
}

static void hand_on(const FoldPlan *plan, Partials all, Results r) {
    for (int64_t s = 0; s < r.segments; s++)
        for (int64_t c = 0; c < r.columns; c++) {
            Partial p = load_partial(plan->fold, all, s * r.columns + c);
            memcpy(plan->out + row_offset(plan, r.segment + s) +
                       locate(&plan->kept, r.column + c).of[OUT],
                   &p, sizeof p);
        }
}

static void merge_line(const FoldPlan *plan, char *out, Run results, int64_t first, int64_t count) {
    LOOPS(merge_loops)
        ->merge(plan->finish.op, out, plan->out_format.dtype, results.data + first * results.stride,
                results.format.dtype, count);
}

static void put_sheet(const FoldPlan *plan, Sheet sheet, Run from) {
    int64_t from_pitch = sheet.count * from.stride;
    if (plan->finish.mode == FINISH_WRITE) {
        copy_tile(sheet.run, sheet.pitch, from, from_pitch, sheet.lines, sheet.count);
        return;
    }
    DType dtype = sheet.run.format.dtype;
    if (is_packed(sheet.run, dtype) && (sheet.lines == 1 || sheet.count >= 128)) {
        for (int64_t line = 0; line < sheet.lines; line++)
            merge_line(plan, sheet.run.data + line * sheet.pitch, from, line * sheet.count,
                       sheet.count);
        return;
    }
    alignas(CACHE_LINE) uint64_t copy[SLOTS];
    int64_t pitch = sheet.count * sheet.run.format.size;
    Run target = packed_run(copy, dtype);
    copy_tile(target, pitch, sheet.run, sheet.pitch, sheet.lines, sheet.count);
    merge_line(plan, target.data, from, 0, sheet.lines * sheet.count);
    copy_tile(sheet.run, sheet.pitch, target, pitch, sheet.lines, sheet.count);
}

static void put_flat(const FoldPlan *plan, Flat out, Results r, Run from) {
    for (int64_t done = 0; done < r.columns;) {
        Sheet sheet = flat_sheet(out, r.column + done, r.columns - done);
        put_sheet(plan, sheet, from);
        done += sheet.lines * sheet.count;
        from.data += sheet.lines * sheet.count * from.stride;
    }
}

bool results_as_sheet(const FoldPlan *plan, Results r, Sheet *sheet) {
    if (plan->grouping.labels || plan->rows.rank > 1)
        return false;
    int64_t pitch = plan->rows.axes[0].stride.of[IN];
    Sheet row =
        flat_sheet(flat_of(&plan->kept, OUT, plan->out + r.segment * pitch, plan->out_format),
                   r.column, r.columns);
    *sheet = (Sheet){row.run, pitch, r.segments, r.columns};
    return row.count == r.columns;
}

// The label of an empty segment need not name a row.
static bool is_present(const Grouping *g, int64_t s) {
    return !g->labels || g->offsets[s] < g->offsets[s + 1];
}

// Single elements of a scatter's target, wherever they lie, are brought together to be merged.
static void update_elements(const FoldPlan *plan, Results r, Run from, int64_t column) {
    char *out = plan->out + locate(&plan->kept, r.column + column).of[OUT];
    const int64_t size = plan->out_format.size;
    for (int64_t s = r.segment, end = s + r.segments; s < end;) {
        int64_t places[STAGE];
        uint64_t results[STAGE];
        uint64_t elements[STAGE];
        int64_t count = 0;
        for (; s < end && count < STAGE; s++) {
            places[count] = plan->grouping.labels ? plan->grouping.labels[s] : s;
            store_bits(from.stride, results, count,
                       load_bits(from.stride, from.data, (s - r.segment) * r.columns + column));
            count += is_present(&plan->grouping, s);
        }
        locate_all(places, count, &plan->rows);
        gather_offsets((char *)elements, out, places, count, size, false);
        merge_line(plan, (char *)elements, packed_run(results, from.format.dtype), 0, count);
        for (int64_t i = 0; i < count; i++)
            store_bits(size, out + places[i], 0, load_bits(size, elements, i));
    }
}

static void put_rows(const FoldPlan *plan, Results r, Run from) {
    enum { ROWS_AHEAD = 8 };
    for (int64_t s = r.segment, end = s + r.segments; s < end; s++) {
        if (plan->grouping.labels && s + ROWS_AHEAD < end)
            prefetch(plan->out, row_offset(plan, s + ROWS_AHEAD));
        if (is_present(&plan->grouping, s))
            put_flat(plan,
                     flat_of(&plan->kept, OUT, plan->out + row_offset(plan, s), plan->out_format),
                     r, from);
        from.data += r.columns * from.stride;
    }
}

// The sheet as a single line, if its steps are even.
INLINE Sheet join_lines(Sheet sheet) {
    if (sheet.count == 1)
        sheet.run.stride = sheet.lines == 1 ? sheet.run.format.size : sheet.pitch;
    return sheet.pitch == sheet.count * sheet.run.stride
               ? (Sheet){sheet.run, 0, 1, sheet.lines * sheet.count}
               : sheet;
}

void put_results(const FoldPlan *plan, Results r, const char *results, DType dtype) {
    Sheet sheet;
    Run from = packed_run(results, dtype);
    if (results_as_sheet(plan, r, &sheet)) {
        put_sheet(plan, join_lines(sheet), from);
    } else if (plan->finish.mode == FINISH_UPDATE && !plan->out_format.swapped &&
               r.columns <= least(2 * (int64_t)NARROW_ROW, r.segments)) {
        for (int64_t column = 0; column < r.columns; column++)
            update_elements(plan, r, from, column);
    } else {
        put_rows(plan, r, from);
    }
}

// Where the results go, if they can be written there as they are finished. Else NULL.
static char *place_in_output(const FoldPlan *plan, Results r) {
    Sheet sheet;
    if (plan->finish.mode != FINISH_WRITE || plan->out_format.dtype != delivered_dtype(plan) ||
        !results_as_sheet(plan, r, &sheet))
        return NULL;
    sheet = join_lines(sheet);
    return sheet.lines == 1 && is_packed(sheet.run, plan->out_format.dtype) ? sheet.run.data : NULL;
}

void folder_deliver_columns(const Folder *folder, const Entries *rows, Results r, char *buffer) {
    const FoldPlan *plan = folder->plan;
    char *direct = place_in_output(plan, r);
    folder->loops->whole_columns(direct ? direct : buffer, rows, plan->finish.op);
    if (!direct)
        put_results(plan, r, buffer, plan->fold.dtype);
}

void folder_deliver(const Folder *folder, Partials all, Results r, char *buffer) {
    const FoldPlan *plan = folder->plan;
    if (plan->finish.mode == FINISH_LATER) {
        hand_on(plan, all, r);
        return;
    }
    char *direct = place_in_output(plan, r);
    char *second = buffer + STAGE_BYTES / 2;
    folder->loops->finish(direct ? direct : buffer, second, all, r.segments * r.columns, plan);
    if (plan->second)
        put_flat(plan, flat_of(&plan->kept, AUX, plan->second, plan->second_format), r,
                 packed_run(second, plan->finish.dtype));
    if (!direct)
        put_results(plan, r, buffer, delivered_dtype(plan));
}
