"""`make reference`: writes the pages of the docs that come from the code's own declarations."""

import json
from pathlib import Path

from lesson_pipeline.settings.declarations import Declaration, Settings
from lesson_pipeline.trial.report.columns import TABLES as TRIAL_TABLES
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES
from lesson_pipeline_tests.trial.analysis.worlds import result_of, screen

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED = "<!-- Written by `make reference`; edit the declarations in the code. -->"

_TABLES = f"""# Tables

{_GENERATED}

`lessons.duckdb` holds these tables. A table of results has rows for every week from the first session's to the last
one's, the open week included, and each row is as of its week's end. A lesson has rows from the week in which it first
matched, and a grade from the week of its first value. Null means missing, never zero. Thresholds are given at their
defaults. [Methods](methods.md) defines the estimates.

```sql
SELECT lesson, shrunk_delta, ci_low, ci_high FROM holdout_causal
WHERE metric = 'reward' AND is_decisive AND week = (SELECT max(week) FROM weekly_snapshot)
ORDER BY shrunk_delta DESC;
```

These come first, and answer most questions. The others follow in the order in which they are made, and then
[a trial's](#a-trials-tables).

| To learn | Read |
|---|---|
"""
_MAIN_TABLES = {
    "lesson_verdicts": "what to do about each lesson",
    "holdout_causal": "each lesson's effect",
    "selection_bias": "where a plain comparison misleads",
    "weekly_kpi": "what lessons are worth each week",
    "plateau": "whether that has stopped rising",
    "prune_candidates": "what can go",
    "sessions": "which sessions were analysed",
    "quarantine": "which lines could not be read",
}
_TRIAL_TABLES = """## A trial's tables

A [trial](trial.md) publishes only these, with a session for each run. A column means the same as above, and
is null where a trial has no such thing. [Methods](methods.md#trials) defines the other estimates. `holdout_causal`
covers all texts of a lesson, and `holdout_by_task` today's. In `assignments`, only a screen's and a comparison's runs
count, and a slim's others are `not_randomized`.

| Table | Columns |
|---|---|
"""

_SETTINGS = f"""# Settings

{_GENERATED}

Settings come from `--config FILE`, else from `lesson-pipeline.toml` in the source folder, which for a one-file source
is the folder that holds it. All are optional. An unknown key is an error. A trial's agent and tasks are in
[`lesson-trial.toml`](trial.md#the-file).

```toml
[inputs]
records_dir = "~/.local/share/gptme-sessions"

[holdout]
min_withheld = 15
```

Most people need only these. The sections from `[linking]` on are mostly thresholds, and
[the error rates](calibration.md) were measured at their defaults.

| To | Set |
|---|---|
"""
_MAIN_SETTINGS = {
    "score each session": ["hook.grader"],
    "withhold more or less often": ["hook.rate", "hook.all_off_rate"],
    "read an export with your own column names": ["inputs.columns"],
    "use a rating, a cost or another metric": ["metrics.NAME.scale", "metrics.NAME.kind", "metrics.NAME.better"],
    "say where the lessons are": ["inputs.lesson_dirs"],
    "say what a repeated `task` means": ["inputs.design"],
    "change when it runs": ["schedule.cron", "schedule.timezone"],
    "share a report without the lessons' text": ["report.lesson_text"],
    "dismiss a to-do": ["verdicts.dismissed"],
    "leave out a broken period": ["linking.holdout_since"],
}
_MAIN_SECTIONS = ("hook", "inputs", "metrics", "lessons", "schedule", "report", "export")

_CHECKS = f"""# Checks

{_GENERATED}

Each check is a Dagster asset check and a row of `check_results`. Its message says what it found and what to do. The
limits are [settings](settings.md). A failure with nothing to mend is a [note](results.md#trust-warnings-and-notes),
which Dagster shows as passed. A trial has [its own](#a-trials-checks).
"""
_GRAVITIES = {
    "block": "## These block the run\n\nIf one fails, nothing is published.",
    "doubt": "## These cast doubt on the advice\n\nIf one fails, the results are published with a warning at the top.",
    "remark": "## These leave the advice sound\n\nA failure slows answers down, or asks for some tidying.",
}
_TRIAL_CHECKS = """## A trial's checks

They are under `checks` in its `results.json`. An unhealthy trial shows no effect and proves no cut. In a comparison or
a proof, `lost_attempts` makes it unhealthy too.

| Check | Fails when | Result |
|---|---|---|
"""
_TRIAL_SEVERITIES = {"broken": "it is unhealthy", "doubt": "a warning", "remark": "a note"}


def _checks_page():
    sections = [_CHECKS]
    for gravity, introduction in _GRAVITIES.items():
        rows = "".join(_check_row(check) for check in CHECKS if check.gravity == gravity)
        sections.append(f"{introduction}\n\n| Check | Table | Passes when |\n|---|---|---|\n{rows}")
    rows = "".join(
        f"| `{check.name}` | {check.title}. | {_TRIAL_SEVERITIES[check.severity]} |\n"
        for check in result_of(screen("any"), agent=None, n_runs=0).checks
    )
    return "\n".join([*sections, _TRIAL_CHECKS + rows])


def _check_row(check):
    held = " or ".join(f"`{verdict}`" for verdict in check.holds_back)
    holds_back = f" While it fails, no lesson gets {held}." if held else ""
    return f"| `{check.name}` | `{check.table.name}` | {check.description}{holds_back} |\n"


def _tables_page():
    tables = {table.name: table for table in PUBLISHED_TABLES}
    sections = [_TABLES + "".join(f"| {use} | [`{name}`](#{name}) |\n" for name, use in _MAIN_TABLES.items())]
    for table in map(tables.get, dict.fromkeys([*_MAIN_TABLES, *tables])):
        rows = "".join(f"| `{name}` | {kind.sql} | {meaning} |\n" for name, (kind, meaning) in table.columns.items())
        heading = f"## `{table.name}`\n\n{table.description}"
        sections.append(f"{heading}\n\n| Column | Type | Meaning |\n|---|---|---|\n{rows}")
    rows = "".join(f"| `{name}` | `{'`, `'.join(columns)}` |\n" for name, columns in TRIAL_TABLES.items())
    return "\n".join([*sections, _TRIAL_TABLES + rows])


def _settings_page():
    declared = dict(Settings())
    by_heading = {}
    for name in dict.fromkeys([*_MAIN_SECTIONS, *declared]):
        by_heading |= {"metrics.NAME": Declaration()} if name == "metrics" else {name: declared[name]}
    rows = "".join(
        f"| {use} | {', '.join(_setting_link(name, by_heading) for name in names)} |\n"
        for use, names in _MAIN_SETTINGS.items()
    )
    sections = [_SETTINGS + rows]
    for name, section in by_heading.items():
        fields = type(section).model_fields
        rows = "".join(f"| `{key}` | `{json.dumps(value)}` | {fields[key].description} |\n" for key, value in section)
        sections.append(f"## `[{name}]`\n\n{section.__doc__}\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}")
    return "\n".join(sections)


def _setting_link(name, by_heading):
    heading, key = name.rsplit(".", 1)
    assert hasattr(by_heading[heading], key), f"There is no setting {name}."
    return f"[`{name}`](#{heading.replace('.', '').lower()})"


def pages():
    texts = {"tables.md": _tables_page(), "settings.md": _settings_page(), "checks.md": _checks_page()}
    return {DOCS / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
