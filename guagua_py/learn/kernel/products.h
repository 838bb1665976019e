/* The three matrix products of a layer, blocked for the registers of a build. Blocking decides only
 * which sums advance together, never the order within a sum. */
#include "vector.h"

#define TILE_VECS (TILE_ROWS / LANES)
#define MAX_UNITS 6
#define OUTER_INPUTS 4
#define OUTER_UNITS (ACCUMULATORS / OUTER_INPUTS)
#define LINE_FLOATS 16

/* The next group's rows, fetched a few cache lines at a time between blocks of arithmetic. */
struct lookahead {
    const float *next, *end;
    size_t burst;
};

INLINE void fetch_ahead(struct lookahead *ahead) {
    const float *next = ahead->next, *end = ahead->end;
    for (size_t left = ahead->burst; left && next < end; left--, next += LINE_FLOATS)
        __builtin_prefetch(next, 0, 2);
    ahead->next = next;
}

/* Spreads the fetching over the first layer's blocks. With a unit or two, memory is the limit anyway,
 * and the CPU's own prefetcher does better. */
INLINE size_t burst_lines(size_t inputs, size_t units, int with_gradient) {
    if (units <= 2) return 0;
    size_t lines = inputs * GROUP_TILES * TILE_ROWS / LINE_FLOATS;
    size_t blocks = with_gradient ? inputs * units : GROUP_TILES * TILE_VECS * units;
    return lines * ACCUMULATORS / blocks + 1;
}

INLINE vec slope(vec output, enum activation activation, float flat_spot) {
    if (activation == RELU) return keep_where(output > 0.0f, splat(1.0f)) + flat_spot;
    return FMA(-output, output, activation == SIGMOID ? output : splat(1.0f)) + flat_spot;
}

/* out[unit] = sum over k of weight(unit, k) * in[k], for the rows of one tile. */
struct product {
    const float *weights, *in;
    float *out;
    size_t units, depth;
    size_t weight_row; /* floats in one row of the layer's weights */
    enum activation activation;
    float flat_spot;
    struct lookahead *ahead;
};

/* Forward, a sum starts from the bias. Backward, the weights are read transposed, and the sum times
 * the activation's slope replaces the activation. */
INLINE void product_block(const struct product *p, size_t first, const int units, const int backward) {
    const int fit = ACCUMULATORS / units, power = fit >= 8 ? 8 : fit >= 4 ? 4 : 2;
    const int vecs = power < TILE_VECS ? power : TILE_VECS;
    const size_t unit_step = backward ? 1 : p->weight_row, depth_step = backward ? p->weight_row : 1;
    const size_t depth = p->depth;
    const float *weights = p->weights + first * unit_step;
    ROLLED for (int row = 0; row < TILE_ROWS; row += vecs * LANES) {
        vec sum[MAX_UNITS][8];
        fetch_ahead(p->ahead);
        UNROLLED for (int u = 0; u < units; u++)
            UNROLLED for (int v = 0; v < vecs; v++)
                sum[u][v] = splat(backward ? 0.0f : weights[u * unit_step + depth]);
        const float *in = p->in + row;
        for (size_t k = 0; k < depth; k++, in += TILE_ROWS)
            UNROLLED for (int u = 0; u < units; u++) {
                vec weight = splat(weights[u * unit_step + k * depth_step]);
                UNROLLED for (int v = 0; v < vecs; v++)
                    sum[u][v] = FMA(weight, load(in + v * LANES), sum[u][v]);
            }
        float *out = p->out + first * TILE_ROWS + row;
        const enum activation activation = p->activation;
        const float flat_spot = p->flat_spot;
        UNROLLED for (int u = 0; u < units; u++)
            UNROLLED for (int v = 0; v < vecs; v++) {
                float *at = out + u * TILE_ROWS + v * LANES;
                store(at, backward ? sum[u][v] * slope(load(at), activation, flat_spot) : sum[u][v]);
            }
    }
}

/* Blocks of even size: a small last block would leave the FMA units waiting on each other. */
INLINE size_t next_block(size_t left, size_t largest) {
    size_t blocks = (left + largest - 1) / largest;
    return (left + blocks - 1) / blocks;
}

INLINE void product(const struct product *p, const int backward) {
    for (size_t first = 0, units; first < p->units; first += units)
        switch (units = next_block(p->units - first, MAX_UNITS)) {
            case 1: product_block(p, first, 1, backward); break;
            case 2: product_block(p, first, 2, backward); break;
            case 3: product_block(p, first, 3, backward); break;
            case 4: product_block(p, first, 4, backward); break;
            case 5: product_block(p, first, 5, backward); break;
            default: product_block(p, first, 6, backward);
        }
}

static TARGET __attribute__((noinline)) void forward_product(const struct product *p) { product(p, 0); }
static TARGET __attribute__((noinline)) void backward_product(const struct product *p) { product(p, 1); }

/* gradient[unit][input] += sum over a group's rows of deltas[unit] * in[input]. */
struct outer_product {
    const float *in, *deltas;
    double *gradient;
    size_t inputs, units, tiles;
    size_t in_stride; /* floats from tile to tile */
    struct lookahead *ahead;
};

/* With fewer than four inputs left, the last is computed again and the copies are dropped. */
INLINE void outer_block(const struct outer_product *p, size_t input, size_t unit, const int units,
                        const size_t inputs) {
    vec parts[OUTER_UNITS][OUTER_INPUTS][PARTS];
    const size_t in_stride = p->in_stride, delta_stride = p->units * TILE_ROWS, tiles = p->tiles;
    UNROLLED for (int part = 0; part < PARTS; part++) {
        vec sum[OUTER_UNITS][OUTER_INPUTS];
        UNROLLED for (int u = 0; u < units; u++)
            UNROLLED for (int i = 0; i < OUTER_INPUTS; i++) sum[u][i] = splat(0.0f);
        for (size_t tile = 0; tile < tiles; tile++) {
            const float *in = p->in + tile * in_stride + input * TILE_ROWS + part * LANES;
            const float *deltas = p->deltas + tile * delta_stride + unit * TILE_ROWS + part * LANES;
            ROLLED for (int row = 0; row < TILE_ROWS; row += SUM_LANES)
                UNROLLED for (size_t i = 0; i < OUTER_INPUTS; i++) {
                    vec x = load(in + (i < inputs ? i : inputs - 1) * TILE_ROWS + row);
                    UNROLLED for (int u = 0; u < units; u++)
                        sum[u][i] = FMA(x, load(deltas + u * TILE_ROWS + row), sum[u][i]);
                }
        }
        UNROLLED for (int u = 0; u < units; u++)
            UNROLLED for (int i = 0; i < OUTER_INPUTS; i++) parts[u][i][part] = sum[u][i];
    }
    UNROLLED for (int u = 0; u < units; u++) {
        quad sums = halve_four(halve_to_quad(parts[u][0]), halve_to_quad(parts[u][1]),
                               halve_to_quad(parts[u][2]), halve_to_quad(parts[u][3]));
        double *gradient = p->gradient + (unit + u) * (p->inputs + 1) + input;
        typedef double wide_quad __attribute__((vector_size(32), aligned(8), may_alias));
        if (inputs == OUTER_INPUTS) *(wide_quad *)gradient += (wide_quad){sums[0], sums[1], sums[2], sums[3]};
        else for (size_t i = 0; i < inputs; i++) gradient[i] += sums[i];
    }
}

INLINE void outer_blocks(const struct outer_product *p, size_t input, const size_t inputs) {
    for (size_t unit = 0, units; unit < p->units; unit += units) {
        fetch_ahead(p->ahead);
        switch (units = next_block(p->units - unit, OUTER_UNITS)) {
            case 1: outer_block(p, input, unit, 1, inputs); break;
            case 2: outer_block(p, input, unit, 2, inputs); break;
#if OUTER_UNITS == 6
            case 3: outer_block(p, input, unit, 3, inputs); break;
            case 4: outer_block(p, input, unit, 4, inputs); break;
            case 5: outer_block(p, input, unit, 5, inputs); break;
#endif
            default: outer_block(p, input, unit, OUTER_UNITS, inputs);
        }
    }
}

static TARGET __attribute__((noinline)) void add_gradient(const struct outer_product *p) {
    size_t input = 0;
    for (; input + OUTER_INPUTS <= p->inputs; input += OUTER_INPUTS)
        outer_blocks(p, input, OUTER_INPUTS);
    if (input < p->inputs) outer_blocks(p, input, p->inputs - input);
    for (size_t unit = 0; unit < p->units; unit++)
        p->gradient[unit * (p->inputs + 1) + p->inputs] +=
            sum_rows(p->deltas + unit * TILE_ROWS, p->units * TILE_ROWS, p->tiles);
}
