/* AVX2: 16 registers of 8 lanes. */
#if defined(__x86_64__)
#include <immintrin.h>

#define PASS pass_avx2
#define TRAIN train_avx2
#define NEAREST nearest_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define ACCUMULATORS 12
#define FMA(a, b, c) _mm256_fmadd_ps(a, b, c)
#define MAX(a, b) _mm256_max_ps(a, b)
#define MIN(a, b) _mm256_min_ps(a, b)
#include "nearest.h"
#include "pass.h"
#include "training.h"
#endif
