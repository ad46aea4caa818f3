// Folds over segments. Variant 1 takes single columns.
#include "fold_columns.cuh"

#define DEFINE(KIND, SOURCE)                                                                       \
    FOLD_KERNEL(segments_##KIND##_##SOURCE##_0, 3, fold_columns<Shape<KIND, SOURCE, true, false>>) \
    FOLD_KERNEL(segments_##KIND##_##SOURCE##_1, 3, fold_columns<Shape<KIND, SOURCE, true, true>>)
FOR_EACH_GPU_SEGMENT_FOLD(DEFINE)
