/* AVX-512: 32 registers of 16 lanes. */
#if defined(__x86_64__)
#include <immintrin.h>

#define PASS pass_avx512
#define TRAIN train_avx512
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define ACCUMULATORS 24
#define FMA(a, b, c) _mm512_fmadd_ps(a, b, c)
#define MAX(a, b) _mm512_max_ps(a, b)
#define MIN(a, b) _mm512_min_ps(a, b)
#define LOAD_EIGHT(from) _mm256_castps_pd(_mm256_loadu_ps(from))
#define LOAD_TWICE(from) _mm512_castpd_ps(_mm512_broadcast_f64x4(LOAD_EIGHT(from)))
#define LOAD_PAIR(low, high) \
    _mm512_castpd_ps(_mm512_insertf64x4(_mm512_castpd256_pd512(LOAD_EIGHT(low)), LOAD_EIGHT(high), 1))
#include "pass.h"
#include "training.h"
#endif
