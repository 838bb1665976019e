/* A leaf's histogram is searched for its best split. Of equal gains, the first one wins. */
#include <math.h>

#include "trees.h"

/* The sums are whole numbers of the rules' units. */
typedef struct {
    int64_t gradient, hessian;
} Sums;

/* A feature's bins stand in the order in which they join the left side, with the sums up to each. */
typedef struct {
    int count;
    Sums missing;
    double gradients[MAX_BINS], hessians[MAX_BINS];
} Prefixes;

typedef struct {
    double gain;
    int last_left; /* this many bins besides the missing one go left */
    int is_missing_left;
    double left_gradient, left_hessian;
} Cut;

typedef struct {
    double key;
    int bin;
} Ranked;

INLINE Sums sums_at(const int64_t *histogram, ptrdiff_t position, ptrdiff_t second_lane) {
    int64_t first = histogram[position];
    if (second_lane) return (Sums){first, histogram[position + second_lane]};
    return (Sums){first >> 32, first & 0xffffffff};
}

INLINE double leaf_value(double gradient, double hessian, const SplitRules *rules) {
    double pull = gradient * rules->gradient_unit;
    double absorbed = pull < -rules->l1 ? -rules->l1 : pull;
    absorbed = absorbed > rules->l1 ? rules->l1 : absorbed;
    double value = (absorbed - pull) / (hessian * rules->hessian_unit + rules->l2);
    value = value < rules->lowest ? rules->lowest : value;
    return value > rules->highest ? rules->highest : value;
}

/* This is twice the fall in the penalised loss, by its second-order expansion. */
INLINE double leaf_gain(double gradient, double hessian, double value, const SplitRules *rules) {
    double slope = gradient * rules->gradient_unit * value + rules->l1 * fabs(value);
    return -2 * slope - (hessian * rules->hessian_unit + rules->l2) * (value * value);
}

/* No leaf gains more than it would without L1 and bounds. That gain can be compared without a division. */
INLINE int may_reach(const Prefixes *prefixes, double first_gradient, double first_hessian, Sums total,
                     double gain, const SplitRules *rules) {
    double l2 = rules->l2 / rules->hessian_unit;
    double bar = (gain - 1e-9 * fabs(gain)) * rules->hessian_unit / rules->gradient_unit / rules->gradient_unit;
    double both_hessians = (double)total.hessian + 2 * l2;
    int64_t reaches = 0;
    for (int i = 0; i < prefixes->count; i++) {
        double left_gradient = first_gradient + prefixes->gradients[i];
        double right_gradient = (double)total.gradient - left_gradient;
        double left_hessian = first_hessian + l2 + prefixes->hessians[i];
        double right_hessian = both_hessians - left_hessian;
        reaches |= left_gradient * left_gradient * right_hessian + right_gradient * right_gradient * left_hessian >
                   bar * left_hessian * right_hessian;
    }
    return reaches != 0;
}

INLINE void scan(const Prefixes *prefixes, int is_missing_left, Sums total, double direction, double cost,
                 const SplitRules *given_rules, Cut *best) {
    const SplitRules rules = *given_rules;
    double first_gradient = is_missing_left ? (double)prefixes->missing.gradient : 0;
    double first_hessian = is_missing_left ? (double)prefixes->missing.hessian : 0;
    if (!may_reach(prefixes, first_gradient, first_hessian, total, best->gain + cost, &rules)) return;
    double gains[MAX_BINS];
    for (int i = 0; i < prefixes->count; i++) {
        double left_gradient = first_gradient + prefixes->gradients[i];
        double left_hessian = first_hessian + prefixes->hessians[i];
        double right_gradient = (double)total.gradient - left_gradient;
        double right_hessian = (double)total.hessian - left_hessian;
        double left = leaf_value(left_gradient, left_hessian, &rules);
        double right = leaf_value(right_gradient, right_hessian, &rules);
        double gain = leaf_gain(left_gradient, left_hessian, left, &rules) +
                      leaf_gain(right_gradient, right_hessian, right, &rules) - cost;
        int64_t is_allowed = (left_hessian >= rules.min_hessian) & (right_hessian >= rules.min_hessian) &
                             (direction * (right - left) >= 0);
        gains[i] = is_allowed ? gain : 0;
    }
    for (int i = 0; i < prefixes->count; i++)
        if (gains[i] > best->gain)
            *best = (Cut){gains[i], i, is_missing_left, first_gradient + prefixes->gradients[i],
                          first_hessian + prefixes->hessians[i]};
}

/* `ranked` is NULL for bins in their own order. */
INLINE void accumulate(const int64_t *bins, ptrdiff_t second_lane, const Ranked *ranked, int count, Sums total,
                       Prefixes *prefixes) {
    Sums sums = {0, 0};
    prefixes->count = count;
    prefixes->gradients[0] = prefixes->hessians[0] = 0;
    for (int i = 1; i < count; i++) {
        Sums own = sums_at(bins, ranked ? ranked[i - 1].bin : i, second_lane);
        sums.gradient += own.gradient;
        sums.hessian += own.hessian;
        prefixes->gradients[i] = (double)sums.gradient;
        prefixes->hessians[i] = (double)sums.hessian;
    }
    prefixes->missing = (Sums){total.gradient - sums.gradient, total.hessian - sums.hessian};
}

static int compare_ranked(const void *first, const void *second) {
    const Ranked *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->bin - b->bin;
}

/* Categories with too few rows are left out, and so go with the missing bin. */
static int rank_categories(const int64_t *bins, ptrdiff_t second_lane, int count, const SplitRules *rules,
                           double leaf_value, Ranked *ranked) {
    int kept = 0;
    for (int bin = 1; bin < count; bin++) {
        Sums own = sums_at(bins, bin, second_lane);
        if ((double)own.hessian < rules->category_min_hessian) continue;
        double hessian = (double)own.hessian * rules->hessian_unit;
        double residual = (double)own.gradient * rules->gradient_unit + hessian * leaf_value;
        ranked[kept++] = (Ranked){residual / ((double)own.hessian + rules->category_smoothing), bin};
    }
    qsort(ranked, (size_t)kept, sizeof *ranked, compare_ranked);
    return kept;
}

static void describe(const Cut *cut, int32_t feature, const Ranked *ranked, int ranked_count, Split *split) {
    split->feature = feature;
    split->low = ranked ? 1 : !cut->is_missing_left;
    split->high = ranked ? 0 : cut->last_left;
    memset(split->set, ranked && cut->is_missing_left ? 0xff : 0, sizeof split->set);
    for (int i = 0; ranked && i < ranked_count; i++)
        if ((i < cut->last_left) != cut->is_missing_left)
            split->set[ranked[i].bin / 32] ^= (uint32_t)1 << ranked[i].bin % 32;
}

VECTORISED SplitOutcome best_split(const int64_t *histogram, int lanes, const int32_t *offsets,
                                   ptrdiff_t features, const int8_t *kinds, const int8_t *directions,
                                   const SplitRules *rules, Split *split) {
    ptrdiff_t second_lane = lanes == 2 ? offsets[features] + 2 : 0;
    Sums total = sums_at(histogram, offsets[features], second_lane);
    double total_gradient = (double)total.gradient, total_hessian = (double)total.hessian;
    double unsplit_value = leaf_value(total_gradient, total_hessian, rules);
    double unsplit_gain = leaf_gain(total_gradient, total_hessian, unsplit_value, rules);
    Cut best = {0};
    Prefixes prefixes;
    Ranked ranked[MAX_BINS];
    for (int32_t feature = 0; feature < features; feature++) {
        if (kinds[feature] == UNUSED) continue;
        const int64_t *bins = histogram + offsets[feature];
        int count = offsets[feature + 1] - offsets[feature];
        int is_unordered = kinds[feature] == UNORDERED;
        double cost = unsplit_gain;
        if (is_unordered) {
            count = 1 + rank_categories(bins, second_lane, count, rules, unsplit_value, ranked);
            cost += rules->category_penalty * (count > 3 ? count - 3 : 0);
            accumulate(bins, second_lane, ranked, count, total, &prefixes);
        } else {
            accumulate(bins, second_lane, NULL, count, total, &prefixes);
        }
        double gain_before = best.gain;
        int has_missing = prefixes.missing.hessian || prefixes.missing.gradient;
        for (int is_missing_left = 0; is_missing_left <= has_missing; is_missing_left++)
            scan(&prefixes, is_missing_left, total, directions[feature], cost, rules, &best);
        if (best.gain == gain_before) continue;
        if (!has_missing) best.is_missing_left = 2 * best.left_hessian > total_hessian;
        describe(&best, feature, is_unordered ? ranked : NULL, count - 1, split);
    }
    if (best.gain == 0) return (SplitOutcome){0};
    return (SplitOutcome){
        best.gain,
        leaf_value(best.left_gradient, best.left_hessian, rules),
        leaf_value(total_gradient - best.left_gradient, total_hessian - best.left_hessian, rules),
        best.left_hessian / total_hessian,
    };
}
