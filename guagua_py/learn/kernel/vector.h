/* Lane-wise maths from correctly rounded operations alone, so that it is the same on every CPU.
 * A build defines LANES, TARGET, FMA, and MAX and MIN (which return their second argument on NaN). */
#include "kernel.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef float loose_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16)));

INLINE vec load(const float *from) { return *(const loose_vec *)from; }
INLINE void store(float *to, vec value) { *(loose_vec *)to = value; }
INLINE vec splat(float value) { return value - (vec){0}; }
INLINE vec keep_where(ints mask, vec value) { return (vec)((ints)value & mask); }
INLINE vec choose(ints mask, vec yes, vec no) { return (vec)(((ints)yes & mask) | ((ints)no & ~mask)); }
INLINE vec magnitude(vec value) { return (vec)((bits)value & 0x7fffffffu); }

/* Further out, products of deltas would be denormal, which many CPUs compute very slowly. */
#define EXP_LIMIT 30.0f
#define LN2 0.69314718f

/* e^x = 2^n e^r with |r| <= ln(2)/2, where six Taylor terms reach float32 precision. */
INLINE vec exponential(vec x) {
    const float rounder = 12582912.0f + 127.0f; /* 1.5 * 2^23: leaves n + 127 in the low bits */
    x = MIN(splat(EXP_LIMIT), MAX(splat(-EXP_LIMIT), x));
    vec rounded = FMA(x, splat(1.44269504f), splat(rounder));
    vec r = FMA(rounded - rounder, splat(-LN2), x);
    vec series = FMA(r, splat(1.0f / 720), splat(1.0f / 120));
    series = FMA(r, series, splat(1.0f / 24));
    series = FMA(r, series, splat(1.0f / 6));
    series = FMA(r, series, splat(0.5f));
    series = FMA(r, series, splat(1.0f));
    series = FMA(r, series, splat(1.0f));
    return series * (vec)((bits)rounded << 23);
}

/* For x >= 1: x = 2^n m with m near 1, and ln(m) = 2 atanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x) {
    const uint32_t root_of_half = 0x3f3504f3u;
    bits n = ((bits)x - root_of_half) >> 23;
    vec m = (vec)((bits)x - (n << 23));
    vec s = (m - 1.0f) / (m + 1.0f), square = s * s;
    vec series = FMA(square, splat(2.0f / 9), splat(2.0f / 7));
    series = FMA(square, series, splat(2.0f / 5));
    series = FMA(square, series, splat(2.0f / 3));
    series = FMA(square, series, splat(2.0f));
    return FMA(__builtin_convertvector((ints)n, vec), splat(LN2), s * series);
}

INLINE vec sigmoid(vec z) { return 1.0f / (1.0f + exponential(-z)); }

/* A sum over rows keeps SUM_LANES running sums, which a narrower build holds in several parts. They are
 * added by halving: lane i with i + 8, then with i + 4, i + 2 and i + 1. */
#define PARTS (SUM_LANES / LANES)

INLINE quad halve_to_quad(const vec part[PARTS]) {
#if LANES == 4
    return (part[0] + part[2]) + (part[1] + part[3]);
#else
    typedef float octet __attribute__((vector_size(32)));
#if LANES == 8
    octet half = part[0] + part[1];
#else
    union { vec whole; octet half[2]; } wide = {part[0]};
    octet half = wide.half[0] + wide.half[1];
#endif
    return (quad){half[0], half[1], half[2], half[3]} + (quad){half[4], half[5], half[6], half[7]};
#endif
}

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef int32_t quad_order __attribute__((vector_size(16)));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_order){__VA_ARGS__})
#endif

/* The last two halvings of four sums at once. */
INLINE quad halve_four(quad a, quad b, quad c, quad d) {
    quad ab = SHUFFLE(a, b, 0, 1, 4, 5) + SHUFFLE(a, b, 2, 3, 6, 7);
    quad cd = SHUFFLE(c, d, 0, 1, 4, 5) + SHUFFLE(c, d, 2, 3, 6, 7);
    return SHUFFLE(ab, cd, 0, 2, 4, 6) + SHUFFLE(ab, cd, 1, 3, 5, 7);
}

/* The sum of one column over all rows of a group; `stride` leads from tile to tile. */
INLINE float sum_rows(const float *column, size_t stride, size_t tiles) {
    vec part[PARTS] = {{0}};
    for (size_t tile = 0; tile < tiles; tile++)
        UNROLLED for (int v = 0; v < TILE_ROWS / LANES; v++)
            part[v % PARTS] += load(column + tile * stride + v * LANES);
    quad sums = halve_to_quad(part);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}
