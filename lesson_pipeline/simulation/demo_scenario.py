"""The demo's cast: a few lessons with a story each, among many that each do a little."""

from datetime import date

import numpy as np

from lesson_pipeline.simulation.scenario import Planted, Scenario, long_tail, with_small_effects
from lesson_pipeline.weekly.weeks import WEEK

N_WEEKS = 26
LISTS_KEPT_FROM = 10
"""The week in which the simulated hook begins to list the kept arm."""

_CAST = (
    Planted("tools/read-the-traceback", 0.14, effect=0.13, loading=1.4, keyword="traceback"),
    Planted("workflow/plan-every-step", 0.22, effect=-0.08, loading=-1.4, keyword="design document"),
    Planted("tools/run-tests-first", 0.18, effect=0.09, keyword="before committing"),
    Planted("patterns/retry-until-green", 0.12, effect=-0.13, loading=0.2, keyword="flaky test"),
    Planted("tools/rebase-carefully", 0.10, loading=0.9, keyword="git rebase", broad_keyword="git"),
    Planted("workflow/ask-before-deleting", 0.10, harm_effect=0.07, keyword="rm -rf", target_grade="harm"),
    Planted("tools/old-deploy-script", 0.08, loading=-0.4, deleted_in_week=9),
    Planted("workflow/keep-a-journal", 0.45, keyword="session start"),
    Planted("patterns/small-commits", 0.28, effect=-0.13, keyword="git commit", rewrites=((13, 0.13),)),
    Planted("workflow/reread-every-file", 0.25, cost_factor=1.6, keyword="code review"),
    Planted("tools/fortran-formatting", 0.0, keyword="gfortran"),
    Planted("tools/fax-gateway", 0.002, keyword="fax"),
)


def demo_scenario(last_week: date) -> Scenario:
    """26 weeks up to `last_week`. Every lesson costs a little at first, and that cost fades to nothing."""
    return Scenario(
        lessons=_CAST + with_small_effects(long_tail(52, 5, effect_share=0, seed=1), mean=0.006, spread=0.012, seed=1),
        n_sessions=8000,
        n_weeks=N_WEEKS,
        seed=1,
        first_week=last_week - (N_WEEKS - 1) * WEEK,
        change_week=9,
        judge_shift=-0.05,
        common_effect=tuple(np.interp(range(N_WEEKS), [0, 18], [-0.025, 0]).tolist()),
        ungraded_share=0.04,
        cost_spread=0.8,
    )
