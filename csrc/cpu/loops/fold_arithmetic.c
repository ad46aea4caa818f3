// The folds that add and multiply. plan/fold.c chooses among exactly these.
#define KEEPS_KEYS false
#include "cpu/loops/fold_template.h"

#define FOR_EACH_FOLD(X)                                                                           \
    X(sum_f32, FOLD_SUM, FLOAT32, KEEP_NAN, PLAIN)                                                 \
    X(exact_f64, FOLD_COMPENSATED, FLOAT64, KEEP_NAN, PLAIN)                                       \
    X(sum_f64, FOLD_SUM, FLOAT64, KEEP_NAN, PLAIN)                                                 \
    X(sum_64, FOLD_INTEGER_SUM, INT64, KEEP_NAN, PLAIN)                                            \
    X(moments_f32, FOLD_MOMENTS, FLOAT32, KEEP_NAN, PLAIN)                                         \
    X(moments_f64, FOLD_MOMENTS, FLOAT64, KEEP_NAN, PLAIN)                                         \
    X(sum_bool, FOLD_INTEGER_SUM, BOOL, KEEP_NAN, PLAIN)                                           \
    X(sum_i8, FOLD_INTEGER_SUM, INT8, KEEP_NAN, PLAIN)                                             \
    X(sum_u8, FOLD_INTEGER_SUM, UINT8, KEEP_NAN, PLAIN)                                            \
    X(sum_i16, FOLD_INTEGER_SUM, INT16, KEEP_NAN, PLAIN)                                           \
    X(sum_u16, FOLD_INTEGER_SUM, UINT16, KEEP_NAN, PLAIN)                                          \
    X(sum_i32, FOLD_INTEGER_SUM, INT32, KEEP_NAN, PLAIN)                                           \
    X(sum_u32, FOLD_INTEGER_SUM, UINT32, KEEP_NAN, PLAIN)                                          \
    X(product_64, FOLD_INTEGER_PRODUCT, INT64, KEEP_NAN, PLAIN)                                    \
    X(product_f32, FOLD_PRODUCT, FLOAT32, KEEP_NAN, PLAIN)                                         \
    X(product_f64, FOLD_PRODUCT, FLOAT64, KEEP_NAN, PLAIN)                                         \
    X(nan_sum_f32, FOLD_SUM, FLOAT32, SKIP_NAN, PLAIN)                                             \
    X(nan_sum_f64, FOLD_SUM, FLOAT64, SKIP_NAN, PLAIN)                                             \
    X(nan_exact_f64, FOLD_COMPENSATED, FLOAT64, SKIP_NAN, PLAIN)                                   \
    X(nan_product_f32, FOLD_PRODUCT, FLOAT32, SKIP_NAN, PLAIN)                                     \
    X(nan_product_f64, FOLD_PRODUCT, FLOAT64, SKIP_NAN, PLAIN)                                     \
    X(nan_moments_f32, FOLD_MOMENTS, FLOAT32, SKIP_NAN, PLAIN)                                     \
    X(nan_moments_f64, FOLD_MOMENTS, FLOAT64, SKIP_NAN, PLAIN)                                     \
    X(weighted_64, FOLD_INTEGER_SUM, INT64, KEEP_NAN, WEIGHTED)                                    \
    X(weighted_f32, FOLD_SUM, FLOAT32, KEEP_NAN, WEIGHTED)                                         \
    X(weighted_f64, FOLD_SUM, FLOAT64, KEEP_NAN, WEIGHTED)                                         \
    X(weighted_mean, FOLD_WEIGHTED_MEAN, FLOAT64, KEEP_NAN, WEIGHTED)                              \
    X(weighted_moments, FOLD_MOMENTS, FLOAT64, KEEP_NAN, WEIGHTED)                                 \
    X(nan_weighted_f64, FOLD_SUM, FLOAT64, SKIP_NAN, WEIGHTED)                                     \
    X(nan_weighted_mean, FOLD_WEIGHTED_MEAN, FLOAT64, SKIP_NAN, WEIGHTED)                          \
    X(nan_weighted_moments, FOLD_MOMENTS, FLOAT64, SKIP_NAN, WEIGHTED)

FOR_EACH_FOLD(DEFINE_FOLD)

const FoldList THIS_ISA(arithmetic_folds) = {FOR_EACH_FOLD(LIST_FOLD)};
