// Loading and launching kernels, and what launchers share.
#pragma once

#include <stdatomic.h>

#include "cuda/driver.h"
#include "index_args.h"

typedef struct {
    const char *image;
    CUmodule loaded[DEVICE_LIMIT];
} Module;

// Defines `name_module` from kernels/name.cu. It is loaded when one of its kernels first runs.
#define EMBED_MODULE(name)                                                                         \
    __asm__(".pushsection .rodata\n.balign 16\n" #name "_image:\n.incbin \"" FATBIN_FOLDER         \
            "/" #name ".fatbin\"\n.popsection");                                                   \
    extern const char name##_image[] __attribute__((visibility("hidden")));                        \
    static Module name##_module = {.image = name##_image}

enum { VARIANT_LIMIT = 17 };

// The kernels `name_0`, `name_1`, ...; the variant is usually the size of a word.
typedef struct {
    Module *module;
    const char *name;
    _Atomic(CUfunction) found[DEVICE_LIMIT][VARIANT_LIMIT];
} KernelFamily;

#define KERNEL_FAMILY(file, kernel)                                                                \
    { .module = &file##_module, .name = (kernel) }

Status cuda_launch(Call *call, KernelFamily *family, int64_t variant, Launch launch, void *args);
// As cuda_launch, with the launch that the table or the override gives.
Status cuda_run(Call *call, KernelFamily *family, int64_t variant, Work work, void *args);
Status cuda_empty(Call *call);
Status cuda_start_timer(Call *call, double queueing_seconds);
// Copies a little host data into scratch, without waiting.
Status cuda_constants(Call *call, const void *host, int64_t bytes, void *pointer);

// The widest word of at most 16 bytes that divides all the sizes and addresses or-ed into `bits`.
INLINE int64_t word_for(int64_t bits) { return (bits | 16) & -(bits | 16); }

// Bracket the launches that use `check`. If its mode raises, the end waits and reports.
Status cuda_check_begin(Call *call, IndexCheck *check, IndexRule rule);
Status cuda_check_end(Call *call, const IndexCheck *check, Status launched);

Status cuda_copy(Call *call, const CopyPlan *plan);
Status cuda_index(Call *call, const IndexPlan *plan);
Status cuda_gather(Call *call, const GatherPlan *plan);
Status cuda_fold(Call *call, const struct FoldPlan *plan);
Status cuda_group(Call *call, const struct GroupPlan *plan);
Status cuda_check_offsets(Call *call, const int64_t *offsets, int64_t count,
                          struct OffsetsReport *report);
Status cuda_scatter(Call *call, const struct ScatterPlan *plan);
Status cuda_keep_last(Call *call, char *positions, IndexRule rule, int64_t count);
Status cuda_scan(Call *call, const struct ScanPlan *plan);
Status cuda_map(Call *call, const struct MapPlan *plan);
Status cuda_stencil(Call *call, const struct StencilPlan *plan);
Status cuda_matmul(Call *call, const struct MatmulPlan *plan);
