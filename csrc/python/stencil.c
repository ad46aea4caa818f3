#include "python/operation.h"

Operation *const stencil_operations[] = {NULL};
