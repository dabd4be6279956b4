"""`make reference`: writes the pages of the docs that come from the code's own declarations."""

import json
from pathlib import Path

from lesson_pipeline.settings.declarations import Declaration, Settings
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES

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
"""

_SETTINGS = f"""# Settings

{_GENERATED}

Settings come from `--config FILE`, else from `lesson-pipeline.toml` in the source folder, which for a one-file source
is the folder that holds it. All are optional. An unknown key is an error.

```toml
[inputs]
records_dir = "~/.local/share/gptme-sessions"

[holdout]
min_withheld = 15
```
"""

_CHECKS = f"""# Checks

{_GENERATED}

Each check is a Dagster asset check and a row of `check_results`. Its message says what it found and what to do. The
limits are [settings](settings.md). A failure with nothing to mend is a [note](results.md#trust-warnings-and-notes),
which Dagster shows as passed. The checks about weeks, categories, recent logs and associations pass in a trial.
"""
_GRAVITIES = {
    "block": "## These block the run\n\nIf one fails, nothing is published.",
    "doubt": "## These cast doubt on the advice\n\nIf one fails, the results are published with a warning at the top.",
    "remark": "## These leave the advice sound\n\nA failure slows answers down, or asks for some tidying.",
}


def _checks_page():
    sections = [_CHECKS]
    for gravity, introduction in _GRAVITIES.items():
        rows = "".join(_check_row(check) for check in CHECKS if check.gravity == gravity)
        sections.append(f"{introduction}\n\n| Check | Table | Passes when |\n|---|---|---|\n{rows}")
    return "\n".join(sections)


def _check_row(check):
    held = " or ".join(f"`{verdict}`" for verdict in check.holds_back)
    holds_back = f" While it fails, no lesson gets {held}." if held else ""
    return f"| `{check.name}` | `{check.table.name}` | {check.description}{holds_back} |\n"


def pages():
    tables = [_TABLES]
    for table in PUBLISHED_TABLES:
        rows = "".join(f"| `{name}` | {kind.sql} | {meaning} |\n" for name, (kind, meaning) in table.columns.items())
        tables.append(f"## `{table.name}`\n\n{table.description}\n\n| Column | Type | Meaning |\n|---|---|---|\n{rows}")
    sections = [_SETTINGS]
    for name, section in Settings():
        if name == "metrics":
            name, section = "metrics.NAME", Declaration()
        fields = type(section).model_fields
        rows = "".join(f"| `{key}` | `{json.dumps(value)}` | {fields[key].description} |\n" for key, value in section)
        sections.append(f"## `[{name}]`\n\n{section.__doc__}\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}")
    texts = {"tables.md": "\n".join(tables), "settings.md": "\n".join(sections), "checks.md": _checks_page()}
    return {DOCS / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
