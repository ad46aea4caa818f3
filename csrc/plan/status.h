// How host code reports failure: a status, and a message kept for the failing thread.
#pragma once

#include "core/index.h"

typedef enum {
    OK,
    INDEX_ERROR,
    VALUE_ERROR,
    TYPE_ERROR,
    MEMORY_ERROR,
    DEVICE_ERROR,
    EXPLAINED, // not a fault: `explain` has seen the launch and wants no more
    RAISED,    // the caller's own error is already recorded
} Status;

#define TRY(expression)                                                                            \
    do {                                                                                           \
        Status tried = (expression);                                                               \
        if (tried != OK)                                                                           \
            return tried;                                                                          \
    } while (0)

// For a clean-up step after a failure: the first status stands.
INLINE Status first_failure(Status first, Status second) { return first ? first : second; }

void describe_failure(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
const char *failure_message(void);

// A macro, so that static analysis sees which status comes back.
#define fail(status, ...) (describe_failure(__VA_ARGS__), (status))

Status fail_index(IndexRule rule, int64_t index);
