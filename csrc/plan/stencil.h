// Plans for stencils and blurs.
#pragma once

#include "core/grid.h"
#include "plan/normalise.h"
#include "plan/table.h"

enum { WINDOWED_AXES = 3 };

// A weighted neighbourhood of each element of an array. `Grid` says how the weights lie.
typedef struct {
    int64_t sizes[NDIM_LIMIT]; // one for each axis of the array
    bool separable;
    Boundary boundary;
    double fill;
    const double *weights;
    bool weights_on_host;
} Window;

typedef struct StencilPlan {
    char *out;
    const char *in;
    Format out_format, in_format; // both real
    Loop batch;
    Grid grid;
    const double *weights;
    bool weights_on_host;
} StencilPlan;

// At most WINDOWED_AXES of the window's sizes are above 1.
void plan_stencil(StencilPlan *plan, const View *out, const View *in, const Window *window);
// Leaves the units to the back end.
Work stencil_work(const StencilPlan *plan);
// Chooses the outputs of a GPU block's tile. False if the halo would crowd them out.
bool plan_halo_tile(const Grid *grid, int64_t spans[GRID_AXES]);

// The radius of a Gaussian once the weights that reach beyond `length` are folded back.
int64_t folded_radius(int64_t radius, int64_t length, Boundary boundary);
// Writes folded_radius + 1 weights, from the centre outwards.
void gaussian_weights(double *weights, double sigma, int64_t radius, int64_t length,
                      Boundary boundary);
