#include "plan/call.h"

#include "plan/backend.h"

static bool is_the_job(const Call *call, Pattern pattern) {
    if (pattern == PATTERN_COPY || pattern == PATTERN_TRANSPOSE)
        return call->copy_is_the_job;
    return pattern != PATTERN_INDEX && pattern != PATTERN_GROUP;
}

Status call_choose(Call *call, const Work *work, Launch *launch) {
    static const Launch no_override;
    bool main = is_the_job(call, work->pattern);
    int row = 0;
    TRY(table_choose(call->table, call->device, work, main ? &call->override : &no_override, launch,
                     &row));
    if (!main || !call->probe || call->probe->seen)
        return OK;
    call->probe->seen = true;
    call->probe->choice = (Choice){*work, *launch, row};
    return call->probe->timing ? OK : EXPLAINED;
}

Status call_scratch(Call *call, int64_t count, int64_t item_size, void *pointer) {
    int64_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || call->scratch_count == SCRATCH_LIMIT)
        return fail(MEMORY_ERROR, "the call needs more scratch memory than can be addressed");
    void *memory = NULL;
    TRY(call->backend->allocate(call, greatest(bytes, 1), &memory));
    call->scratch[call->scratch_count++] = memory;
    memcpy(pointer, &memory, sizeof memory);
    return OK;
}

Status call_temporary(Call *call, View *view, Format format, const Shape *shape) {
    view_contiguous(view, NULL, format, shape);
    return call_scratch(call, view_count(view), format.size, &view->data);
}

Status call_release(Call *call, int keep) {
    Status status = OK;
    while (call->scratch_count > keep) {
        Status released = call->backend->release(call, call->scratch[--call->scratch_count]);
        status = status ? status : released;
    }
    return status;
}
