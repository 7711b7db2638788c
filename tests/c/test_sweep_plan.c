#include "check.h"

#include "fit/sweep/plan.h"

/* Family 4x31 is last after a third of the steps and still rising; 4331 ends up best. */
static void finish(dp_planned_trial *trial, int steps) {
    bool slow = trial->init / 1000 == 4 && trial->init % 100 == 31;
    double peak = slow ? 24 + (trial->init == 4331) : 20 + trial->init % 7 / 2.0;
    bool cut_short = trial->limit < steps;
    trial->best_psnr = slow && cut_short ? 15 : peak;
    trial->outlook = cut_short ? peak + 0.1 : trial->best_psnr;
}

static void pruning_keeps_a_slow_starter_within_a_quarter_of_the_steps(void **state) {
    (void)state;
    dp_sweep_options options = {.steps = 1500, .seeds = 2, .shards = 2, .shard = 1, .prune = true};
    dp_sweep_plan plan;
    assert_int_equal(dp_sweep_plan_begin(&plan, 1, &options, NULL), DP_OK);
    int done = 0, steps = 0, winner = 0;
    while (dp_sweep_plan_round(&plan)) {
        for (; done < plan.count; done++) {
            assert_int_equal(plan.trials[done].seed, 1);
            finish(&plan.trials[done], options.steps);
            steps += plan.trials[done].limit;
            winner = plan.trials[done].best_psnr > plan.trials[winner].best_psnr ? done : winner;
        }
        assert_at_most(steps + dp_sweep_plan_steps_ahead(&plan, 0), DP_CODES * options.steps / 4.0);
    }
    assert_int_equal(plan.trials[winner].init, 4331);
    dp_free(plan.trials);
}

static void patterns_name_each_code_once(void **state) {
    (void)state;
    dp_sweep_options options = {.inits = "4431, 4x3X,1111,", .steps = 1, .seeds = 1, .shards = 1};
    dp_sweep_plan plan;
    assert_int_equal(dp_sweep_plan_begin(&plan, 1, &options, NULL), DP_OK);
    assert_int_equal(plan.code_count, 17);
    assert_int_equal(plan.family_count, 5);
    dp_free(plan.trials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pruning_keeps_a_slow_starter_within_a_quarter_of_the_steps),
        cmocka_unit_test(patterns_name_each_code_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
