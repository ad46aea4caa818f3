// What a back end does: run plans, and own the memory they run on.
#pragma once

#include "plan/call.h"
#include "plan/move.h"

struct FoldPlan;
struct GroupPlan;
struct OffsetsReport;
struct ScatterPlan;
struct StencilPlan;
struct MatmulPlan;
struct ScanPlan;
struct MapPlan;

typedef struct Backend {
    Status (*allocate)(Call *call, int64_t bytes, void **memory);
    Status (*release)(Call *call, void *memory);
    // Copies a little host data into scratch, whose address `pointer` receives.
    Status (*constants)(Call *call, const void *host, int64_t bytes, void *pointer);
    Status (*evict_caches)(Call *call);
    Status (*empty)(Call *call);
    Status (*copy)(Call *call, const CopyPlan *plan);
    Status (*index)(Call *call, const IndexPlan *plan);
    Status (*gather)(Call *call, const GatherPlan *plan);
    Status (*reduce)(Call *call, const struct FoldPlan *plan);
    Status (*segments)(Call *call, const struct FoldPlan *plan);
    Status (*group)(Call *call, const struct GroupPlan *plan);
    Status (*check_offsets)(Call *call, const int64_t *offsets, int64_t count,
                            struct OffsetsReport *report);
    Status (*scatter)(Call *call, const struct ScatterPlan *plan);
    // CPU only. Unless bins_write_early, these check the indices before they write.
    Status (*bins)(Call *call, const struct FoldPlan *plan);
    Status (*scatter_winners)(Call *call, const struct ScatterPlan *plan); // see is_overwritten
    // CPU only. Sums of floats narrower than float64, into a native target whose rows lie evenly.
    // Only a float32 line may have more than MOST_HASHED_TERMS entries, and then fewer than 2^32.
    // Each line's indices are checked before it is written.
    Status (*scatter_sums)(Call *call, const struct ScatterPlan *plan);
    // CPU only. Says whether some position may be named more than `most` times, at most 127.
    // The offsets IN number the lines whose positions count apart.
    Status (*find_crowding)(Call *call, const IndexPlan *plan, int most, bool *crowded);
    // GPU only. Replaces all but the last of equal positions by NOWHERE.
    Status (*keep_last)(Call *call, char *positions, IndexRule rule, int64_t count);
    Status (*scan)(Call *call, const struct ScanPlan *plan);
    Status (*map)(Call *call, const struct MapPlan *plan);
    Status (*stencil)(Call *call, const struct StencilPlan *plan);
    // NULL on the CPU, which leaves it to NumPy's BLAS.
    Status (*matmul)(Call *call, const struct MatmulPlan *plan);
} Backend;
