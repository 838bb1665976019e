/* Adam on one mini-batch after another. Included once per build, after pass.h.
 * Each weight goes through the float32 operations of optimizers/ in their order, so the bits are NumPy's. */

/* The mean gradient with its L2 penalty, from the summed one. */
INLINE float mean_slope(double summed, float weight, float gain, float batch_weight, float l2) {
    return l2 * weight + (float)summed * gain / batch_weight;
}

INLINE float adam_step(const struct training_rule *rule, float weight, float slope, float rate, float epsilon,
                       float *mean, float *square) {
    slope += rule->nudge * (float)((weight > 0.0f) - (weight < 0.0f));
    *mean = rule->momentum * *mean + rule->momentum_rest * slope;
    *square = rule->square_momentum * *square + rule->square_rest * slope * slope;
    return -rate * *mean / (__builtin_sqrtf(*square) + epsilon);
}

/* Steps each input's scale, and leaves in `growths` by what share it grew. */
static TARGET void step_scales(const struct training *t, const struct mini_batch *batch) {
    const struct training_rule rule = t->rule;
    const size_t inputs = (size_t)t->pass.sizes[0], units = (size_t)t->pass.sizes[1];
    const float batch_weight = (float)batch->weight, rate = batch->scale_rate, epsilon = batch->epsilon;
    float *restrict growths = t->growths, *restrict scales = t->scales;
    memset(growths, 0, inputs * sizeof(float));
    for (size_t unit = 0; unit < units; unit++) {
        const float *restrict weights = t->weights + unit * (inputs + 1);
        const double *restrict gradient = t->pass.gradient + unit * (inputs + 1);
        for (size_t n = 0; n < inputs; n++)
            growths[n] += mean_slope(gradient[n], weights[n], 1.0f, batch_weight, rule.l2) * weights[n];
    }
    for (size_t n = 0; n < inputs; n++) {
        const float old = scales[n], slope = growths[n] / old;
        const float step = adam_step(&rule, old, slope, rate, epsilon, t->scale_means + n, t->scale_squares + n);
        const float stepped = old + step - rule.scale_decay * old;
        scales[n] = rule.least_scale > stepped ? rule.least_scale : stepped;
        growths[n] = scales[n] / old - 1.0f;
    }
}

struct treatment {
    float gain, l2, decay;
};

/* The arrays never overlap, and the compiler needs to be told so before it uses vectors. */
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

INLINE void step_weights(const struct training *t, const struct mini_batch *batch, size_t first, size_t count,
                         struct treatment own, const int is_scaled) {
    const struct training_rule rule = t->rule;
    const float batch_weight = (float)batch->weight, rate = batch->rate, epsilon = batch->epsilon;
    const float *scales = t->scales, *growths = t->growths;
    float *weights = t->weights + first, *means = t->means + first, *squares = t->squares + first;
    float *gained = t->gained + first;
    double *gradient = t->pass.gradient + first;
    INDEPENDENT for (size_t n = 0; n < count; n++) {
        const float weight = weights[n], slope = mean_slope(gradient[n], weight, own.gain, batch_weight, own.l2);
        float step = adam_step(&rule, weight, slope, rate, epsilon, means + n, squares + n);
        if (is_scaled) step = scales[n] * step + weight * growths[n];
        weights[n] = weight + (step - own.decay * weight);
        gained[n] = weights[n] * own.gain;
        gradient[n] = 0;
    }
}

static TARGET void step_layers(const struct training *t, const struct mini_batch *batch) {
    size_t first = 0;
    for (int layer = 0; layer < t->pass.layers; layer++) {
        const size_t inputs = (size_t)t->pass.sizes[layer];
        const struct treatment own = {.gain = layer ? t->rule.gain : 1.0f, .l2 = t->rule.l2, .decay = t->rule.decay};
        for (int64_t unit = 0; unit < t->pass.sizes[layer + 1]; unit++, first += inputs + 1) {
            if (!layer && t->scales) step_weights(t, batch, first, inputs, own, 1);
            else step_weights(t, batch, first, inputs, own, 0);
            step_weights(t, batch, first + inputs, 1, (struct treatment){.gain = 1.0f}, 0);
        }
    }
    if (!t->averages) return;
    const float share = batch->average_share, *restrict weights = t->weights;
    float *restrict averages = t->averages;
    for (size_t n = 0; n < first; n++) averages[n] += share * (weights[n] - averages[n]);
}

TARGET void TRAIN(const struct training *t) {
    struct pass pass = t->pass;
    pass.weights = t->gained;
    pass.tiles = t->tiles;
    for (struct mini_batch *batch = t->batches; batch < t->batches + t->batch_count; batch++) {
        rows_to_tiles(t->rows + batch->first_row, batch->rows, (size_t)pass.sizes[0] + 2, t->tiles);
        pass.tile_count = (batch->rows + TILE_ROWS - 1) / TILE_ROWS;
        pass.drop_seed = batch->drop_seed;
        batch->loss = PASS(&pass);
        if (t->scales) step_scales(t, batch);
        step_layers(t, batch);
    }
}
