// The operands of a matrix product.
#pragma once

#include "core/base.h"

// Strides are in bytes.
typedef struct {
    char *data;
    int64_t row_stride, column_stride;
} Matrix;

// out (rows, columns) = a (rows, terms) times b (terms, columns)
typedef struct {
    Matrix out, a, b;
    int64_t rows, columns, terms;
} Product;

// On a GPU, the sides of the squares of outputs that a full block and one thread compute.
enum { PRODUCT_TILE = 64, THREAD_SQUARE = 4 };
