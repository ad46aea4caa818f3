#pragma once

#include "core/base.h"

typedef struct {
    int64_t cycles;
} DelayArgs;

enum { CONSTANT_BYTES = 2048 };

typedef struct {
    char *out;
    int64_t count;
    char bytes[CONSTANT_BYTES];
} ConstantsArgs;
