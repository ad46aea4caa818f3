#include "plan/status.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[400];

void describe_failure(const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
}

const char *failure_message(void) { return message; }

Status fail_index(IndexRule rule, int64_t index) {
    bool negative = index < 0 && rule.dtype != UINT64;
    return fail(INDEX_ERROR, "%s %s%" PRIu64 " is out of bounds for size %" PRId64,
                rule.mode == MODE_STRICT ? "segment id" : "index", negative ? "-" : "",
                negative ? -(uint64_t)index : (uint64_t)index, rule.size);
}
