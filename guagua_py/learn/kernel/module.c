/* The Python module: picks a build, checks the buffers' sizes and releases the GIL. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

/* NULL for a build that this CPU cannot run. */
static kernel_build *find_build(const char *name) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
    if (!strcmp(name, "avx512") && __builtin_cpu_supports("avx512f")) return pass_avx512;
    if (!strcmp(name, "avx2")) return pass_avx2;
#elif defined(__aarch64__)
    if (!strcmp(name, "neon")) return pass_neon;
#endif
    return NULL;
}

static PyObject *supports(PyObject *module, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    return PyBool_FromLong(find_build(name) != NULL);
}

struct buffers {
    Py_buffer sizes, weights, tiles, gradient, logits;
};

/* Fills in the pass, or says what does not fit. An empty gradient or logits buffer means "not wanted". */
static const char *adopt(struct pass *pass, const struct buffers *b) {
    Py_ssize_t layers = b->sizes.len / (Py_ssize_t)sizeof(int64_t) - 1;
    if (layers < 1 || layers > MAX_LAYERS) return "too few or too many layers";
    const int64_t *sizes = b->sizes.buf;
    int64_t weight_count = 0;
    for (int n = 0; n <= layers; n++) {
        if (sizes[n] < 1 || sizes[n] > 1 << 26) return "a layer's width is out of range";
        if (n) weight_count += sizes[n] * (sizes[n - 1] + 1);
    }
    if (pass->targets != 1 && pass->targets != sizes[layers]) return "the targets do not fit the outputs";
    const int64_t column_bytes = TILE_ROWS * sizeof(float);
    const int64_t tile_bytes = (sizes[0] + pass->targets + 1) * column_bytes;
    const int64_t tile_count = b->tiles.len / tile_bytes;
    if (b->weights.len / 4 != weight_count) return "the weights do not fit the layers";
    if (b->tiles.len % tile_bytes) return "the tiles do not fit the input layer";
    if (b->gradient.len && b->gradient.len / 8 != weight_count) return "the gradient does not fit the layers";
    if (b->logits.len && b->logits.len != tile_count * sizes[layers] * column_bytes)
        return "the logits do not fit the tiles";
    pass->layers = (int)layers;
    pass->sizes = sizes;
    pass->weights = b->weights.buf;
    pass->tiles = b->tiles.buf;
    pass->tile_count = (size_t)tile_count;
    pass->gradient = b->gradient.len ? b->gradient.buf : NULL;
    pass->logits = b->logits.len ? b->logits.buf : NULL;
    return NULL;
}

static PyObject *run(PyObject *module, PyObject *args) {
    const char *name;
    int targets, activation, head;
    float flat_spot;
    unsigned drop_below, drop_seed;
    struct buffers b;
    if (!PyArg_ParseTuple(args, "sy*iiifIIy*y*w*w*", &name, &b.sizes, &targets, &activation, &head, &flat_spot,
                          &drop_below, &drop_seed, &b.weights, &b.tiles, &b.gradient, &b.logits))
        return NULL;
    struct pass pass = {.targets = targets, .activation = activation, .head = head, .flat_spot = flat_spot,
                        .drop_below = drop_below, .drop_seed = drop_seed};
    kernel_build *build = find_build(name);
    const char *problem = build ? adopt(&pass, &b) : "this CPU cannot run that build";
    PyObject *result = NULL;
    if (problem) {
        PyErr_SetString(PyExc_ValueError, problem);
    } else if (!(pass.scratch = aligned_alloc(64, scratch_floats(pass.layers, pass.sizes) * sizeof(float)))) {
        PyErr_NoMemory();
    } else {
        double loss;
        Py_BEGIN_ALLOW_THREADS
        loss = build(&pass);
        Py_END_ALLOW_THREADS
        free(pass.scratch);
        result = PyFloat_FromDouble(loss);
    }
    Py_buffer *held[] = {&b.sizes, &b.weights, &b.tiles, &b.gradient, &b.logits};
    for (size_t n = 0; n < sizeof held / sizeof *held; n++) PyBuffer_Release(held[n]);
    return result;
}

static PyMethodDef methods[] = {
    {"supports", supports, METH_VARARGS, "Whether this CPU runs the named build."},
    {"run", run, METH_VARARGS, "One pass over tiles; returns the summed loss."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_fused", .m_methods = methods};

PyMODINIT_FUNC PyInit__fused(void) { return PyModule_Create(&definition); }
