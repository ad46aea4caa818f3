// simtops.Segments: checked offsets or ids, kept on one device.
#pragma once

#include "python/request.h"

// The arrays are DeviceArrays that nothing else can reach, or NULL.
typedef struct {
    PyObject_HEAD int64_t size, count;
    bool drops;
    PyObject *ids;             // positions, or NOWHERE
    PyObject *offsets, *order; // for ids on the host, made on first use
} Segments;

extern PyTypeObject SegmentsType;

Status segments_prepare(void);
// Makes sure that `offsets` exists. The request must be placed, and not yet started.
Status segments_group(Request *request, Segments *segments);
