// The toolkit's own header. What it declares is exported; the rest of the library is hidden.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
