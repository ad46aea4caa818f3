// A gather of a few items between plain NumPy arrays, which is over sooner than a request
// could be set up.
#pragma once

#include "python/arguments.h"

// Declines anything else, and any index that needs its mode's rule.
PyObject *small_gather(const Arguments *arguments);
