// Matrix products. Both kernels add an output's terms in order, so they give the same bits.
#include "common.cuh"
#include "core/matrix.h"

template <typename Real> DEVICE Real *entry(const Matrix &matrix, int64_t row, int64_t column) {
    return (Real *)(matrix.data + row * matrix.row_stride + column * matrix.column_stride);
}

// One thread an output, which reads a whole row and a whole column.
template <typename Real> DEVICE void multiply_naively(const Product &product) {
    int64_t row = thread_number() / product.columns;
    int64_t column = thread_number() % product.columns;
    if (row >= product.rows)
        return;
    Real sum = 0;
    for (int64_t term = 0; term < product.terms; term++)
        sum = fma(*entry<Real>(product.a, row, term), *entry<Real>(product.b, term, column), sum);
    *entry<Real>(product.out, row, column) = sum;
}

constexpr int PANEL_TERMS = 16;
constexpr int THREADS_ACROSS = PRODUCT_TILE / THREAD_SQUARE;

// For each term, the factors of a tile's rows or columns. The spare packet staggers the banks.
template <typename Real> using Factors = Packet<Real, THREAD_SQUARE>;
template <typename Real> using Panel = Factors<Real>[PANEL_TERMS][THREADS_ACROSS + 1];

// `matrix` has a row for each line of outputs, and a column for each term. Neighbouring threads
// follow whichever is closer in memory.
template <typename Real>
DEVICE void load_panel(Panel<Real> &panel, Matrix matrix, int lines, int terms) {
    bool by_terms = magnitude(matrix.column_stride) < magnitude(matrix.row_stride);
#pragma unroll 4
    for (int i = (int)threadIdx.x; i < PANEL_TERMS * PRODUCT_TILE; i += (int)blockDim.x) {
        int term = by_terms ? i % PANEL_TERMS : i / PRODUCT_TILE;
        int line = by_terms ? i / PANEL_TERMS : i % PRODUCT_TILE;
        panel[term][line / THREAD_SQUARE].items[line % THREAD_SQUARE] =
            line < lines && term < terms ? *entry<Real>(matrix, line, term) : 0;
    }
}

// A block with fewer threads than a square tile needs takes a tile with fewer rows.
template <typename Real> DEVICE void multiply_tiles(const Product &product) {
    __shared__ Panel<Real> left;
    __shared__ Panel<Real> right;
    const Matrix &a = product.a;
    const Matrix &b = product.b;
    int tile_rows = (int)blockDim.x / THREADS_ACROSS * THREAD_SQUARE;
    int64_t across = ceil_div(product.columns, PRODUCT_TILE);
    int64_t tiles = ceil_div(product.rows, tile_rows) * across;
    int y = (int)threadIdx.x / THREADS_ACROSS;
    int x = (int)threadIdx.x % THREADS_ACROSS;
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        int64_t row = tile / across * tile_rows;
        int64_t column = tile % across * PRODUCT_TILE;
        int rows = (int)least(tile_rows, product.rows - row);
        int columns = (int)least(PRODUCT_TILE, product.columns - column);
        Real sums[THREAD_SQUARE][THREAD_SQUARE] = {};
        for (int64_t first = 0; first < product.terms; first += PANEL_TERMS) {
            int terms = (int)least(PANEL_TERMS, product.terms - first);
            load_panel<Real>(left,
                             {(char *)entry<Real>(a, row, first), a.row_stride, a.column_stride},
                             rows, terms);
            load_panel<Real>(right,
                             {(char *)entry<Real>(b, first, column), b.column_stride, b.row_stride},
                             columns, terms);
            __syncthreads();
#pragma unroll 4
            for (int term = 0; term < terms; term++) {
                Factors<Real> down = left[term][y];
                Factors<Real> along = right[term][x];
#pragma unroll
                for (int i = 0; i < THREAD_SQUARE; i++)
#pragma unroll
                    for (int j = 0; j < THREAD_SQUARE; j++)
                        sums[i][j] = fma(down.items[i], along.items[j], sums[i][j]);
            }
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < THREAD_SQUARE; i++)
#pragma unroll
            for (int j = 0; j < THREAD_SQUARE; j++)
                if (y * THREAD_SQUARE + i < rows && x * THREAD_SQUARE + j < columns)
                    *entry<Real>(product.out, row + y * THREAD_SQUARE + i,
                                 column + x * THREAD_SQUARE + j) = sums[i][j];
    }
}

KERNEL(matmul_tiled_4, Product, 256, multiply_tiles<float>)
KERNEL(matmul_tiled_8, Product, 256, multiply_tiles<double>)
KERNEL(matmul_naive_4, Product, 1024, multiply_naively<float>)
KERNEL(matmul_naive_8, Product, 1024, multiply_naively<double>)
