"""Each formula against scipy, statsmodels or a hand calculation."""

from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, sparse, stats
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.proportion import proportion_confint

from lesson_pipeline.stats import shrinkage
from lesson_pipeline.stats.allocation import share_out
from lesson_pipeline.stats.counts import binomial_p_value, wilson_interval
from lesson_pipeline.stats.estimate import Estimate
from lesson_pipeline.stats.evalues import e_values
from lesson_pipeline.stats.heterogeneity import q_test_p_value
from lesson_pipeline.stats.means import Moments, stratified, welch
from lesson_pipeline.stats.multiplicity import e_bh, q_values
from lesson_pipeline.stats.regression import expanding_residuals, weighted_mean, weighted_trend, within_slopes
from lesson_pipeline.stats.sequences import confidence_sequence, mixture_e_value
from lesson_pipeline.stats.wald import Arm, Clusters, clustered_wald_ratio, wald_ratio


@pytest.fixture
def random():
    return np.random.default_rng(7)


def moments(*groups):
    return Moments(*np.array([(len(group), np.sum(group), np.sum(np.square(group))) for group in groups]).T)


def arm(y, d, w=None):
    return Arm.of(np.sum, np.ones(len(y)) if w is None else np.array(w), np.array(y), np.broadcast_to(d, len(y)))


def test_welch_agrees_with_scipy(random):
    first, second = random.normal(0.6, 0.3, 9), random.normal(0.5, 0.1, 140)
    ours, theirs = welch(moments(first), moments(second)), stats.ttest_ind(first, second, equal_var=False)
    assert ours.p_value()[0] == pytest.approx(theirs.pvalue)
    assert np.ravel(ours.interval()) == pytest.approx(tuple(theirs.confidence_interval()))


@pytest.mark.parametrize(("sd", "equal_var"), [(1, False), (0, True)])
def test_one_stratum_is_welchs_test_or_the_pooled_one_if_that_is_more_cautious(random, sd, equal_var):
    first, second = random.normal(0, sd, 12), random.random(30)
    estimate, _ = stratified(moments(first), moments(second), np.array([True]), np.array([0]), 1)
    assert estimate.p_value()[0] == pytest.approx(stats.ttest_ind(first, second, equal_var=equal_var).pvalue)


def test_strata_are_weighted_by_the_first_group_and_a_lone_value_borrows_its_variance():
    first, second = moments([1, 2, 3], [10], [99]), moments([0, 2], [4, 8], [0])
    estimate, n = stratified(first, second, second.n >= 2, np.zeros(3, dtype=int), 1)
    assert (n[0], estimate.value[0]) == (4, (3 * 1 + 1 * 4) / 4)
    assert estimate.se[0] ** 2 == pytest.approx((3 / 4) ** 2 * (1 / 3 + 2 / 2) + (1 / 4) ** 2 * (8 / 1 + 8 / 2))


@pytest.mark.parametrize(("small_arm_sd", "equal_var"), [(0.4, False), (0.02, True)])
def test_the_contrast_takes_the_larger_of_welchs_and_the_pooled_error(random, small_arm_sd, equal_var):
    offered, control = random.normal(0.5, 0.1, 80), random.normal(0.45, small_arm_sd, 15)
    wald = wald_ratio(arm(offered, 1), arm(control, 0))
    theirs = stats.ttest_ind(offered, control, equal_var=equal_var)
    assert wald.contrast.p_value() == pytest.approx(theirs.pvalue)
    assert wald.effect.interval() == pytest.approx(tuple(theirs.confidence_interval()))


def test_the_wald_ratio_is_two_stage_least_squares(random):
    z = random.random(4000) < 0.8
    d = (z | (random.random(4000) < 0.5)).astype(float)
    y = 0.1 * d - 0.3 * d * ~z + random.normal(0, 0.2, 4000)
    ours = wald_ratio(arm(y[z], d[z]), arm(y[~z], d[~z])).effect
    assert ours.value == pytest.approx(IV2SLS(y, sm.add_constant(d), sm.add_constant(z * 1.0)).fit().params[1])

    def resampled():
        kept, withheld = (random.choice(rows, len(rows)) for rows in (np.flatnonzero(z), np.flatnonzero(~z)))
        return (y[kept].mean() - y[withheld].mean()) / (1 - d[withheld].mean())

    assert ours.se == pytest.approx(np.std([resampled() for _ in range(1500)]), rel=0.07)


def test_unequal_weights_shrink_the_effective_size():
    assert arm([0, 0, 0], 1, w=[1, 1, 2]).size == pytest.approx(16 / 6)


def test_clustered_errors_agree_with_statsmodels(random):
    y, session = random.random(60), np.repeat(np.arange(60), 5)
    kept = random.random(300) < 0.8
    weight = random.choice([1.25, 5.0], 300)
    offered, control = np.bincount(session, weight * kept), np.bincount(session, weight * ~kept)
    clusters = Clusters(offered, offered, control, 0 * control, np.full(60, 5), coin_variance=np.zeros(60))
    ours, _, _ = clustered_wald_ratio(y, clusters, np.zeros(60, dtype=int), 1)
    theirs = sm.WLS(y[session], sm.add_constant(kept * 1.0), weight).fit(
        cov_type="cluster", cov_kwds={"groups": session, "use_correction": False}
    )
    assert (ours.value[0], ours.se[0]) == pytest.approx((theirs.params[1], theirs.bse[1] * np.sqrt(60 / 59)))


def test_rare_failures_that_miss_the_small_arm_do_not_shrink_the_clustered_error():
    y, kept = 1.0 * (np.arange(200) >= 10), np.arange(200) < 160
    clusters = Clusters(kept / 0.8, kept / 0.8, ~kept / 0.2, np.zeros(200), np.ones(200), np.full(200, 1 / 0.16))
    effect, _, design_se = clustered_wald_ratio(y, clusters, np.zeros(200, dtype=int), 1)
    pooled_test_of_two_shares = np.sqrt(0.95 * 0.05 * (1 / 160 + 1 / 40))
    assert (effect.se[0], design_se[0]) == pytest.approx((pooled_test_of_two_shares,) * 2)


def test_the_detectable_effect_has_the_stated_power(random):
    offered, control = random.normal(0, 0.2, 100), random.normal(0, 0.01, 25)
    detectable = wald_ratio(arm(offered, 1), arm(control, 0)).effect.detectable(0.8)
    pooled_sd = np.sqrt((99 * offered.var(ddof=1) + 24 * control.var(ddof=1)) / 123)
    assert TTestIndPower().power(detectable / pooled_sd, 100, 0.05, ratio=0.25) == pytest.approx(0.8, abs=0.002)


def test_q_values_agree_with_scipy_and_pass_over_missing_tests(random):
    p = random.random(50) ** 3
    q = q_values(np.insert(p, 7, np.nan))
    assert np.isnan(q[7])
    assert np.delete(q, 7) == pytest.approx(stats.false_discovery_control(p))


def test_e_bh_by_hand():
    # Four tests at 0.1 need 40, 20, 13.3 and 10. The second passes, which carries the first.
    assert e_bh(np.array([21, 13, np.nan, 30, 0]), 0.1).tolist() == [True, False, False, True, False]


def test_the_e_value_of_one_coin_by_hand():
    thetas = np.array([0.1, 0.2, 0.4, 0.8, 1.6, -0.1, -0.2, -0.4, -0.8, -1.6])
    expected = np.mean(1 / (0.2 + 0.8 * np.exp(-2 * thetas)))
    assert e_values(np.sum, np.array([-2.0]), np.array([0.0]), np.array([0.8])) == pytest.approx(expected)


def test_the_e_value_has_mean_one_over_all_assignments():
    r, p = np.array([1.5, -0.2, 3.0, -1.0, 0.4]), np.array([0.8, 0.8, 0.95, 0.5, 0.8])
    assignments = np.array(list(product([0.0, 1.0], repeat=5)))
    mean = sum(np.where(z, p, 1 - p).prod() * e_values(np.sum, r, z, p) for z in assignments)
    assert mean == pytest.approx(1, abs=1e-12)


def test_overwhelming_evidence_stops_at_the_cap():
    z = np.tile([1.0, 0.0], 5000)
    assert e_values(np.sum, 2 * z - 1, z, np.full(len(z), 0.5)) == pytest.approx(np.exp(690))


def test_the_posterior_agrees_with_numerical_integration(monkeypatch):
    monkeypatch.setattr(shrinkage, "PRIOR_SDS", np.array([0.02, 0.2]))
    monkeypatch.setattr(shrinkage, "_mixture_weights", lambda *_: np.array([0.9, 0.1]))

    def moment(power):
        def density(t):
            return (0.9 * stats.norm.pdf(t, 0, 0.02) + 0.1 * stats.norm.pdf(t, 0, 0.2)) * stats.norm.pdf(0.1, t, 0.04)

        return integrate.quad(lambda t: t**power * density(t), -1, 1, points=[0, 0.1])[0]

    mean = moment(1) / moment(0)
    ours = shrinkage.shrink(np.array([0.1]), np.array([0.04]))
    assert np.ravel(ours) == pytest.approx([mean, np.sqrt(moment(2) / moment(0) - mean**2)])


def test_shrinkage_silences_noise_and_keeps_large_effects(random):
    truth = np.where(np.arange(500) < 25, 0.3, 0.0)
    mean, sd = shrinkage.shrink(truth + random.normal(0, 0.04, 500), np.full(500, 0.04))
    assert np.abs(mean[25:]).mean() < 0.004
    assert mean[:25].mean() == pytest.approx(0.3, abs=0.025)
    assert (sd > 0).all()


def test_a_family_is_shrunk_as_if_the_others_and_its_undefined_estimates_were_not_there(random):
    value, se = random.normal(0, [[0.01], [0.3], [1]], (3, 40)), random.uniform(0.02, 0.1, (3, 40))
    value[0, :10], se[1, :10], value[2] = np.nan, 0, np.nan
    together = np.array(shrinkage.shrink(value, se))
    for family in (0, 1):
        alone = shrinkage.shrink(value[family, 10:], se[family, 10:])
        assert together[:, family, 10:] == pytest.approx(np.array(alone), rel=1e-10)
    assert np.isnan(together[:, :, :10]).all()
    assert np.isnan(together[:, 2]).all()


def test_ridge_residuals_equal_refitting_without_each_row_and_without_later_periods(random):
    x, y = (random.random((30, 4)) < 0.4) * 1.0, random.random(30)
    design, penalty = sm.add_constant(x), np.diag([0, 3, 3, 3, 3])

    def refitted(row, end):
        others = np.delete(np.arange(end), row)
        fit = np.linalg.solve(design[others].T @ design[others] + penalty, design[others].T @ y[others])
        return y[row] - design[row] @ fit

    ours = expanding_residuals(sparse.csr_array(x), y[:, None], [12, 12, 30], 3, 100)
    assert ours.ravel() == pytest.approx([refitted(row, 12 if row < 12 else 30) for row in range(30)])


def test_the_weighted_trend_and_mean_agree_with_statsmodels(random):
    x, y, se, era = np.arange(12.0), random.random(12), random.uniform(0.5, 2, 12), np.arange(12) // 5

    def fitted(*columns):
        fit = sm.WLS(y, np.column_stack(columns), se**-2).fit(cov_type="fixed scale")
        return pytest.approx((fit.params[0], fit.bse[0]))

    for ours, theirs in (
        (weighted_trend(x, y, se, se**-2), fitted(x, np.ones(12))),
        (weighted_trend(x, y, se, se**-2, era), fitted(x, np.eye(3)[era])),
        (weighted_mean(y, se, se**-2), fitted(np.ones(12))),
    ):
        assert (float(ours.value), float(ours.se)) == theirs


def test_the_slope_within_strata_agrees_with_statsmodels(random):
    stratum = random.integers(3, size=90)
    x = random.poisson(2 + stratum) * 1.0
    y = 0.2 * stratum + random.normal(0, 0.1 + 0.05 * x)
    ours, _ = within_slopes(x, y, stratum, np.zeros(90, dtype=int), 1)
    theirs = sm.OLS(y, np.column_stack([x, np.eye(3)[stratum]])).fit(cov_type="HC1", use_t=True)
    assert (ours.value[0], ours.p_value()[0]) == pytest.approx((theirs.params[0], theirs.pvalues[0]))


@pytest.mark.parametrize("observed", [0, 9, 20, 35, 100])
def test_the_binomial_test_agrees_with_scipy(observed):
    tails = (stats.binomtest(observed, 100, 0.2, alternative=side).pvalue for side in ("less", "greater"))
    ours = binomial_p_value(np.array([observed]), np.array([100]), np.array([20.0]))
    assert ours[0] == pytest.approx(min(1, 2 * min(tails)))


def test_wilsons_interval_agrees_with_statsmodels():
    assert wilson_interval(3, 40) == pytest.approx(proportion_confint(3, 40, method="wilson"))


def test_a_confidence_sequence_holds_at_every_look_of_a_growing_mean():
    n = np.arange(1, 2001.0)
    means = np.random.default_rng(0).normal(size=(1000, len(n))).cumsum(axis=1) / n
    estimate = Estimate(means, 1 / np.sqrt(n), np.asarray(np.inf))
    (low, high), (one_low, one_high) = confidence_sequence(estimate, n / 10), estimate.interval()
    assert 0.01 < (low * high > 0).any(axis=1).mean() <= 0.05
    assert (one_low * one_high > 0).any(axis=1).mean() > 0.4


def test_the_mixture_e_value_is_a_ratio_of_two_normal_densities():
    estimate = Estimate(np.asarray(0.07), np.asarray(0.02), np.asarray(np.inf))
    expected = stats.norm.pdf(0.07, scale=np.hypot(0.02, 0.1)) / stats.norm.pdf(0.07, scale=0.02)
    assert mixture_e_value(estimate, 0.1) == pytest.approx(expected)


def test_cochrans_q_agrees_with_statsmodels_and_skips_what_is_undefined():
    value, se = np.array([0.08, -0.02, 0.03, np.nan]), np.array([0.02, 0.03, 0.025, np.nan])
    theirs = combine_effects(value[:3], se[:3] ** 2).test_homogeneity().pvalue
    assert q_test_p_value(np.sum, Estimate(value, se, np.asarray(np.inf))) == pytest.approx(theirs)


def test_a_budget_is_shared_in_proportion_within_the_limits():
    rates = share_out(np.array([0.0, 1.0, 2.0, 100.0]), np.ones(4), 0.85, 0.05, 0.5)
    assert rates == pytest.approx([0.05, 0.1, 0.2, 0.5])
