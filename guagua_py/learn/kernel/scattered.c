/* Work on scattered rows and weights. It waits for memory, not for arithmetic, so one build serves every
 * CPU, and what counts is to ask for each address well before it is needed. */
#include <string.h>

#include "kernel.h"

#define ROWS_AHEAD 8
#define VALUES_AHEAD 96

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

static inline void transpose_four(const float *const rows[4], size_t column, float *to) {
    quad a = *(const quad *)(rows[0] + column), b = *(const quad *)(rows[1] + column);
    quad c = *(const quad *)(rows[2] + column), d = *(const quad *)(rows[3] + column);
    quad ab_low = PICK(a, b, 0, 4, 1, 5), ab_high = PICK(a, b, 2, 6, 3, 7);
    quad cd_low = PICK(c, d, 0, 4, 1, 5), cd_high = PICK(c, d, 2, 6, 3, 7);
    *(quad *)to = PICK(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)(to + TILE_ROWS) = PICK(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)(to + 2 * TILE_ROWS) = PICK(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)(to + 3 * TILE_ROWS) = PICK(ab_high, cd_high, 2, 3, 6, 7);
}

void rows_to_tiles(const float *const *rows, size_t count, size_t width, float *tiles) {
    if (count % TILE_ROWS) memset(tiles + count / TILE_ROWS * TILE_ROWS * width, 0, TILE_ROWS * width * sizeof(float));
    for (size_t row = 0; row < count; row += 4) {
        float *to = tiles + row / TILE_ROWS * TILE_ROWS * width + row % TILE_ROWS;
        size_t column = 0;
        for (; row + 4 <= count && column + 4 <= width; column += 4) {
            const size_t ahead = row + ROWS_AHEAD + column / 4 % 4; /* a line of each of four rows in turn */
            if (ahead < count) __builtin_prefetch(rows[ahead] + column / 16 * 16);
            transpose_four(rows + row, column, to + column * TILE_ROWS);
        }
        for (size_t n = 0; n < 4 && row + n < count; n++) {
            if (row + n + ROWS_AHEAD < count) __builtin_prefetch(rows[row + n + ROWS_AHEAD] + width - 1);
            for (size_t rest = column; rest < width; rest++) to[rest * TILE_ROWS + n] = rows[row + n][rest];
        }
    }
}

/* Both add in the order of SciPy's products. */
static inline __attribute__((always_inline)) int sparse_product(const struct sparse_rows *s, float *by_input,
                                                                float *by_row, const int backward) {
    const int32_t *restrict columns = s->columns;
    const float *restrict values = s->values;
    const size_t count = s->value_count, inputs = s->inputs;
    size_t at = 0;
    for (size_t row = 0; row < s->rows; row++) {
        const size_t stop = (size_t)s->starts[row + 1];
        float own = backward ? by_row[row] : 0;
        if (stop > count) return 0;
        for (; at < stop; at++) {
            const size_t input = (size_t)columns[at];
            if (input >= inputs) return 0;
            if (at + VALUES_AHEAD < count)
                __builtin_prefetch((const void *)((uintptr_t)by_input + sizeof(float) * (size_t)columns[at + VALUES_AHEAD]));
            if (backward) by_input[input] += values[at] * own;
            else own += values[at] * by_input[input];
        }
        if (!backward) by_row[row] = own;
    }
    return 1;
}

int sparse_forward(const struct sparse_rows *s, const float *weights, float *sums) {
    return sparse_product(s, (float *)weights, sums, 0);
}

int sparse_backward(const struct sparse_rows *s, const float *deltas, float *gradient) {
    return sparse_product(s, gradient, (float *)deltas, 1);
}
