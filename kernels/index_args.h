#pragma once

#include "core/index.h"
#include "core/loop.h"

// Mapped host memory, read once the kernel has finished. A kernel never traps on bad data, since
// that would end the context for every library in the process.
typedef struct {
    int64_t index;
    int64_t found;
} BadIndexReport;

typedef struct {
    IndexRule rule;
    BadIndexReport *report; // NULL unless the mode raises
} IndexCheck;

typedef struct {
    char *out;
    const char *outer, *indices;
    DType position_dtype;
    IndexCheck check;
    Loop loop;
} IndexArgs;
