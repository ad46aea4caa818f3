// One public call, from its arguments to its result. An operation takes its inputs, names its
// outputs, starts the request and runs on the operands' views; everything else happens here.
#pragma once

#include "python/arguments.h"

#include "ops/transfer.h"
#include "python/operand.h"

// Below this a call is over sooner than another thread could make use of the GIL.
#define GIL_RELEASED_FROM_BYTES (32 * KIB)

// Index arrays in one tuple, and all arrays in one call.
enum { INDEX_ARRAY_LIMIT = 8, OPERAND_LIMIT = INDEX_ARRAY_LIMIT + 4, OUTPUT_LIMIT = 2 };

typedef struct {
    Operand *operand;
    PyObject *given;        // what the caller passed, or NULL for a new array; borrowed
    bool updated;           // its old contents count
    bool staged;            // the operation writes elsewhere, and `home` is filled afterwards
    const Operand *initial; // for a new array that stands in for one that is updated
    Format format;
    View home;
} Output;

typedef struct {
    const char *name;
    const Arguments *arguments;
    Call *call;                 // on the device that runs the operation, once an output is named
    bool in_place_is_safe;      // an output may be the very same view as an input
    bool keeps_zero_dimensions; // a 0-d NumPy result stays an array
    bool crosses_devices;       // the operation takes its operands where they are
    const Operand *like;        // decides the kind of new arrays
    const View *layout;         // and this, if set, the order of their axes in memory
    Link link;
    PyObject *table, *kept;
    PyThreadState *waiting;
    int count, output_count;
    Call host, device;
    Output outputs[OUTPUT_LIMIT];
    Operand operands[OPERAND_LIMIT];
} Request;

void request_begin(Request *request, const char *name, const Arguments *arguments);

Status request_input(Request *request, PyObject *object, Operand **operand);
// An input of integers. An empty list counts as one.
Status request_indices(Request *request, PyObject *object, const char *what, Operand **operand);
// A Python number, as a 0-d input of the given type.
Status request_scalar(Request *request, PyObject *number, DType dtype, Operand **operand);
// One element in host memory that lasts as long as the request.
Status request_item(Request *request, PyObject *value, const ElementType *type, const char **item);

// Chooses the device, once all inputs are in. Naming an output does this too.
Status request_place(Request *request);
Status request_place_on(Request *request, int wanted);

typedef enum { EXACT_TYPE, SAME_KIND } Casting;

// `out` if it is given, else a new array. Under SAME_KIND the view may have any format that is
// complex exactly if `type` is.
Status request_output(Request *request, PyObject *out, const ElementType *type, const Shape *shape,
                      Casting casting, Operand **operand);
// Makes an input the output too. *operand may come back as a copy, which spares it under a probe.
Status request_update(Request *request, const char *what, Operand **operand);

// Brings every view to the device, and parts outputs from the inputs they overlap. From here on
// the GIL may be released, so the operation must not touch Python.
Status request_start(Request *request);
// Takes the GIL back early.
void request_return_to_python(Request *request);
// Returns the output, or a tuple of them, or NULL with an exception set.
PyObject *request_finish(Request *request, Status status);
