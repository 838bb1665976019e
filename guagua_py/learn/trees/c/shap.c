/* This is TreeSHAP by quadrature, for many rows at once. explanation/shap.py derives it. */
#include "trees.h"

enum { BLOCK_ROWS = 64 };

typedef double Lane[BLOCK_ROWS];

/* Each edge from the root to the present node has a level. The first level stands for no edge. */
typedef struct {
    const Edge *edge;
    double cover;
    Lane follows; /* This is 1 where a row takes all edges of the player so far, and otherwise 0. */
    Lane *products, *sums; /* Each point of the rule has a lane of both. */
} Level;

typedef struct {
    const uint8_t *by_feature;
    ptrdiff_t rows;
    const Split *splits;
    const QuadraturePoint *rule;
    ptrdiff_t points;
    Level *levels;
    double *out;
    ptrdiff_t start, count; /* These rows are the block. */
} Walk;

INLINE void descend(const Walk *walk, const Edge *edge) {
    Level *level = &walk->levels[edge->depth];
    const Level *earlier = &walk->levels[edge->earlier_depth];
    const Split *split = &walk->splits[edge->split];
    const uint8_t *column = walk->by_feature + edge->feature * walk->rows + walk->start;
    const double *restrict followed = earlier->follows;
    double *restrict follows = level->follows;
    const double cover = edge->cover, value = edge->value;
    const int is_right = edge->is_right;
    const ptrdiff_t count = walk->count;
    level->edge = edge;
    level->cover = cover;
    if (is_set(split))
        for (ptrdiff_t i = 0; i < count; i++) follows[i] = followed[i] * (in_set(split, column[i]) ^ is_right);
    else
        for (ptrdiff_t i = 0; i < count; i++) follows[i] = followed[i] * (in_range(split, column[i]) ^ is_right);
    const double if_gone = cover / earlier->cover;
    for (ptrdiff_t point = 0; point < walk->points; point++) {
        const double t = walk->rule[point].position;
        const double before = t + earlier->cover * (1 - t);
        const double if_follows = (t + cover * (1 - t)) / before, if_leaves = cover * (1 - t) / before;
        const double *restrict above = level[-1].products[point];
        double *restrict products = level->products[point], *restrict sums = level->sums[point];
        INDEPENDENT_ITERATIONS
        for (ptrdiff_t i = 0; i < count; i++) {
            double otherwise = followed[i] != 0 ? if_leaves : if_gone;
            products[i] = above[i] * (follows[i] != 0 ? if_follows : otherwise);
            sums[i] = products[i] * value;
        }
    }
}

INLINE void ascend(const Walk *walk, const Level *level) {
    const Level *earlier = &walk->levels[level->edge->earlier_depth];
    const double *restrict follows = level->follows;
    const ptrdiff_t count = walk->count;
    Lane total = {0};
    for (ptrdiff_t point = 0; point < walk->points; point++) {
        const double t = walk->rule[point].position, weight = walk->rule[point].weight;
        const double before = (1 - earlier->cover) / (t + earlier->cover * (1 - t));
        const double if_follows = weight * ((1 - level->cover) / (t + level->cover * (1 - t)) - before);
        const double if_leaves = weight * (-1 / (1 - t) - before);
        const double *restrict sums = level->sums[point];
        double *restrict above = level[-1].sums[point];
        INDEPENDENT_ITERATIONS
        for (ptrdiff_t i = 0; i < count; i++) {
            total[i] += sums[i] * (follows[i] != 0 ? if_follows : if_leaves);
            above[i] += sums[i];
        }
    }
    double *restrict out = walk->out + level->edge->player * walk->rows + walk->start;
    for (ptrdiff_t i = 0; i < count; i++) out[i] += total[i] * earlier->follows[i];
}

VECTORISED static void walk_block(const Walk *walk, const Edge *edges, ptrdiff_t edge_count) {
    int32_t depth = 0;
    for (const Edge *edge = edges; edge < edges + edge_count; edge++) {
        for (; depth >= edge->depth; depth--) ascend(walk, &walk->levels[depth]);
        descend(walk, edge);
        depth++;
    }
    for (; depth > 0; depth--) ascend(walk, &walk->levels[depth]);
}

int add_shap_values(const uint8_t *by_feature, ptrdiff_t rows, const Split *splits, const Edge *edges,
                    ptrdiff_t edge_count, const QuadraturePoint *rule, ptrdiff_t points, double *out) {
    int32_t deepest = 0;
    for (ptrdiff_t i = 0; i < edge_count; i++) deepest = edges[i].depth > deepest ? edges[i].depth : deepest;
    Level *levels = malloc((size_t)(deepest + 1) * sizeof *levels);
    Lane *lanes = calloc((size_t)(deepest + 1) * 2 * (size_t)points, sizeof *lanes);
    int has_memory = levels && lanes;
    if (has_memory) {
        for (int32_t depth = 0; depth <= deepest; depth++) {
            levels[depth].products = lanes + 2 * points * depth;
            levels[depth].sums = levels[depth].products + points;
        }
        levels[0].cover = 1;
        for (int i = 0; i < BLOCK_ROWS; i++) {
            levels[0].follows[i] = 1;
            for (ptrdiff_t point = 0; point < points; point++) levels[0].products[point][i] = 1;
        }
        for (ptrdiff_t start = 0; start < rows; start += BLOCK_ROWS) {
            ptrdiff_t count = rows - start < BLOCK_ROWS ? rows - start : BLOCK_ROWS;
            walk_block(&(Walk){by_feature, rows, splits, rule, points, levels, out, start, count}, edges, edge_count);
        }
    }
    free(levels);
    free(lanes);
    return has_memory;
}
