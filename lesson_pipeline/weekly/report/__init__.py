"""Internal. One typed document of a week's results, and everything that shows it.

- The document: `document` and `rows` are its types, `gathering` builds it, and `lookups` finds things in it.
- `decisions` says once what is decided about each lesson. Every tile, badge, filter and sentence reads that.
- The report's sections: `overview`, `trust`, `next_steps`, `actions`, `changes`, `unproven`, `trend`, `lesson_view`.
- Its forms: `html` with `charts`, `summary` for the terminal and Markdown, and `exports` for the files.
- Reading it back: `published`, `explain`, and `reanalysis` for `compare` and `selftest`.
"""
