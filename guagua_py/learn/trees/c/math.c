/* The C library's exp and log differ between hosts in their last bits. These use + - * / alone. */
#include "trees.h"

static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33, LOG2_E = 0x1.71547652b82fep0;
static const double ROUNDER = 0x1.8p52; /* adding it leaves the nearest integer in the lowest bits */
static const uint64_t ROOT_OF_HALF_BITS = 0x3fe6a09e667f3bcd, ONE_BITS = 0x3ff0000000000000;

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

VECTORISED void portable_exp(const double *values, double *out, ptrdiff_t count) {
    static const double factorials[] = {1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800};
    for (ptrdiff_t i = 0; i < count; i++) {
        double x = values[i];
        x = x < -700 ? -700 : x;
        x = x > 700 ? 700 : x;
        double shifted = x * LOG2_E + ROUNDER;
        double exponent = shifted - ROUNDER;
        double rest = x - exponent * LN2_HIGH - exponent * LN2_LOW;
        double square = rest * rest;
        double even = 0, odd = 0; /* two short chains are quicker than one long one */
#pragma GCC unroll 6
        for (int power = 10; power >= 0; power -= 2) {
            even = even * square + 1 / factorials[power];
            odd = odd * square + 1 / factorials[power + 1];
        }
        out[i] = (even + odd * rest) * double_of((bits_of(shifted) << 52) + ONE_BITS);
    }
}

VECTORISED void portable_log(const double *values, double *out, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint64_t bits = bits_of(values[i] < 1e-300 ? 1e-300 : values[i]);
        uint64_t biased_exponent = (bits + (ONE_BITS - ROOT_OF_HALF_BITS)) >> 52;
        double mantissa = double_of(bits - (biased_exponent << 52) + ONE_BITS);
        double exponent = double_of(bits_of(ROUNDER) + biased_exponent) - (ROUNDER + 1023);
        double ratio = (mantissa - 1) / (mantissa + 1);
        double square = ratio * ratio;
        double series = 0;
#pragma GCC unroll 9
        for (int power = 17; power > 0; power -= 2) series = series * square + 2.0 / power;
        out[i] = exponent * LN2_HIGH + (series * ratio + exponent * LN2_LOW);
    }
}

VECTORISED void expand_log_loss(const double *restrict log_odds, const double *restrict targets, ptrdiff_t count,
                                double *restrict errors, double *restrict gradients, double *restrict hessians) {
    enum { ROWS_IN_CACHE = 512 };
    double odds[ROWS_IN_CACHE], totals[ROWS_IN_CACHE];
    for (ptrdiff_t start = 0; start < count; start += ROWS_IN_CACHE) {
        ptrdiff_t rows = count - start < ROWS_IN_CACHE ? count - start : ROWS_IN_CACHE;
        portable_exp(log_odds + start, odds, rows);
        for (ptrdiff_t i = 0; i < rows; i++) {
            totals[i] = 1 + odds[i];
            double negative_share = 1 / totals[i];
            double share = odds[i] * negative_share;
            gradients[start + i] = share - targets[start + i];
            hessians[start + i] = share * negative_share;
        }
        portable_log(totals, errors + start, rows);
        for (ptrdiff_t i = start; i < start + rows; i++) errors[i] -= targets[i] * log_odds[i];
    }
}
