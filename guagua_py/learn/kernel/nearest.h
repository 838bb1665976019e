/* A step of k-means over rows of points: the nearest centre, the distance to it, and the clusters' sums.
 * Written for 4 or 8 lanes; a CPU with AVX-512 runs the AVX2 build. */
#include <math.h>

#include "vector.h"

#define CENTRE_VECS (CENTRES_ABREAST / LANES)
#define POINTS_AT_ONCE (ACCUMULATORS / CENTRE_VECS)

/* Closeness is x·c - c·c/2. The first of equally close centres wins. */
INLINE void find_nearest(const struct clustering *c, size_t first, const int count) {
    const size_t width = c->width;
    const float *points = c->points + first * width;
    float best[POINTS_AT_ONCE];
    for (size_t centre = 0; centre < c->centre_count; centre += CENTRES_ABREAST) {
        const float *panel = c->panels + centre * (width + 1);
        vec sum[POINTS_AT_ONCE][CENTRE_VECS];
        UNROLLED for (int p = 0; p < count; p++)
            UNROLLED for (int v = 0; v < CENTRE_VECS; v++) sum[p][v] = load(panel + width * CENTRES_ABREAST + v * LANES);
        for (size_t input = 0; input < width; input++, panel += CENTRES_ABREAST) {
            __builtin_prefetch((const void *)((uintptr_t)points + (2 * width + input) * count * sizeof(float)));
            UNROLLED for (int p = 0; p < count; p++) {
                vec x = splat(points[p * width + input]);
                UNROLLED for (int v = 0; v < CENTRE_VECS; v++) sum[p][v] = FMA(x, load(panel + v * LANES), sum[p][v]);
            }
        }
        float closeness[POINTS_AT_ONCE][CENTRES_ABREAST];
        UNROLLED for (int p = 0; p < count; p++)
            UNROLLED for (int v = 0; v < CENTRE_VECS; v++) store(closeness[p] + v * LANES, sum[p][v]);
        ROLLED for (int p = 0; p < count; p++) {
            float top = centre ? best[p] : -INFINITY;
            int32_t which = centre ? c->which[first + p] : 0;
            UNROLLED for (int n = 0; n < CENTRES_ABREAST; n++) { /* without a branch, which would be a guess */
                which ^= (which ^ (int32_t)(centre + n)) & -(int32_t)(closeness[p][n] > top);
                top = closeness[p][n] > top ? closeness[p][n] : top;
            }
            best[p] = top, c->which[first + p] = which;
        }
    }
}

/* From the differences, so a point on its centre gets exactly zero. */
INLINE void measure_and_add(const struct clustering *c, size_t row, const int adds) {
    const size_t width = c->width, whole = width - width % SUM_LANES, at = (size_t)c->which[row] * width;
    const float *point = c->points + row * width, *centre = c->centres + at, weight = adds ? c->weights[row] : 0;
    float *sums = adds ? c->sums + at : NULL, lanes[SUM_LANES];
    for (size_t part = 0; part < SUM_LANES; part += LANES) {
        vec squares = {0};
        for (size_t input = part; input < whole; input += SUM_LANES) {
            const vec x = load(point + input), gap = x - load(centre + input);
            squares = FMA(gap, gap, squares);
            if (adds) store(sums + input, FMA(x, splat(weight), load(sums + input)));
        }
        store(lanes + part, squares);
    }
    float distance = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
    ROLLED for (size_t input = whole; input < width; input++) {
        const float gap = point[input] - centre[input];
        distance = __builtin_fmaf(gap, gap, distance);
        if (adds) sums[input] = __builtin_fmaf(point[input], weight, sums[input]);
    }
    c->distances[row] = distance;
    if (adds) c->totals[c->which[row]] += weight, c->totals[c->centre_count] += (double)distance * weight;
}

TARGET void NEAREST(const struct clustering *c) {
    for (size_t row = 0, stop; row < c->rows;) {
        if ((stop = row + POINTS_AT_ONCE) <= c->rows) find_nearest(c, row, POINTS_AT_ONCE);
        else find_nearest(c, row, 1), stop = row + 1;
        for (; row < stop; row++) c->sums ? measure_and_add(c, row, 1) : measure_and_add(c, row, 0);
    }
}
