/* Numbers become bins, and the bins are laid out a second time by row. */
#include <math.h>

#include "trees.h"

enum { SEARCHES_AT_ONCE = 8, TRANSPOSED_ROWS = 256 };

/* A bin is the last one whose lower bound is below the value. NaN is below none, and so gets bin 0. */
INLINE void search(const float *values, int count, const float *lower_bounds, uint8_t *out) {
    size_t bins[SEARCHES_AT_ONCE] = {0};
#pragma GCC unroll 8
    for (size_t step = MAX_BINS / 2; step; step /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < count; i++) bins[i] += (values[i] > lower_bounds[bins[i] + step]) * step;
    for (int i = 0; i < count; i++) out[i] = (uint8_t)bins[i];
}

void bin_values(const float *values, ptrdiff_t count, const float *thresholds, int bins, uint8_t *out) {
    float lower_bounds[MAX_BINS];
    for (int bin = 1; bin < MAX_BINS; bin++) lower_bounds[bin] = bin < bins ? thresholds[bin - 1] : INFINITY;
    ptrdiff_t i = 0;
    for (; i + SEARCHES_AT_ONCE <= count; i += SEARCHES_AT_ONCE)
        search(values + i, SEARCHES_AT_ONCE, lower_bounds, out + i);
    for (; i < count; i++) search(values + i, 1, lower_bounds, out + i);
}

VECTORISED void transpose_bins(const uint8_t *by_feature, ptrdiff_t rows, ptrdiff_t features, uint8_t *by_row) {
    static const uint8_t padding[TRANSPOSED_ROWS];
    ptrdiff_t width = (features + WORD_FEATURES - 1) / WORD_FEATURES * WORD_FEATURES;
    uint8_t words[TRANSPOSED_ROWS][WORD_FEATURES];
    for (ptrdiff_t start = 0; start < rows; start += TRANSPOSED_ROWS) {
        ptrdiff_t count = rows - start < TRANSPOSED_ROWS ? rows - start : TRANSPOSED_ROWS;
        for (ptrdiff_t first = 0; first < features; first += WORD_FEATURES) {
            const uint8_t *sources[WORD_FEATURES];
            for (int k = 0; k < WORD_FEATURES; k++)
                sources[k] = first + k < features ? by_feature + (first + k) * rows + start : padding;
            for (ptrdiff_t i = 0; i < count; i++)
                for (int k = 0; k < WORD_FEATURES; k++) words[i][k] = sources[k][i];
            for (ptrdiff_t i = 0; i < count; i++)
                memcpy(by_row + (start + i) * width + first, words[i], WORD_FEATURES);
        }
    }
}
