#pragma once

#include "core/index.h"
#include "nest.h"

// Mapped host memory, read once the kernel has finished. A kernel never traps on bad data, since
// that would end the context for every library in the process.
typedef struct {
    int64_t index;
    int64_t found;
} BadIndexReport;

typedef struct {
    IndexRule rule;
    BadIndexReport *report; // NULL unless the mode raises
    uint64_t plain_below;   // smaller bits are a position as they stand
    int size;               // of an index
} IndexCheck;

INLINE IndexCheck silent_check(IndexRule rule) {
    IndexCheck check = {rule, NULL, rule.size > 0 ? last_index(rule.dtype, rule.size) + 1 : 0,
                        dtype_size(rule.dtype)};
    return check;
}

typedef struct {
    char *out;
    const char *outer, *indices;
    DType position_dtype;
    IndexCheck check;
    Nest nest;
} IndexArgs;
