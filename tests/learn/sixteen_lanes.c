/* The AVX-512 build's lanes and blocking in plain C, for CPUs that cannot run the build itself. */
#define PASS pass_avx512
#define TRAIN train_avx512
#define TARGET
#define LANES 16
#define ACCUMULATORS 24

typedef float lanes __attribute__((vector_size(64)));
#define LANEWISE(name, expression)                                       \
    static __attribute__((noinline)) lanes name(lanes a, lanes b, lanes c) { \
        for (int n = 0; n < LANES; n++) c[n] = expression;               \
        return c;                                                        \
    }
LANEWISE(FMA, __builtin_fmaf(a[n], b[n], c[n]))
LANEWISE(larger, a[n] > b[n] ? a[n] : b[n])
LANEWISE(smaller, a[n] < b[n] ? a[n] : b[n])
#define MAX(a, b) larger(a, b, a)
#define MIN(a, b) smaller(a, b, a)

static __attribute__((noinline)) lanes LOAD_PAIR(const float *low, const float *high) {
    lanes pair = {0};
    for (int n = 0; n < LANES; n++) pair[n] = n < 8 ? low[n] : high[n - 8];
    return pair;
}
#define LOAD_TWICE(from) LOAD_PAIR(from, from)

#include "pass.h"
#include "training.h"
