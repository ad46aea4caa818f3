// What a scatter can learn from its indices alone. Each piece of the entries fills a table of its
// own, and what the tables say together does not depend on the number of pieces.
#pragma once

#include "cpu/drivers.h"
#include "cpu/flat.h"

typedef struct {
    Flat indices;
    IndexRule rule;
    int64_t pieces, cells;
    char *tables;
    BadIndex bad;
} Survey;

INLINE int64_t piece_start(const Survey *job, int64_t piece) {
    return share_start(job->indices.loop->count, job->pieces, piece);
}
