/* Lane-wise maths from correctly rounded operations alone, so that it is the same on every CPU.
 * A build defines LANES, TARGET, FMA, and MAX and MIN (which return their second argument on NaN). */
#pragma once
#include "kernel.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#define LINE_BYTES 64

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef float loose_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

INLINE vec load(const float *from) { return *(const loose_vec *)from; }
INLINE void store(float *to, vec value) { *(loose_vec *)to = value; }
INLINE vec splat(float value) { return value - (vec){0}; }
INLINE vec keep_where(ints mask, vec value) { return (vec)((ints)value & mask); }
INLINE vec choose(ints mask, vec yes, vec no) { return (vec)(((ints)yes & mask) | ((ints)no & ~mask)); }
INLINE vec magnitude(vec value) { return (vec)((bits)value & 0x7fffffffu); }

/* Further out, products of deltas would be denormal, which many CPUs compute very slowly. */
#define EXP_LIMIT 30.0f
#define LN2 0.69314718f

/* e^x = 2^n e^r with |r| <= ln(2)/2, where the minimax polynomial of degree 5 errs by 9e-8 at most. */
INLINE vec exponential(vec x) {
    const float rounder = 12582912.0f + 127.0f; /* 1.5 * 2^23: leaves n + 127 in the low bits */
    x = MIN(splat(EXP_LIMIT), MAX(splat(-EXP_LIMIT), x));
    vec rounded = FMA(x, splat(1.44269504f), splat(rounder));
    vec r = FMA(rounded - rounder, splat(-LN2), x);
    vec series = FMA(r, splat(0.00829030621f), splat(0.0418979761f));
    series = FMA(r, series, splat(0.166676366f));
    series = FMA(r, series, splat(0.499991492f));
    series = FMA(r, series, splat(0.999999707f));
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
