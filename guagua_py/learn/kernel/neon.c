/* NEON: 32 registers of 4 lanes. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define PASS pass_neon
#define TRAIN train_neon
#define NEAREST nearest_neon
#define TARGET
#define LANES 4
#define ACCUMULATORS 24
#define FMA(a, b, c) vfmaq_f32(c, a, b)
/* NEON's own max and min treat NaN and -0 differently from x86's. */
#define MAX(a, b) vbslq_f32(vcgtq_f32(a, b), a, b)
#define MIN(a, b) vbslq_f32(vcltq_f32(a, b), a, b)
#include "nearest.h"
#include "pass.h"
#include "training.h"
#endif
