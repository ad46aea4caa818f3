// Reductions that do not run along contiguous lines. Variant 1 takes single columns.
#include "fold_columns.cuh"

#define DEFINE(KIND, SOURCE)                                                                       \
    FOLD_KERNEL(columns_##KIND##_##SOURCE##_0, KIND == FOLD_MOMENTS ? 2 : 3,                       \
                fold_columns<Shape<KIND, SOURCE, false, false>>)                                   \
    FOLD_KERNEL(columns_##KIND##_##SOURCE##_1,                                                     \
                KIND == FOLD_MOMENTS || KIND == FOLD_POSITION ? 2 : 3,                             \
                fold_columns<Shape<KIND, SOURCE, false, true>>)
FOR_EACH_GPU_FOLD(DEFINE)
