/* Rows go through splits, to their leaves: in training, and for scoring. */
#include "trees.h"

enum { SCORED_ROWS = 2048, MOST_SWEPT_SPLITS = 255 };

static uint8_t sparse_bin(const BinnedRows *bins, int32_t row, int32_t feature) {
    int32_t first = bins->offsets[feature];
    const int32_t *entry = bins->positions + bins->starts[row];
    const int32_t *end = bins->positions + bins->starts[row + 1];
    if (entry == end) return bins->zero_bins[feature];
    for (ptrdiff_t count = end - entry; count > 1; count -= count / 2)
        entry += (entry[count / 2 - 1] < first) * (count / 2);
    int is_stored = *entry >= first && *entry < bins->offsets[feature + 1];
    return is_stored ? (uint8_t)(*entry - first) : bins->zero_bins[feature];
}

/* Both sides keep their order, so a leaf's rows are read from memory in one direction. */
INLINE int32_t divide(const BinnedRows *bins, Split split, int is_sparse, int by_set, int32_t *rows,
                      int32_t count, int32_t *right_rows) {
    const uint8_t *column = is_sparse ? NULL : bins->by_feature + split.feature * bins->rows;
    ptrdiff_t left = 0;
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t row = rows[i];
        uint8_t bin = is_sparse ? sparse_bin(bins, row, split.feature) : column[row];
        rows[left] = row;
        right_rows[i - left] = row;
        left += by_set ? in_set(&split, bin) : in_range(&split, bin);
    }
    memcpy(rows + left, right_rows, (size_t)(count - left) * sizeof *rows);
    return (int32_t)left;
}

static void apply_splits(const BinnedRows *bins, const Split *splits, ptrdiff_t first, ptrdiff_t stop,
                         int32_t *order, Span *spans, int32_t *scratch) {
    for (ptrdiff_t number = first; number < stop; number++) {
        const Split *split = &splits[number];
        Span span = spans[split->leaf];
        int32_t *rows = order + span.start;
        int32_t count = span.stop - span.start;
        int32_t left;
        if (bins->is_sparse)
            left = divide(bins, *split, 1, 0, rows, count, scratch);
        else if (is_set(split))
            left = divide(bins, *split, 0, 1, rows, count, scratch);
        else
            left = divide(bins, *split, 0, 0, rows, count, scratch);
        spans[split->leaf].stop = span.start + left;
        spans[number + 1] = (Span){span.start + left, span.stop};
    }
}

int partition(const BinnedRows *bins, const Split *splits, ptrdiff_t first, ptrdiff_t stop, int32_t *order,
              Span *spans) {
    int32_t *scratch = malloc((size_t)(bins->rows + 1) * sizeof *scratch);
    if (!scratch) return 0;
    apply_splits(bins, splits, first, stop, order, spans, scratch);
    free(scratch);
    return 1;
}

void number_leaves(const int32_t *order, const Span *spans, ptrdiff_t leaves, uint16_t *leaf_of_row) {
    for (ptrdiff_t leaf = 0; leaf < leaves; leaf++)
        for (int32_t i = spans[leaf].start; i < spans[leaf].stop; i++) leaf_of_row[order[i]] = (uint16_t)leaf;
}

void add_leaf_values(const uint16_t *leaf_of_row, ptrdiff_t rows, const double *values, double *margins) {
    for (ptrdiff_t row = 0; row < rows; row++) margins[row] += values[leaf_of_row[row]];
}

/* Inlined, gcc would merge this loop with the next split's, and then not vectorise it. */
VECTORISED_APART static void sweep(const uint8_t *restrict column, const Split *split, uint8_t right_leaf,
                                   ptrdiff_t count, uint8_t *restrict leaves) {
    uint8_t leaf = (uint8_t)split->leaf, low = (uint8_t)split->low, width = (uint8_t)(split->high - split->low);
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8_t if_right = (uint8_t)(column[i] - low) <= width ? 0 : right_leaf;
        uint8_t moved = leaves[i] == leaf ? if_right : 0;
        leaves[i] = moved > leaves[i] ? moved : leaves[i]; /* a new leaf has the highest number so far */
    }
}

/* Each split looks at all rows. That is more work than partitioning, but a vector takes dozens at once. */
static void add_tree_by_sweeps(const BinnedRows *bins, const Split *splits, int32_t split_count,
                               const double *values, ptrdiff_t start, ptrdiff_t count, double *margins) {
    uint8_t leaves[SCORED_ROWS] __attribute__((aligned(64)));
    memset(leaves, 0, (size_t)count);
    for (int32_t number = 0; number < split_count; number++) {
        const uint8_t *column = bins->by_feature + splits[number].feature * bins->rows + start;
        sweep(column, &splits[number], (uint8_t)(number + 1), count, leaves);
    }
    for (ptrdiff_t i = 0; i < count; i++) margins[start + i] += values[leaves[i]];
}

static int can_be_swept(const BinnedRows *bins, const Split *splits, int32_t split_count) {
    if (bins->is_sparse || split_count > MOST_SWEPT_SPLITS) return 0;
    for (int32_t number = 0; number < split_count; number++)
        if (is_set(&splits[number])) return 0;
    return 1;
}

int add_trees(const BinnedRows *bins, const Split *splits, const int32_t *split_counts, ptrdiff_t trees,
              const double *values, ptrdiff_t outputs, double *margins) {
    int32_t most_splits = 0;
    for (ptrdiff_t tree = 0; tree < trees; tree++)
        most_splits = split_counts[tree] > most_splits ? split_counts[tree] : most_splits;
    Span *spans = malloc((size_t)(most_splits + 1) * sizeof *spans);
    if (!spans) return 0;
    int32_t order[SCORED_ROWS], scratch[SCORED_ROWS];
    for (ptrdiff_t start = 0; start < bins->rows; start += SCORED_ROWS) {
        int32_t count = (int32_t)(bins->rows - start < SCORED_ROWS ? bins->rows - start : SCORED_ROWS);
        const Split *own_splits = splits;
        const double *own_values = values;
        for (ptrdiff_t tree = 0; tree < trees; tree++) {
            int32_t split_count = split_counts[tree];
            double *own_margins = margins + tree % outputs * bins->rows;
            if (can_be_swept(bins, own_splits, split_count)) {
                add_tree_by_sweeps(bins, own_splits, split_count, own_values, start, count, own_margins);
            } else {
                for (int32_t i = 0; i < count; i++) order[i] = (int32_t)start + i;
                spans[0] = (Span){0, count};
                apply_splits(bins, own_splits, 0, split_count, order, spans, scratch);
                for (int32_t leaf = 0; leaf <= split_count; leaf++)
                    for (int32_t i = spans[leaf].start; i < spans[leaf].stop; i++)
                        own_margins[order[i]] += own_values[leaf];
            }
            own_splits += split_count;
            own_values += split_count + 1;
        }
    }
    free(spans);
    return 1;
}
