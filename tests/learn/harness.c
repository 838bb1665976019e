/* Runs one build of the kernel without Python: cases in on stdin, results out on stdout. Every buffer has
 * its exact size, so that a sanitizer sees any access beyond it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

static void *take(size_t bytes) {
    void *buffer = malloc(bytes);
    if (fread(buffer, 1, bytes, stdin) != bytes) exit(2);
    return buffer;
}

#ifdef NEAREST_BUILD
static int cluster(void) {
    struct { int32_t rows, width, count; } c;
    while (fread(&c, sizeof c, 1, stdin) == 1) {
        const size_t row_bytes = c.width * sizeof(float), panels = (c.count + CENTRES_ABREAST - 1) / CENTRES_ABREAST;
        void *points = take(c.rows * row_bytes), *weights = take(c.rows * sizeof(float));
        void *centres = take(c.count * row_bytes), *packed = take(panels * CENTRES_ABREAST * (row_bytes + 4));
        struct clustering step = {
            .rows = c.rows, .width = c.width, .centre_count = c.count, .points = points, .centres = centres,
            .panels = packed, .weights = weights, .sums = calloc(c.count, row_bytes),
            .totals = calloc(c.count + 1, sizeof(double)),
            .which = malloc(c.rows * sizeof(int32_t)), .distances = malloc(c.rows * sizeof(float)),
        };
        NEAREST_BUILD(&step);
        fwrite(step.which, sizeof(int32_t), c.rows, stdout);
        fwrite(step.distances, sizeof(float), c.rows, stdout);
        fwrite(step.sums, row_bytes, c.count, stdout);
        fwrite(step.totals, sizeof(double), c.count + 1, stdout);
        void *buffers[] = {points, weights, centres, packed, step.sums, step.totals, step.which, step.distances};
        for (size_t n = 0; n < sizeof buffers / sizeof *buffers; n++) free(buffers[n]);
    }
    return 0;
}
#endif

static int train(void) {
    struct { int32_t layers, activation, head, rows, batches, tiles; float flat_spot; uint32_t drop_below; } c;
    while (fread(&c, sizeof c, 1, stdin) == 1) {
        int64_t *sizes = take((c.layers + 1) * sizeof *sizes);
        size_t bytes = 0, width = sizes[0] + 2, input_bytes = sizes[0] * sizeof(float);
        for (int n = 0; n < c.layers; n++) bytes += (sizes[n] + 1) * sizes[n + 1] * sizeof(float);
        struct training_rule *rule = take(sizeof *rule);
        float *block = take(c.rows * width * sizeof(float));
        const float **rows = malloc(c.rows * sizeof *rows);
        for (int n = 0; n < c.rows; n++) rows[n] = block + n * width;
        struct training t = {
            .pass = {.layers = c.layers, .sizes = sizes, .targets = 1, .activation = c.activation, .head = c.head,
                     .flat_spot = c.flat_spot, .drop_below = c.drop_below, .gradient = calloc(2, bytes),
                     .scratch = malloc(scratch_floats(c.layers, sizes) * sizeof(float))},
            .rule = *rule, .rows = rows, .batch_count = c.batches, .growths = malloc(input_bytes),
            .tiles = malloc(c.tiles * width * TILE_ROWS * sizeof(float)),
        };
        t.batches = take(c.batches * sizeof *t.batches);
        t.gained = take(bytes);
        float **arrays[] = {&t.weights, &t.means, &t.squares, &t.averages, &t.scales, &t.scale_means, &t.scale_squares};
        for (int n = 0; n < 7; n++) *arrays[n] = take(n < 4 ? bytes : input_bytes);
        TRAINING_BUILD(&t);
        fwrite(t.batches, sizeof *t.batches, c.batches, stdout);
        for (int n = 0; n < 7; n++) fwrite(*arrays[n], 1, n < 4 ? bytes : input_bytes, stdout), free(*arrays[n]);
        void *buffers[] = {sizes, rule, block, rows, t.pass.gradient, t.pass.scratch, t.growths, t.tiles, t.batches, t.gained};
        for (size_t n = 0; n < sizeof buffers / sizeof *buffers; n++) free(buffers[n]);
    }
    return 0;
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1 && !strcmp(arguments[1], "train")) return train();
#ifdef NEAREST_BUILD
    if (argument_count > 1) return cluster();
#endif
    struct { int32_t layers, targets, activation, head, tiles; float flat_spot; uint32_t drop_below, drop_seed; } c;
    while (fread(&c, sizeof c, 1, stdin) == 1) {
        int64_t *sizes = take((c.layers + 1) * sizeof *sizes);
        size_t weight_count = 0, logit_count = c.tiles * sizes[c.layers] * TILE_ROWS;
        for (int n = 0; n < c.layers; n++) weight_count += (sizes[n] + 1) * sizes[n + 1];
        float *weights = take(weight_count * sizeof(float));
        float *tiles = take(c.tiles * (sizes[0] + c.targets + 1) * TILE_ROWS * sizeof(float));
        struct pass pass = {
            .layers = c.layers, .sizes = sizes, .targets = c.targets, .activation = c.activation,
            .head = c.head, .flat_spot = c.flat_spot, .weights = weights, .tiles = tiles,
            .drop_below = c.drop_below, .drop_seed = c.drop_seed,
            .tile_count = c.tiles, .gradient = calloc(weight_count, sizeof(double)),
            .logits = malloc(logit_count * sizeof(float)),
            .scratch = malloc(scratch_floats(c.layers, sizes) * sizeof(float)),
        };
        double loss = BUILD(&pass);
        fwrite(&loss, sizeof loss, 1, stdout);
        fwrite(pass.gradient, sizeof(double), weight_count, stdout);
        fwrite(pass.logits, sizeof(float), logit_count, stdout);
        void *buffers[] = {sizes, weights, tiles, pass.gradient, pass.logits, pass.scratch};
        for (size_t n = 0; n < sizeof buffers / sizeof *buffers; n++) free(buffers[n]);
    }
    return 0;
}
