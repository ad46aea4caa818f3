// Reading the `idx` and `axis` arguments that gathers and scatters share.
#pragma once

#include "python/request.h"

#include "ops/move.h"

// Fills `indices`, and gives the shape of array[idx]. A 0-d array gains an axis.
Status parse_indices(Request *request, View *array, bool along, ModeSet modes, Indices *indices,
                     Shape *shape);
