// The folds that compare. Keys are signed, so one loop serves all integers of a size.
#define KEEPS_KEYS true
#include "cpu/loops/fold_template.h"

#define FOR_EACH_KEY(X, name, kind)                                                                \
    X(name##_f32, kind, FLOAT32, KEEP_NAN, PLAIN)                                                  \
    X(name##_f64, kind, FLOAT64, KEEP_NAN, PLAIN)                                                  \
    X(name##_64, kind, INT64, KEEP_NAN, PLAIN)                                                     \
    X(name##_32, kind, INT32, KEEP_NAN, PLAIN)                                                     \
    X(name##_16, kind, INT16, KEEP_NAN, PLAIN)                                                     \
    X(name##_8, kind, INT8, KEEP_NAN, PLAIN)                                                       \
    X(nan_##name##_f32, kind, FLOAT32, SKIP_NAN, PLAIN)                                            \
    X(nan_##name##_f64, kind, FLOAT64, SKIP_NAN, PLAIN)

#define FOR_EACH_FOLD(X)                                                                           \
    FOR_EACH_KEY(X, extreme, FOLD_EXTREME)                                                         \
    FOR_EACH_KEY(X, position, FOLD_POSITION)                                                       \
    X(position_bool, FOLD_POSITION, BOOL, KEEP_NAN, PLAIN)                                         \
    FOR_EACH_KEY(X, range, FOLD_RANGE)

FOR_EACH_FOLD(DEFINE_FOLD)

const FoldList THIS_ISA(key_folds) = {FOR_EACH_FOLD(LIST_FOLD)};
