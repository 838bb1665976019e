/* The hot loops of trees. numpy_kernel.py has each of them in NumPy, with the same results to the last bit. */
#ifndef GUAGUA_TREES_H
#define GUAGUA_TREES_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Only exactly rounded operations are used, so the width of the vectors changes no result.
 * clang 14 cannot call a function with clones from another file, so it builds only the plain form. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(GUAGUA_NO_CLONES)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#define VECTORISED_APART VECTORISED /* a function with clones is never inlined */
#else
#define VECTORISED
#define VECTORISED_APART __attribute__((noinline))
#endif
#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif
#define INLINE static inline __attribute__((always_inline))

enum { MAX_BINS = 256, WORD_FEATURES = 8 };
enum { UNUSED, ORDERED, UNORDERED };

/* BinnedRows in layouts.py describes these fields. */
typedef struct {
    ptrdiff_t rows, features;
    const int32_t *offsets;
    const uint8_t *by_feature;
    const uint64_t *by_row;
    int is_sparse;
    const int32_t *starts, *positions;
    const uint8_t *zero_bins;
} BinnedRows;

/* layouts.py describes a split. */
typedef struct {
    int32_t leaf, feature, low, high;
    uint32_t set[MAX_BINS / 32];
} Split;

INLINE int is_set(const Split *split) { return split->low > split->high; }

INLINE int in_set(const Split *split, unsigned bin) { return split->set[bin / 32] >> bin % 32 & 1; }

INLINE int in_range(const Split *split, uint8_t bin) {
    return (uint8_t)(bin - split->low) <= (uint8_t)(split->high - split->low);
}

/* EDGE in layouts.py describes these fields. */
typedef struct {
    int32_t split, is_right, feature, player, depth, earlier_depth;
    double cover, value;
} Edge;

typedef struct {
    double position, weight;
} QuadraturePoint;

/* A leaf's rows are order[start:stop]. */
typedef struct {
    int32_t start, stop;
} Span;

typedef struct {
    int16_t gradient, hessian;
} Quantised;

/* SplitRules in layouts.py describes these fields. */
typedef struct {
    double gradient_unit, hessian_unit, l1, l2, min_hessian, lowest, highest;
    double category_smoothing, category_min_hessian, category_penalty;
} SplitRules;

typedef struct {
    double gain, left_value, right_value, left_share;
} SplitOutcome;

void portable_exp(const double *values, double *out, ptrdiff_t count);
void portable_log(const double *values, double *out, ptrdiff_t count);
void expand_log_loss(const double *log_odds, const double *targets, ptrdiff_t count, double *errors,
                     double *gradients, double *hessians);

void bin_values(const float *values, ptrdiff_t count, const float *thresholds, int bins, uint8_t *out);
void transpose_bins(const uint8_t *by_feature, ptrdiff_t rows, ptrdiff_t features, uint8_t *by_row);

void quantise(const double *gradients, const double *hessians, const uint32_t *keys, ptrdiff_t rows,
              uint32_t salt, double gradient_scale, double hessian_scale, int levels, Quantised *out);
void number_leaves(const int32_t *order, const Span *spans, ptrdiff_t leaves, uint16_t *leaf_of_row);
void add_leaf_sums(const double *gradients, const double *hessians, const uint16_t *leaf_of_row, ptrdiff_t rows,
                   double gradient_scale, double hessian_scale, int64_t *sums);
void add_leaf_values(const uint16_t *leaf_of_row, ptrdiff_t rows, const double *values, double *margins);
SplitOutcome best_split(const int64_t *histogram, int lanes, const int32_t *offsets, ptrdiff_t features,
                        const int8_t *kinds, const int8_t *directions, const SplitRules *rules, Split *split);

/* These return 0 if there is no memory for their scratch space. */
int add_histograms(const BinnedRows *bins, const Quantised *quantised, const int32_t *order, const Span *spans,
                   ptrdiff_t leaves, int lanes, int64_t *histograms);
int partition(const BinnedRows *bins, const Split *splits, ptrdiff_t first, ptrdiff_t stop, int32_t *order,
              Span *spans);
int add_trees(const BinnedRows *bins, const Split *splits, const int32_t *split_counts, ptrdiff_t trees,
              const double *values, ptrdiff_t outputs, double *margins);
int add_shap_values(const uint8_t *by_feature, ptrdiff_t rows, const Split *splits, const Edge *edges,
                    ptrdiff_t edge_count, const QuadraturePoint *rule, ptrdiff_t points, double *out);

#endif
