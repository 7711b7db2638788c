#include "fit/sweep/plan.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TRIALS = 1000000, PRUNED_ROUNDS = 3 };

static int code_at(int index) {
    return 1111 + 1000 * (index / 64) + 100 * (index / 16 % 4) + 10 * (index / 4 % 4) + index % 4;
}

static int family_of(int code) { return code - code / 100 % 10 * 100; }

static bool matches(int code, const char *pattern) {
    for (int i = 3; i >= 0; i--, code /= 10)
        if (pattern[i] != 'x' && pattern[i] != 'X' && pattern[i] != '0' + code % 10)
            return false;
    return true;
}

static dp_status read_codes(dp_sweep_plan *plan, const char *text, dp_error *error) {
    bool chosen[DP_CODES] = {0};
    const char *at = !text || strcmp(text, "all") == 0 ? "xxxx" : text;
    do {
        at += strspn(at, " ,");
        if (strspn(at, "1234xX") != 4 || !strchr(" ,", at[4]))
            return dp_fail(error, DP_ERROR_ARGUMENT,
                           "inits must be all, or codes of four digits from 1 to 4 or x, such as "
                           "4431,1111,4x3x; not \"%.60s\"",
                           text);
        for (int i = 0; i < DP_CODES; i++)
            chosen[i] |= matches(code_at(i), at);
        at += 4;
    } while (at[strspn(at, " ,")]);
    for (int i = 0; i < DP_CODES; i++)
        if (chosen[i])
            plan->codes[plan->code_count++] = code_at(i);
    return DP_OK;
}

static bool leads_family(const dp_sweep_plan *plan, int index) {
    for (int i = 0; i < index; i++)
        if (family_of(plan->codes[i]) == family_of(plan->codes[index]))
            return false;
    return true;
}

static int rerun_count(const dp_sweep_plan *plan) { return dp_ceil_div(plan->family_count, 4); }
static int finalist_count(const dp_sweep_plan *plan) { return dp_ceil_div(plan->family_count, 8); }

dp_status dp_sweep_plan_begin(dp_sweep_plan *plan, int images, const dp_sweep_options *options,
                              dp_error *error) {
    *plan = (dp_sweep_plan){.images = images, .options = options};
    dp_status status = read_codes(plan, options->inits, error);
    if (status != DP_OK)
        return status;
    for (int i = 0; i < plan->code_count; i++)
        plan->family_count += leads_family(plan, i);
    double groups = (double)images * options->seeds;
    if (groups * plan->code_count > MOST_TRIALS)
        return dp_fail(error, DP_ERROR_LIMIT, "%.0f fits are past the limit of %d; split the sweep",
                       groups * plan->code_count, MOST_TRIALS);
    plan->trials =
        dp_alloc((size_t)groups * (plan->code_count + rerun_count(plan)), sizeof *plan->trials);
    return plan->trials ? DP_OK : dp_fail_memory(error);
}

static bool is_ours(const dp_sweep_plan *plan, int index) {
    return index % plan->options->shards == plan->options->shard;
}

static void add(dp_sweep_plan *plan, int group, int init, int limit) {
    int seeds = plan->options->seeds;
    plan->trials[plan->count++] =
        (dp_planned_trial){group / seeds, init, group % seeds, limit, NAN, NAN};
}

typedef struct standing {
    int init;
    double score;
} standing;

static int best_first(const void *left, const void *right) {
    const standing *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->init - b->init;
}

/* Ranks the families' leaders: by outlook those that may yet gain, or all by their best PSNR. */
static int rank(const dp_sweep_plan *plan, int group, bool by_outlook, standing *ranking) {
    int count = 0;
    for (const dp_planned_trial *t = plan->trials; t < plan->trials + plan->count; t++) {
        if (t->image * plan->options->seeds + t->seed != group || isnan(t->best_psnr) ||
            (by_outlook && !(t->outlook > t->best_psnr)))
            continue;
        int i = 0;
        while (i < count && ranking[i].init != t->init)
            i++;
        ranking[i] = (standing){t->init, by_outlook ? t->outlook : t->best_psnr};
        count = dp_max(count, i + 1);
    }
    qsort(ranking, count, sizeof *ranking, best_first);
    return count;
}

static void plan_pruned(dp_sweep_plan *plan, int group) {
    int steps = plan->options->steps;
    standing ranking[DP_CODES];
    int ranked = plan->round ? rank(plan, group, plan->round == 1, ranking) : 0;
    for (int i = 0; plan->round == 0 && i < plan->code_count; i++)
        if (leads_family(plan, i))
            add(plan, group, plan->codes[i], dp_ceil_div(steps, 3));
    for (int i = 0; plan->round == 1 && i < dp_min(ranked, rerun_count(plan)); i++)
        add(plan, group, ranking[i].init, steps);
    for (int i = 0; plan->round == 2 && i < dp_min(ranked, finalist_count(plan)); i++)
        for (const int *code = plan->codes; code < plan->codes + plan->code_count; code++)
            if (*code != ranking[i].init && family_of(*code) == family_of(ranking[i].init))
                add(plan, group, *code, steps);
}

bool dp_sweep_plan_round(dp_sweep_plan *plan) {
    const dp_sweep_options *options = plan->options;
    if (plan->round == (options->prune ? PRUNED_ROUNDS : 1))
        return false;
    for (int group = 0; group < plan->images * options->seeds; group++) {
        if (options->prune && is_ours(plan, group))
            plan_pruned(plan, group);
        for (int i = 0; !options->prune && i < plan->code_count; i++)
            if (is_ours(plan, group * plan->code_count + i))
                add(plan, group, plan->codes[i], options->steps);
    }
    plan->round++;
    return true;
}

double dp_sweep_plan_steps_ahead(const dp_sweep_plan *plan, int image) {
    const dp_sweep_options *options = plan->options;
    if (!options->prune || plan->round == PRUNED_ROUNDS)
        return 0;
    int trials = dp_min(3 * finalist_count(plan), plan->code_count - plan->family_count);
    trials += plan->round < 2 ? rerun_count(plan) : 0;
    int groups = 0;
    for (int seed = 0; seed < options->seeds; seed++)
        groups += is_ours(plan, image * options->seeds + seed);
    return (double)groups * trials * options->steps;
}
