"""An agent's workspace to write rows into, and the pipeline's steps to run on it."""

import io
import json
import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, nullcontext, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from unittest import mock
from uuid import uuid4

import dagster as dg
import msgspec
import pytest

from lesson_pipeline import cli
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.checks.check import blocking_failure
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.orchestration import launch, publishing_assets
from lesson_pipeline.weekly.orchestration.job import STEPS, executable_job
from lesson_pipeline.weekly.orchestration.launch import QUIET
from lesson_pipeline.weekly.orchestration.names import JOB, Names
from lesson_pipeline.weekly.orchestration.project import NOTICES, Project, ProjectRun
from lesson_pipeline.weekly.store.derived import TableFiles
from lesson_pipeline.weekly.store.ingestion import Ingested
from lesson_pipeline.weekly.tables.declaration import with_plain_text
from lesson_pipeline.weekly.tables.linked import CHECK_RESULTS
from lesson_pipeline.weekly.tables.published import DERIVED_TABLES

PROGRAM = Path(sysconfig.get_path("scripts"), "lesson-pipeline")
START = datetime(2026, 3, 2, tzinfo=UTC)  # A Monday.
RECORDS = "state/sessions/session-records.jsonl"
PAIR_LOG = "state/lesson-thompson/sessions.jsonl"
OUTCOMES = "state/lesson-outcomes/sessions.jsonl"
UUID, OTHER_UUID = "0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7"


def at(**offset):
    """Epoch seconds, counted from 09:00 on the first Monday."""
    return (START + timedelta(hours=9) + timedelta(**offset)).timestamp()


def iso(**offset):
    return datetime.fromtimestamp(at(**offset), UTC).isoformat()


def outcome(session_id, timestamp=None, **keys):
    return {"session_id": session_id, "timestamp": timestamp or iso(), **keys}


def entries(lessons):
    return [{"path": lesson} if isinstance(lesson, str) else lesson for lesson in lessons]


class Tables(dict):
    """A run's tables by name, with labels as plain text."""

    def column(self, table, column, **where):
        return (self[table].filter(**where) if where else self[table])[column].to_list()

    def last(self, table, lesson=None, metric="reward"):
        """The last week's row."""
        where = {key: value for key, value in (("lesson", lesson), ("metric", metric)) if value}
        if "lesson" in self[table].columns and table not in ("observational_loo", "holdout_causal", "selection_bias"):
            del where["metric"]
        return self[table].filter(**{k: v for k, v in where.items() if k in self[table].columns}).row(-1, named=True)

    def pairs(self, table, *columns):
        """Sorted rows of `session_id`, `lesson` and `columns`."""
        joined = self[table].join(self["sessions"].select("session_key", "session_id"), on="session_key")
        return sorted(joined.select("session_id", "lesson", *columns).rows())

    def check(self, name):
        return self["check_results"].filter(name=name).row(0, named=True)

    @property
    def funnel(self):
        return dict(self["funnel"].select("step", "count").rows())


@cache
def _job():
    return executable_job(Project.at("source", "out"), START.date(), JOB)


def _publish(project):
    """The whole job, through Dagster. Returns the results document."""
    with mock.patch.object(publishing_assets, "published_texts", wraps=publishing_assets.published_texts) as texts:
        _job().execute_in_process(QUIET, _instance(), resources={Names().project: project})
    return texts.call_args.args[0]


def _steps_until(name):
    """Up to the step that has this name, or computes the table that has."""
    last = next(step for step in STEPS if name in (step.name, *(table.name for table in step.tables)))
    return STEPS[: STEPS.index(last) + 1]


def _compute(project, steps):
    """The job's own steps, with their lock, stamps and checks. Dagster's bookkeeping would take longer than they do."""
    with ExitStack() as held:
        run = ProjectRun(project, str(uuid4()), held)
        for step in steps:
            with run.working_on(step.name):
                checks = {}
                for table, frame in step.perform(run, checks).items():
                    run.tables.write(table, frame, run.labels[table])
                if blocked := blocking_failure(checks.values()):
                    raise blocked
    return run.tables


@cache
def _instance():
    """It keeps no events, since storing and querying them would take most of a small run's time."""
    instance = dg.DagsterInstance.ephemeral()
    nothing = dg.EventRecordsResult([], cursor="", has_more=False)
    events = instance.event_log_storage
    instance.handle_new_event = lambda *_, **__: None
    events.store_event = lambda _: None
    events.get_asset_records = lambda *_, **__: []
    events.fetch_observations = events.fetch_materializations = lambda *_, **__: nothing
    return instance


class Agent:
    def __init__(self, folder):
        self.path, self.out = folder / "my agent", folder / "out"
        self.path.mkdir(parents=True)

    def write(self, name, content, mode="wb"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = "".join(json.dumps(row) + "\n" for row in content)
        with path.open(mode) as file:
            file.write(content if isinstance(content, bytes) else content.encode())
        return path

    def append(self, name, content):
        return self.write(name, content, "ab")

    def settings(self, text):
        self.write("lesson-pipeline.toml", text)

    def lesson(self, lesson, title="A title", **front_matter):
        self.write(f"lessons/{lesson}.md", f"---\n{json.dumps(front_matter)}\n---\n# {title}\n")

    def record(self, session_id, timestamp=None, grade=0.5, file=RECORDS, **keys):
        self.append(file, [outcome(session_id, timestamp, trajectory_grade=grade, **keys)])

    def dropout(self, session_id, ts, withheld=(), matched=None, epsilon=0.2, **keys):
        row = {"ts": ts, "session_id": session_id, "epsilon": epsilon, "withheld": entries(withheld), **keys}
        kept = {} if matched is None else {"matched": entries(matched)}
        self.append(f"state/lesson-dropout/{session_id}.jsonl", [row | kept])

    def injection(self, session_id, ts, lessons):
        row = {"ts": ts, "session_id": session_id, "lessons": entries(lessons)}
        self.append("state/lesson-trajectories/log.jsonl", [row])

    def run(self, *, until=None, now=None, source=None, out=None, published=False, **flags):
        """The whole job if `published`; else the assets up to the step `until`, or to the last table."""
        flags = {key: msgspec.to_builtins(value) for key, value in flags.items()}
        project = Project.at(source or self.path, out or self.out, **flags)
        steps, files, results = _steps_until(until) if until else STEPS, TableFiles(project.folder().tables), None
        with mock.patch.object(weeks, "clock", (lambda: now) if now else weeks.clock):
            try:
                if published:
                    results = _publish(project)
                else:
                    files = _compute(project, steps)
            except dg.Failure as failure:
                raise failure.__cause__ from failure.__cause__.__cause__
        computed = [table for step in steps for table in step.tables if table in DERIVED_TABLES]
        tables = Tables({table.name: with_plain_text(files.read(table)) for table in computed})
        checks = files.check_results(computed)
        tables["check_results"] = CHECK_RESULTS.from_dicts(checks[c.name] for c in CHECKS if c.name in checks)
        tables.ingested, tables.results = msgspec.convert(files.last_ingestion().ingested, Ingested), results
        return tables

    def link(self, **options):
        return self.run(until="linking", **options)

    def command(self, *arguments, **options):
        """The command line, in this process and without Dagster's history; with options, as `process` runs it."""
        if options:
            return self.process(*arguments, **options)
        line = ["lesson-pipeline", *map(str, arguments), "--out", str(self.out)]
        with (
            mock.patch.object(sys, "argv", line),
            mock.patch.multiple(cli, _tune_process=mock.DEFAULT, signal=mock.DEFAULT, os=mock.Mock(path=os.path)),
            mock.patch.object(NOTICES, "filters", []),
            mock.patch.object(launch, "open_instance", return_value=nullcontext(_instance())),
            redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as out,
            redirect_stderr(io.StringIO()) as err,
            pytest.raises(SystemExit) as ended,
        ):
            cli.main()
        return subprocess.CompletedProcess(line, ended.value.code, out.buffer.getvalue().decode(), err.getvalue())

    def process(self, *arguments, **options):
        """The installed command. A run costs about ten seconds, so keep this for what needs a real process."""
        command = [PROGRAM, *map(str, arguments), "--out", self.out]
        return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)

    def status(self):
        return json.loads((self.out / "status.json").read_text())
