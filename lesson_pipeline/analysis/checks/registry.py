"""All checks, in the order in which results list them: the gravest first."""

from lesson_pipeline.analysis.checks import data, experiment, floors, linking

CHECKS = (
    data.quarantine_rate,
    floors.observational_floor,
    floors.causal_floor,
    floors.kpi_floor,
    experiment.withheld_share,
    experiment.missing_by_arm,
    experiment.independent_coins,
    linking.shared_ids,
    floors.enough_sessions,
    experiment.holdout_running,
    experiment.both_arms_logged,
    data.harm_orientation,
    data.missing_rewards,
    linking.hook_logs_found,
    data.join_rate,
    data.rewards_agree,
    data.logs_fresh,
    experiment.delivered_anyway,
    floors.causal_coverage,
    data.judge_changed,
    floors.thin_weeks,
    linking.infrastructure_failures,
    linking.stray_times,
    data.category_rate,
    data.lesson_files,
    linking.lesson_history,
)
