// The untyped drivers: each cuts a plan into blocks and calls the typed loops on them.
#pragma once

#include "plan/backend.h"

// Results larger than this would leave the cache before anyone read them.
#define STREAM_FROM_BYTES (16 * MIB)

typedef struct {
    int64_t begin, end; // of the units of work
    int worker;
} Block;

typedef void BlockTask(void *context, Block block);

void cpu_share_out(Call *call, const Work *work, int64_t blocks, BlockTask *task, void *context);

// Deals `work.units` evenly into `blocks` and runs them on the pool.
INLINE void cpu_run_blocks(Call *call, Work work, int64_t blocks, BlockTask *task, void *context) {
    if (blocks == 1 && work.units && !call->probe)
        task(context, (Block){0, work.units, 0});
    else
        cpu_share_out(call, &work, blocks, task, context);
}

// As cpu_run_blocks, on the number of blocks that the table or the override gives.
Status cpu_run(Call *call, Work work, BlockTask *task, void *context);

Status cpu_copy(Call *call, const CopyPlan *plan);
// For a copy that fits in the cache: runs on this thread, with no launch.
void cpu_copy_inline(const CopyPlan *plan);
Status cpu_index(Call *call, const IndexPlan *plan);
Status cpu_gather(Call *call, const GatherPlan *plan);
Status cpu_reduce(Call *call, const struct FoldPlan *plan);
Status cpu_segments(Call *call, const struct FoldPlan *plan);
Status cpu_bins(Call *call, const struct FoldPlan *plan);
Status cpu_group(Call *call, const struct GroupPlan *plan);
Status cpu_check_offsets(Call *call, const int64_t *offsets, int64_t count,
                         struct OffsetsReport *report);
Status cpu_scatter(Call *call, const struct ScatterPlan *plan);
Status cpu_scatter_sums(Call *call, const struct ScatterPlan *plan);
Status cpu_scatter_winners(Call *call, const struct ScatterPlan *plan);
Status cpu_find_crowding(Call *call, const IndexPlan *plan, int most, bool *crowded);
Status cpu_scan(Call *call, const struct ScanPlan *plan);
void cpu_scan_inline(const struct ScanPlan *plan); // as cpu_copy_inline
Status cpu_map(Call *call, const struct MapPlan *plan);
void cpu_map_inline(const struct MapPlan *plan); // as cpu_copy_inline
Status cpu_stencil(Call *call, const struct StencilPlan *plan);
