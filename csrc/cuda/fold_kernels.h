// Which kernels run a fold.
#pragma once

#include "cuda/launch.h"
#include "plan/fold.h"

// Variant 1 of `columns` takes single columns. A fold that is not typed has only its variant 0.
typedef struct {
    bool typed;
    KernelFamily *lines; // NULL unless the fold runs along contiguous lines
    KernelFamily *columns, *join, *find_owners;
} FoldKernels;

FoldKernels choose_fold_kernels(const FoldPlan *plan);
// True if a typed kernel can store each result with put_bare.
bool has_bare_results(const FoldPlan *plan);
