/* The functions of _kernel.pyi check their buffers' lengths here, and run without the GIL. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "trees.h"

#define LENGTH(buffer, type) ((buffer).len / (Py_ssize_t)sizeof(type))
#define FINISH(buffers, fits, call)                                                    \
    do {                                                                               \
        int is_fit = (fits), has_memory = 1;                                           \
        if (is_fit) {                                                                  \
            Py_BEGIN_ALLOW_THREADS call;                                               \
            Py_END_ALLOW_THREADS                                                       \
        }                                                                              \
        release((Py_buffer *)&(buffers), sizeof(buffers) / sizeof(Py_buffer));         \
        if (!is_fit) return PyErr_Format(PyExc_ValueError, "the arrays do not match"); \
        if (!has_memory) return PyErr_NoMemory();                                      \
    } while (0)

typedef struct {
    Py_buffer offsets, by_feature, by_row, starts, positions, zero_bins;
} BinBuffers;

#define BINS_FORMAT "(ny*y*y*y*y*y*)"
#define BINS_ARGUMENTS(bins, buffers)                                                                 \
    &(bins).rows, &(buffers).offsets, &(buffers).by_feature, &(buffers).by_row, &(buffers).starts, \
        &(buffers).positions, &(buffers).zero_bins

static void release(Py_buffer *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) PyBuffer_Release(&buffers[i]);
}

static Py_ssize_t row_bytes(Py_ssize_t features) {
    return (features + WORD_FEATURES - 1) / WORD_FEATURES * WORD_FEATURES;
}

static int read_bins(const BinBuffers *buffers, BinnedRows *bins) {
    bins->features = LENGTH(buffers->offsets, int32_t) - 1;
    bins->offsets = buffers->offsets.buf;
    bins->by_feature = buffers->by_feature.buf;
    bins->by_row = buffers->by_row.buf;
    bins->is_sparse = buffers->starts.len > 0;
    bins->starts = buffers->starts.buf;
    bins->positions = buffers->positions.buf;
    bins->zero_bins = buffers->zero_bins.buf;
    if (bins->features < 0) return 0;
    if (!bins->is_sparse) return buffers->by_feature.len == bins->rows * bins->features;
    return LENGTH(buffers->starts, int32_t) == bins->rows + 1 && buffers->zero_bins.len == bins->features &&
           LENGTH(buffers->positions, int32_t) == bins->starts[bins->rows];
}

static PyObject *elementwise(PyObject *args, void (*function)(const double *, double *, ptrdiff_t)) {
    struct { Py_buffer values, out; } b;
    if (!PyArg_ParseTuple(args, "y*w*", &b.values, &b.out)) return NULL;
    FINISH(b, b.values.len == b.out.len, function(b.values.buf, b.out.buf, LENGTH(b.out, double)));
    Py_RETURN_NONE;
}

static PyObject *py_exp(PyObject *module, PyObject *args) { return elementwise(args, portable_exp); }

static PyObject *py_log(PyObject *module, PyObject *args) { return elementwise(args, portable_log); }

static PyObject *py_expand_log_loss(PyObject *module, PyObject *args) {
    struct { Py_buffer log_odds, targets, out; } b;
    if (!PyArg_ParseTuple(args, "y*y*w*", &b.log_odds, &b.targets, &b.out)) return NULL;
    Py_ssize_t rows = LENGTH(b.targets, double);
    double *out = b.out.buf;
    FINISH(b, LENGTH(b.log_odds, double) == rows && LENGTH(b.out, double) == 3 * rows,
           expand_log_loss(b.log_odds.buf, b.targets.buf, rows, out, out + rows, out + 2 * rows));
    Py_RETURN_NONE;
}

static PyObject *py_bin_values(PyObject *module, PyObject *args) {
    struct { Py_buffer values, thresholds, out; } b;
    if (!PyArg_ParseTuple(args, "y*y*w*", &b.values, &b.thresholds, &b.out)) return NULL;
    Py_ssize_t bins = LENGTH(b.thresholds, float);
    FINISH(b, LENGTH(b.values, float) == b.out.len && bins <= MAX_BINS,
           bin_values(b.values.buf, b.out.len, b.thresholds.buf, (int)bins, b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_transpose_bins(PyObject *module, PyObject *args) {
    struct { Py_buffer by_feature, by_row; } b;
    Py_ssize_t features, rows;
    if (!PyArg_ParseTuple(args, "y*(nn)w*", &b.by_feature, &features, &rows, &b.by_row)) return NULL;
    FINISH(b, b.by_feature.len == rows * features && b.by_row.len == rows * row_bytes(features),
           transpose_bins(b.by_feature.buf, rows, features, b.by_row.buf));
    Py_RETURN_NONE;
}

static PyObject *py_quantise(PyObject *module, PyObject *args) {
    struct { Py_buffer gradients, hessians, keys, out; } b;
    unsigned salt;
    double gradient_scale, hessian_scale;
    int levels;
    if (!PyArg_ParseTuple(args, "y*y*y*I(dd)iw*", &b.gradients, &b.hessians, &b.keys, &salt, &gradient_scale,
                          &hessian_scale, &levels, &b.out))
        return NULL;
    Py_ssize_t rows = LENGTH(b.out, Quantised);
    FINISH(b,
           LENGTH(b.gradients, double) == rows && b.hessians.len == b.gradients.len &&
               LENGTH(b.keys, uint32_t) == rows,
           quantise(b.gradients.buf, b.hessians.buf, b.keys.buf, rows, salt, gradient_scale, hessian_scale,
                    levels, b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_add_histograms(PyObject *module, PyObject *args) {
    struct { BinBuffers bins; Py_buffer quantised, order, spans, out; } b;
    BinnedRows bins;
    int lanes;
    if (!PyArg_ParseTuple(args, BINS_FORMAT "y*y*y*iw*", BINS_ARGUMENTS(bins, b.bins), &b.quantised, &b.order,
                          &b.spans, &lanes, &b.out))
        return NULL;
    Py_ssize_t leaves = LENGTH(b.spans, Span);
    FINISH(b,
           read_bins(&b.bins, &bins) && LENGTH(b.quantised, Quantised) == bins.rows &&
               (bins.is_sparse || b.bins.by_row.len == bins.rows * row_bytes(bins.features)) &&
               LENGTH(b.out, int64_t) == leaves * lanes * (bins.offsets[bins.features] + 2),
           has_memory = add_histograms(&bins, b.quantised.buf, b.order.buf, b.spans.buf, leaves, lanes, b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_number_leaves(PyObject *module, PyObject *args) {
    struct { Py_buffer order, spans, out; } b;
    if (!PyArg_ParseTuple(args, "y*y*w*", &b.order, &b.spans, &b.out)) return NULL;
    FINISH(b, LENGTH(b.order, int32_t) <= LENGTH(b.out, uint16_t),
           number_leaves(b.order.buf, b.spans.buf, LENGTH(b.spans, Span), b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_add_leaf_sums(PyObject *module, PyObject *args) {
    struct { Py_buffer gradients, hessians, leaves, out; } b;
    double gradient_scale, hessian_scale;
    if (!PyArg_ParseTuple(args, "y*y*y*(dd)w*", &b.gradients, &b.hessians, &b.leaves, &gradient_scale,
                          &hessian_scale, &b.out))
        return NULL;
    Py_ssize_t rows = LENGTH(b.leaves, uint16_t);
    FINISH(b, LENGTH(b.gradients, double) == rows && LENGTH(b.hessians, double) == rows,
           add_leaf_sums(b.gradients.buf, b.hessians.buf, b.leaves.buf, rows, gradient_scale, hessian_scale,
                         b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_add_leaf_values(PyObject *module, PyObject *args) {
    struct { Py_buffer leaves, values, margins; } b;
    if (!PyArg_ParseTuple(args, "y*y*w*", &b.leaves, &b.values, &b.margins)) return NULL;
    Py_ssize_t rows = LENGTH(b.leaves, uint16_t);
    FINISH(b, LENGTH(b.margins, double) == rows, add_leaf_values(b.leaves.buf, rows, b.values.buf, b.margins.buf));
    Py_RETURN_NONE;
}

static PyObject *py_partition(PyObject *module, PyObject *args) {
    struct { BinBuffers bins; Py_buffer splits, order, spans; } b;
    BinnedRows bins;
    Py_ssize_t first;
    if (!PyArg_ParseTuple(args, BINS_FORMAT "y*nw*w*", BINS_ARGUMENTS(bins, b.bins), &b.splits, &first, &b.order,
                          &b.spans))
        return NULL;
    Py_ssize_t stop = LENGTH(b.splits, Split);
    FINISH(b, read_bins(&b.bins, &bins) && first >= 0 && LENGTH(b.spans, Span) > stop,
           has_memory = partition(&bins, b.splits.buf, first, stop, b.order.buf, b.spans.buf));
    Py_RETURN_NONE;
}

static PyObject *py_add_trees(PyObject *module, PyObject *args) {
    struct { BinBuffers bins; Py_buffer splits, split_counts, values, margins; } b;
    BinnedRows bins;
    Py_ssize_t outputs;
    if (!PyArg_ParseTuple(args, BINS_FORMAT "y*y*y*nw*", BINS_ARGUMENTS(bins, b.bins), &b.splits, &b.split_counts,
                          &b.values, &outputs, &b.margins))
        return NULL;
    Py_ssize_t trees = LENGTH(b.split_counts, int32_t);
    FINISH(b,
           read_bins(&b.bins, &bins) && LENGTH(b.values, double) == LENGTH(b.splits, Split) + trees &&
               outputs > 0 && LENGTH(b.margins, double) == outputs * bins.rows,
           has_memory = add_trees(&bins, b.splits.buf, b.split_counts.buf, trees, b.values.buf, outputs,
                                  b.margins.buf));
    Py_RETURN_NONE;
}

static int edges_fit(const Edge *edges, Py_ssize_t count, Py_ssize_t rows, Py_ssize_t bins, Py_ssize_t values) {
    for (const Edge *edge = edges; edge < edges + count; edge++)
        if ((edge->feature + 1) * rows > bins || (edge->player + 1) * rows > values) return 0;
    return 1;
}

static PyObject *py_add_shap_values(PyObject *module, PyObject *args) {
    struct { Py_buffer by_feature, splits, edges, rule, out; } b;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "y*ny*y*y*w*", &b.by_feature, &rows, &b.splits, &b.edges, &b.rule, &b.out))
        return NULL;
    Py_ssize_t edges = LENGTH(b.edges, Edge), points = LENGTH(b.rule, QuadraturePoint);
    FINISH(b,
           edges == 2 * LENGTH(b.splits, Split) && points > 0 &&
               edges_fit(b.edges.buf, edges, rows, b.by_feature.len, LENGTH(b.out, double)),
           has_memory = add_shap_values(b.by_feature.buf, rows, b.splits.buf, b.edges.buf, edges, b.rule.buf, points,
                                        b.out.buf));
    Py_RETURN_NONE;
}

static PyObject *py_best_split(PyObject *module, PyObject *args) {
    struct { Py_buffer histogram, offsets, kinds, directions, split; } b;
    SplitRules rules;
    if (!PyArg_ParseTuple(args, "y*y*y*y*(dddddddddd)w*", &b.histogram, &b.offsets, &b.kinds, &b.directions,
                          &rules.gradient_unit, &rules.hessian_unit, &rules.l1, &rules.l2, &rules.min_hessian,
                          &rules.lowest, &rules.highest, &rules.category_smoothing, &rules.category_min_hessian,
                          &rules.category_penalty, &b.split))
        return NULL;
    Py_ssize_t features = b.kinds.len;
    const int32_t *offsets = b.offsets.buf;
    int has_offsets = LENGTH(b.offsets, int32_t) == features + 1;
    Py_ssize_t lanes = has_offsets ? LENGTH(b.histogram, int64_t) / (offsets[features] + 2) : 0;
    SplitOutcome outcome = {0};
    FINISH(b, (lanes == 1 || lanes == 2) && b.directions.len == features && LENGTH(b.split, Split) == 1,
           outcome = best_split(b.histogram.buf, (int)lanes, offsets, features, b.kinds.buf, b.directions.buf,
                                &rules, b.split.buf));
    return Py_BuildValue("dddd", outcome.gain, outcome.left_value, outcome.right_value, outcome.left_share);
}

static PyMethodDef methods[] = {
    {"exp", py_exp, METH_VARARGS, NULL},
    {"log", py_log, METH_VARARGS, NULL},
    {"expand_log_loss", py_expand_log_loss, METH_VARARGS, NULL},
    {"bin_values", py_bin_values, METH_VARARGS, NULL},
    {"transpose_bins", py_transpose_bins, METH_VARARGS, NULL},
    {"quantise", py_quantise, METH_VARARGS, NULL},
    {"add_histograms", py_add_histograms, METH_VARARGS, NULL},
    {"number_leaves", py_number_leaves, METH_VARARGS, NULL},
    {"add_leaf_sums", py_add_leaf_sums, METH_VARARGS, NULL},
    {"add_leaf_values", py_add_leaf_values, METH_VARARGS, NULL},
    {"partition", py_partition, METH_VARARGS, NULL},
    {"add_trees", py_add_trees, METH_VARARGS, NULL},
    {"add_shap_values", py_add_shap_values, METH_VARARGS, NULL},
    {"best_split", py_best_split, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModule_Create(&definition); }
