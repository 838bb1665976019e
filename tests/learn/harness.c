/* Runs one build of the kernel without Python: cases in on stdin, results out on stdout. Every buffer has
 * its exact size, so that a sanitizer sees any access beyond it. */
#include <stdio.h>
#include <stdlib.h>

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

int main(int argument_count, char **arguments) {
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
