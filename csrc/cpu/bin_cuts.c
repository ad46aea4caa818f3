#include "cpu/bin_cuts.h"

// The partials that a band may have, and the lines if they are short and have ids of their own.
enum { BAND_PARTIALS = 65536, SHORT_LINES_BAND = 256 };

void list_columns(int64_t *columns, int64_t steps, int64_t abreast, int64_t entries) {
    for (int64_t i = 0, entry = 0, c = 0, first = 0; i < steps; i++) {
        columns[i] = first + c;
        c = c + 1 < abreast ? c + 1 : 0;
        entry += c == 0;
        first += entry == entries ? abreast : 0;
        entry = entry == entries ? 0 : entry;
    }
}

static int64_t count_pieces(const Bins *job) {
    int64_t count = job->folder.plan->entries.count;
    int64_t shortest = greatest(8192 / job->band, STAGE);
    bool halves = count >= (job->by_rows ? 4 : 2) * job->size && job->bands == 1;
    int64_t affordable = greatest(count / (64 * job->size), halves ? 2 : 1);
    return floor_power_of_two(
        clamp(least(affordable, count / shortest), 1, ceil_div(128, job->bands)));
}

// Lines whose ids differ are read together where each would use part of a cache line, or be over
// before its own partials had been set up.
static void band_own_ids(Bins *job) {
    const FoldPlan *plan = job->folder.plan;
    const Axis *across = innermost(&plan->kept);
    bool along = entries_are_finest(plan);
    int64_t abreast = along ? 1 : across->size;
    int64_t groups = least(SHORT_LINES_BAND, INT64_C(2) * SLOTS / job->size) / abreast;
    if (groups > 1 && abreast * plan->entries.count <= STAGE / 2 &&
        (along ? plan->kept.count > 1 : plan->kept.rank > 1)) {
        job->stretch = along ? across->size : across[-1].size * abreast;
        job->band = least(groups * abreast, job->stretch);
        job->abreast = abreast;
    } else if (!along) {
        // The partials of a band must stay in the cache, or else be small beside its entries.
        int64_t affordable = bins_write_early(plan) ? 1 : BAND / 2;
        int64_t widest = clamp(BAND_PARTIALS / job->size, affordable, SHORT_LINES_BAND);
        job->band = ceil_div(abreast, ceil_div(abreast, widest));
        job->abreast = job->band > 1 ? job->band : 0;
    }
}

// A column at a time, there are fewer bins at once, and a crowded extreme is seldom stored.
static bool suits_rows(const Bins *job) {
    const FoldPlan *plan = job->folder.plan;
    const Axis *across = innermost(&plan->kept);
    int64_t hits = plan->entries.count / job->size;
    return across->size > 1 && across->size <= NARROW_ROW && !entries_are_finest(plan) &&
           job->size > 1 && hits >= (job->size * across->size <= CACHED_BINS ? 1 : 4) &&
           (plan->fold.kind != FOLD_EXTREME || hits < 1024);
}

static void choose_bands(Bins *job) {
    const FoldPlan *plan = job->folder.plan;
    const Axis *across = innermost(&plan->kept);
    job->band = 1;
    job->abreast = 0;
    job->by_rows = false;
    job->stretch = across->size;
    if (plan->entries.rank > 1)
        return;
    bool brief = plan->finish.mode == FINISH_UPDATE && plan->entries.count <= 8 &&
                 (entries_are_finest(plan) ? across->size >= BAND / 4
                                           : across->size < BAND / 4 && plan->kept.rank > 1);
    bool many_lines = across->size >= (plan->entries.count <= STAGE ? BAND / 4 : BAND / 2) &&
                      job->size * (BAND / 2) <= BAND_PARTIALS;
    // Sums of a few lines share their look-ups, and move in pairs.
    bool pairs = sums_in_pairs(plan->fold) && across->size > 2 && job->size > FEW_IDS &&
                 job->size <= CACHED_BINS;
    if (across->stride.of[AUX] || brief) {
        band_own_ids(job);
    } else if (suits_rows(job)) {
        job->by_rows = true;
        job->band = across->size;
    } else if (many_lines && !(pairs && plan->fold.counts && job->size >= 256)) {
        job->band = clamp(floor_power_of_two(BAND_PARTIALS / job->size), BAND / 4, BAND);
    } else if (pairs) {
        job->by_rows = true;
        job->band = least(across->size, 4);
    }
}

void cut_bins(Bins *job, int cores) {
    const FoldPlan *plan = job->folder.plan;
    choose_bands(job);
    if (job->abreast)
        list_columns(job->columns, least(STAGE, job->band * plan->entries.count), job->abreast,
                     plan->entries.count);
    job->bands = plan->kept.count / job->stretch * ceil_div(job->stretch, job->band);
    bool copies = job->band == 1 && job->size <= FEW_IDS && plan->entries.count >= LONG_PIECE;
    job->pitch = copies ? FEW_IDS_SLOTS : round_up(job->size + SPARE_SLOTS, 8) * job->band;
    job->pieces = count_pieces(job);
    job->span = round_up(ceil_div(plan->entries.count, job->pieces), STAGE);
    job->by_worker = job->pieces == 1 && job->bands > cores && bins_write_early(plan);
}
