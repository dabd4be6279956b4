"""`make reference`: writes the two pages of the docs that come from the code's own declarations."""

import json
from pathlib import Path

from lesson_pipeline.config import Declaration, Settings
from lesson_pipeline.tables.published import PUBLISHED_TABLES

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
    return {DOCS / "tables.md": "\n".join(tables), DOCS / "settings.md": "\n".join(sections)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
