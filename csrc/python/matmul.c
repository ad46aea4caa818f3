#include "python/operation.h"

Operation *const matmul_operations[] = {NULL};
