// Moving arrays between the host and a GPU.
#pragma once

#include "cuda/gpu.h"

typedef struct {
    const Gpu *gpu;
    Call *host, *device;
} Link;

// Copies between views of one shape, in any layouts, casting on the host if the formats differ.
Status op_upload(const Link *link, const View *to, const View *from);
Status op_download(const Link *link, const View *to, const View *from);
// Replaces `view` by a native copy in the other side's scratch. Stretched axes stay stretched.
Status op_move(const Link *link, View *view, bool to_gpu);
