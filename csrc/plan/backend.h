// What a back end does: run plans, and own the memory they run on.
#pragma once

#include "plan/call.h"
#include "plan/move.h"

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
    Status (*scan)(Call *call, const struct ScanPlan *plan);
    Status (*map)(Call *call, const struct MapPlan *plan);
    Status (*stencil)(Call *call, const struct StencilPlan *plan);
    // NULL on the CPU, which leaves it to NumPy's BLAS.
    Status (*matmul)(Call *call, const struct MatmulPlan *plan);
} Backend;
