#include "ops/transfer.h"

#include "ops/move.h"

// Up to here, host data rides in kernel arguments, and nothing waits for it.
#define LARGEST_CONSTANT (2 * KIB)

// Points `packed` at contiguous memory in `format`: the view's own if that will do, else scratch.
static Status packed_form(Call *call, View *packed, const View *view, Format format) {
    *packed = *view;
    if (view_is_contiguous(view) && same_format(view->format, format))
        return OK;
    return call_temporary(call, packed, format, &view->shape);
}

static Status transfer(const Link *link, const View *to, const View *from, bool to_gpu) {
    if (view_bytes(to) == 0)
        return OK;
    Call *sender = to_gpu ? link->host : link->device;
    Call *receiver = to_gpu ? link->device : link->host;
    Format format = to_gpu ? to->format : from->format;
    View sent;
    View received;
    TRY(packed_form(sender, &sent, from, format));
    TRY(packed_form(receiver, &received, to, format));
    if (sent.data != from->data)
        TRY(op_copy(sender, &sent, from));
    TRY((to_gpu ? link->gpu->upload : link->gpu->download)(link->device, received.data, sent.data,
                                                           view_bytes(&sent)));
    return received.data == to->data ? OK : op_copy(receiver, to, &received);
}

Status op_upload(const Link *link, const View *to, const View *from) {
    int keep = link->host->scratch_count;
    TRY(transfer(link, to, from, true));
    return call_release(link->host, keep);
}

Status op_download(const Link *link, const View *to, const View *from) {
    int keep = link->device->scratch_count;
    TRY(transfer(link, to, from, false));
    return call_release(link->device, keep);
}

static Status move_packed(const Link *link, View *packed, View *source, bool to_gpu) {
    Format format = {source->format.dtype, false, source->format.size};
    if (!to_gpu || view_bytes(source) > LARGEST_CONSTANT) {
        TRY(call_temporary(to_gpu ? link->device : link->host, packed, format, &source->shape));
        return (to_gpu ? op_upload : op_download)(link, packed, source);
    }
    if (!view_is_contiguous(source) || source->format.swapped)
        TRY(op_detach(link->host, source, format));
    view_contiguous(packed, NULL, format, &source->shape);
    return link->gpu->backend.constants(link->device, source->data, view_bytes(packed),
                                        &packed->data);
}

// The copy keeps the order of the axes in memory. So a transposed array is not repacked on the way,
// and is summed in the same order wherever it came from.
static Status move_in_memory_order(const Link *link, View *moved, const View *source, bool to_gpu) {
    int ndim = source->shape.ndim;
    int place[VIEW_NDIM];
    View sorted = *source;
    for (int d = 0; d < ndim; d++) {
        place[d] = 0;
        for (int other = 0; other < ndim; other++) {
            int64_t gap = magnitude(source->strides[other]) - magnitude(source->strides[d]);
            place[d] += gap > 0 || (gap == 0 && other < d);
        }
        sorted.shape.dims[place[d]] = source->shape.dims[d];
        sorted.strides[place[d]] = source->strides[d];
    }
    View packed;
    TRY(move_packed(link, &packed, &sorted, to_gpu));
    *moved = (View){packed.data, packed.format, source->shape};
    for (int d = 0; d < ndim; d++)
        moved->strides[d] = packed.strides[place[d]];
    return OK;
}

Status op_move(const Link *link, View *view, bool to_gpu) {
    Shape shape = view->shape;
    View source = *view;
    view_shrink_stretched(&source);
    TRY(move_in_memory_order(link, view, &source, to_gpu));
    view_broadcast(view, &shape);
    return OK;
}
