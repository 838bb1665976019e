/* What every build of the fused kernel takes. Needs no Python, so that tests can cross-compile it. */
#ifndef GUAGUA_KERNEL_H
#define GUAGUA_KERNEL_H

#include <stddef.h>
#include <stdint.h>

/* These three fix the order of additions, so changing one changes every model's bytes. */
#define TILE_ROWS 64
#define GROUP_TILES 4 /* rows are summed in float32 within a group, and groups in float64 */
#define SUM_LANES 8

#define MAX_LAYERS 256

/* In the order of the enums in network.py. */
enum activation { SIGMOID, TANH, RELU };
enum head { LINEAR_SQUARED, SIGMOID_SQUARED, SIGMOID_LOG, SOFTMAX_LOG };

struct pass {
    int layers;           /* weight layers */
    const int64_t *sizes; /* layers + 1 widths, the input's first */
    int targets;          /* one per output, or one that holds the number of the right output */
    enum activation activation;
    enum head head;
    float flat_spot;
    uint32_t drop_below;  /* a hidden unit is dropped for a row whose hash is lower; 0 drops none */
    uint32_t drop_seed;
    const float *weights; /* per layer [unit][input + 1], bias last */
    const float *tiles;   /* [tile][inputs, then targets, then row weight][TILE_ROWS] */
    size_t tile_count;
    double *gradient;     /* added to; NULL skips the backward half */
    float *logits;        /* [tile][output][TILE_ROWS]; may be NULL */
    float *scratch;       /* scratch_floats() of them */
};

static inline size_t scratch_floats(int layers, const int64_t *sizes) {
    size_t units = 1; /* one row for the losses */
    for (int layer = 1; layer <= layers; layer++) units += (size_t)sizes[layer];
    return units * GROUP_TILES * TILE_ROWS;
}

/* Each returns the weighted sum of the rows' losses. */
typedef double kernel_build(const struct pass *);
kernel_build pass_avx512, pass_avx2, pass_neon;

#endif
