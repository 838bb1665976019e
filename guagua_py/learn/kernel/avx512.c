/* AVX-512: 32 registers of 16 lanes. */
#if defined(__x86_64__)
#include <immintrin.h>

#define PASS pass_avx512
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define ACCUMULATORS 24
#define FMA(a, b, c) _mm512_fmadd_ps(a, b, c)
#define MAX(a, b) _mm512_max_ps(a, b)
#define MIN(a, b) _mm512_min_ps(a, b)
#include "pass.h"
#endif
