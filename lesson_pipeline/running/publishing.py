"""A run's last step: finish every published file in private, then rename them into place."""

import os
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from lesson_pipeline import __version__
from lesson_pipeline.catalog.files import printable
from lesson_pipeline.report.json_text import Document, to_json
from lesson_pipeline.report.loo_results import loo_results
from lesson_pipeline.report.results import gather_results
from lesson_pipeline.running.folder import DATABASE, LOO_RESULTS, REPORT, RESULTS, flush
from lesson_pipeline.running.run import Run, blocking_failure
from lesson_pipeline.tables.linked import CHECK_RESULTS, PUBLISHED_RESULTS
from lesson_pipeline.tables.published import DERIVED_TABLES
from lesson_pipeline.tables.stored import SNAPSHOT_VERDICTS, WEEKLY_SNAPSHOT


def publish(run: Run) -> Document:
    """Publish the derived tables, and return the results."""
    for table in DERIVED_TABLES:
        run.derived.require(table)
    # Dagster's blocking lasts for one run only, and this may be a later run of `report` alone.
    if blocked := blocking_failure(run.read(CHECK_RESULTS).to_dicts()):
        raise blocked
    run.store_all({table: run.store.read(table) for table in (WEEKLY_SNAPSHOT, SNAPSHOT_VERDICTS)})
    about = {
        "run_id": run.attempt.run_id,
        "started_at": run.attempt.now.isoformat(timespec="seconds"),
        "version": __version__,
        "source": printable(str(run.request.source)),
        "simulated": run.settings.inputs.simulated,
        "ingested": asdict(run.ingested) if run.ingested else None,
    }
    results = gather_results(run.read, run.report_week(), about, run.settings)
    page = run.renderer.begin(results)
    texts = {RESULTS: to_json(results), LOO_RESULTS: to_json(loo_results(results, run.settings.export))}
    run.derived.replace(PUBLISHED_RESULTS, PUBLISHED_RESULTS.from_tuples([(texts[RESULTS],)]))
    run.store.execute("CHECKPOINT")  # Closing would do it, but now it is done while the page is rendered.

    staging = run.attempt.folder.internal / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        shutil.copyfile(run.derived.finish(), staging / DATABASE)
        texts[REPORT] = page()
        for name, text in texts.items():
            (staging / name).write_text(text, encoding="utf-8")
        _swap_in(staging, run.attempt.folder.path, [DATABASE, *texts])
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return results


def _swap_in(staging: Path, out: Path, names: list[str]) -> None:
    """All of the files or, if a rename fails, none. A reader that has an old file open keeps reading that one."""
    for name in names:
        flush(staging / name)
        if (out / name).is_file():
            try:
                os.link(out / name, staging / f"{name}.old")
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(out / name, staging / f"{name}.old")
    # A notebook that wrote to the old database leaves a log, which DuckDB would replay into the new one.
    (out / f"{DATABASE}.wal").unlink(missing_ok=True)
    try:
        for name in names:
            os.replace(staging / name, out / name)
    except BaseException:
        for name in names:
            with suppress(OSError):
                if (staging / f"{name}.old").exists():
                    os.replace(staging / f"{name}.old", out / name)
                elif not (staging / name).exists():
                    (out / name).unlink()
        raise
    flush(out)
