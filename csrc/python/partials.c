#include "python/partials.h"

#include "python/operation.h"

static int halves_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

Status partials_output(Request *request, const Reduction *r, const View *x, const Shape *shape,
                       Operand **operand) {
    static const Operand on_host = {.kind = KIND_NUMPY, .ordinal = CPU};
    PyObject *report =
        Py_BuildValue("((iiiiiidy#)N)", r->op, r->via, r->skipna, r->segmented, r->weights,
                      r->result, r->ddof, r->fill, (Py_ssize_t)dtype_size(r->result),
                      PyArray_IntTupleFromIntp(x->shape.ndim, x->shape.dims));
    NEED(report);
    int appended = PyList_Append(request->arguments->report, report);
    Py_DECREF(report);
    CHECK(appended);
    Shape words = *shape;
    Shape last = {1, {(int64_t)(halves_of(r->result) * sizeof(Partial) / sizeof(uint64_t))}};
    TRY(shape_extend(&words, &last, 0, 1));
    ElementType type = element_type(UINT64);
    TRY(request_place(request));
    request->like = &on_host;
    return request_output(request, NULL, &type, &words, EXACT_TYPE, operand);
}

typedef struct {
    Fold fold;
    Finish finish[2]; // of each half of a complex number
    DType result;
} Recipe;

static int read_recipe(PyObject *tuple, Recipe *recipe) {
    Reduction r = {.mode = FINISH_LATER};
    int skipna = 0;
    int segmented = 0;
    Py_ssize_t fill_size = 0;
    if (!PyArg_Parse(tuple, "(iiiiiidz#)", &r.op, &r.via, &skipna, &segmented, &r.weights,
                     &recipe->result, &r.ddof, &r.fill, &fill_size))
        return 0;
    r.skipna = skipna;
    r.segmented = segmented;
    r.via = real_part(r.via);
    r.result = real_part(recipe->result);
    for (int half = 0; half < halves_of(recipe->result); half++) {
        choose_fold(&r, 0, &recipe->fold, &recipe->finish[half]);
        r.fill = r.fill ? r.fill + dtype_size(r.result) : NULL;
    }
    return 1;
}

static Partial partial_at(const char *partials, int64_t i) {
    Partial p;
    memcpy(&p, partials + i * (int64_t)sizeof p, sizeof p);
    return p;
}

static PyObject *join_partials(PyObject *module, PyObject *arguments) {
    Recipe recipe;
    Py_buffer earlier;
    Py_buffer later;
    if (!PyArg_ParseTuple(arguments, "O&y*w*", read_recipe, &recipe, &earlier, &later))
        return NULL;
    for (int64_t i = 0; i < least(earlier.len, later.len) / (int64_t)sizeof(Partial); i++) {
        Partial p = fold_join(recipe.fold, partial_at(earlier.buf, i), partial_at(later.buf, i));
        memcpy((Partial *)later.buf + i, &p, sizeof p);
    }
    PyBuffer_Release(&earlier);
    PyBuffer_Release(&later);
    Py_RETURN_NONE;
}

PyMethodDef partial_functions[] = {{"join_partials", join_partials, METH_VARARGS,
                                    "join_partials(recipe, earlier, later, /)\n--\n\nJoin two "
                                    "buffers of partials into the second."},
                                   {NULL}};

static Status finish(Request *request, const Arguments *arguments, int unused) {
    Recipe recipe;
    Operand *x = NULL;
    Operand *partials = NULL;
    Operand *out = NULL;
    NEED(read_recipe(arguments->recipe, &recipe));
    TRY(request_input(request, arguments->x, &x));
    x->view.shape = (Shape){1, {0}}; // Only its kind and device matter, so nothing is downloaded.
    TRY(request_input(request, arguments->values, &partials));
    Shape shape = partials->view.shape;
    shape.ndim--;
    ElementType type = element_type(recipe.result);
    TRY(request_place_on(request, CPU));
    TRY(request_output(request, NULL, &type, &shape, EXACT_TYPE, &out));
    TRY(request_start(request));
    DType part = real_part(recipe.result);
    int halves = halves_of(recipe.result);
    for (int64_t i = 0; i < view_count(&out->view) * halves; i++) {
        Finish how = recipe.finish[i % halves];
        uint64_t bits = fold_finish(recipe.fold, how, partial_at(partials->view.data, i));
        store_bits(dtype_size(part), out->view.data, i, convert_bits(part, how.dtype, bits));
    }
    return OK;
}

OPERATION(finish_partials, finish, 0, "x, values, recipe",
          "The results of the contiguous partials `values`, as an array of the kind of x.");

Operation *const partial_operations[] = {&finish_partials_operation, NULL};
