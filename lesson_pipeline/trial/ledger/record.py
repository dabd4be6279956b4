"""The ledger on disk: two files that are only ever added to, and which of their entries count today."""

import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.harness.log_files import open_log, read_rows
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, Loss, LostAttempt, Proof, ScoredRun
from lesson_pipeline.trial.ledger.folder import TrialFolder
from lesson_pipeline.trial.ledger.rows import Coin, RunRow, spans_in
from lesson_pipeline.trial.subject import Subject, TriedTask

COST = "cost_usd"
T = TypeVar("T")


class Note(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A line of `internal/trial.jsonl`: a round, an attempt's start, one with no score, or a restart."""

    seed: int | None = None
    draws: tuple[Draw, ...] = ()
    proof: Proof | None = None
    edit: str | None = None
    """In a comparison, the version of the two set-ups."""

    starts: int | None = None
    key: str = ""

    run: int | None = None
    kind: Loss = "crash"
    """`set_aside` also takes back the run's last row."""
    cause: str = ""
    grades: dict[str, float | bool] = {}
    task_version: str | None = None
    model: str | None = None
    started: datetime | None = None
    host: str | None = None

    restart: int | None = None
    """The first run that counts."""


class Record:
    """One process writes, under the folder's lock."""

    def __init__(self, folder: TrialFolder, subject: Subject, settings: Settings) -> None:
        self.folder, self._metric = folder, cache(settings.metric)
        self._rows, self._notes = _read(folder.rows, RunRow), _read(folder.notes, Note)
        self.subject = _completed(subject, self._rows)
        self._versions = {task.id: task.version for task in self.subject.tasks}
        edit, varied = self.subject.edit, (one for one in self.subject.lessons if not one.stays_because)
        coins = (
            [Coin(COMPARISON, edit.version)] if edit else [Coin(one.lesson, one.version, one.tokens) for one in varied]
        )
        self.coins, self._edit = {coin.path: coin for coin in coins}, edit.version if edit else None
        self._reread()

    def ledger(self, changes: Sequence[str] = ()) -> Ledger:
        return Ledger(
            runs=[self._runs[number] for number in sorted(self._runs)],
            unscored=list(self._unscored.values()),
            lost=list(self._lost),
            proofs=list(self._proofs),
            next_number=self.next_number,
            n_set_aside=len(self._rows) - len(self._runs),
            changes=[*changes, *self._other_model()],
        )

    @property
    def n_runs(self) -> int:
        """Of those that count."""
        return len(self._runs)

    @property
    def has_runs(self) -> bool:
        """Whether any run since the last restart stands, even one of a task that has changed."""
        return bool(self._scored)

    @property
    def model(self) -> str | None:
        return next((run.model for run in self._runs.values() if run.model), None)

    def seed(self) -> int:
        """That of the last round, or a new one."""
        return next((note.seed for note in reversed(self._notes) if note.seed is not None), secrets.randbits(32))

    def changed_tasks(self) -> list[str]:
        """Those that have lost runs."""
        rows = (row for row in self.paid_rows if row.task_id in self._versions)
        return list(dict.fromkeys(row.task_id for row in rows if row.task_version != self._versions[row.task_id]))

    def add_round(self, draws: Sequence[Draw], proof: Proof | None, seed: int) -> None:
        self._take_note(self._write(Note(seed=seed, draws=tuple(draws), proof=proof, edit=self._edit)))

    def add_start(self, number: int, key: str) -> None:
        self._write(Note(starts=number, key=key, edit=self._edit))

    def cut_off(self) -> dict[int, str]:
        """The key of each attempt that has started and never ended, by its run."""
        started: dict[int, str] = {}
        for note in self._notes:
            if note.restart:
                started.clear()
            elif note.starts and note.edit == self._edit:
                started[note.starts] = note.key
            elif note.run:
                started.pop(note.run, None)
        return {number: key for number, key in started.items() if number not in self._scored}

    def add_run(self, row: RunRow) -> None:
        _append(self.folder.rows, row)
        self._rows.append(row)
        self._take_row(row)

    def add_loss(self, note: Note) -> None:
        self._take_note(self._write(replace(note, edit=self._edit)))

    def set_aside(self, numbers: Iterable[int], cause: str) -> None:
        """These runs no longer count, and come back with the same coins."""
        for number in numbers:
            version = self._versions[self._runs[number].draw.task]
            self._write(Note(run=number, kind="set_aside", cause=cause, task_version=version, edit=self._edit))
        self._reread()

    def restart(self) -> None:
        self._write(Note(restart=self.next_number))
        self._reread()

    def _write(self, note: Note) -> Note:
        _append(self.folder.notes, note)
        self._notes.append(note)
        return note

    def _reread(self) -> None:
        start = max((place for place, note in enumerate(self._notes) if note.restart), default=0)
        first_run = self._notes[start].restart or 1 if self._notes else 1
        numbers = (*(row.run for row in self._rows), *(one.number for note in self._notes for one in note.draws))
        self.next_number = max(first_run, max((*numbers, *(note.run or 0 for note in self._notes)), default=0) + 1)
        self.paid_rows: list[RunRow] = []
        """All since the last restart, whether they count or not."""
        self.paid_losses: list[Note] = []
        self._runs: dict[int, ScoredRun] = {}
        self._scored: set[int] = set()
        self._unscored: dict[int, Draw] = {}
        self._lost: list[LostAttempt] = []
        self._proofs: list[Proof] = []
        taken_back = Counter(note.run for note in self._notes if note.kind == "set_aside")
        for row in self._rows:
            if row.run >= first_run and row.versions.get(COMPARISON) == self._edit:
                if taken_back[row.run] > 0:
                    self.paid_rows.append(row)
                else:
                    self._take_row(row)
            taken_back[row.run] -= 1
        for note in self._notes[start:]:
            if note.edit in (None, self._edit):
                self._take_note(note)

    def _take_row(self, row: RunRow) -> None:
        self.paid_rows.append(row)
        self._scored.add(row.run)
        self._unscored.pop(row.run, None)
        if row.task_version == self._versions.get(row.task_id):
            self._runs[row.run] = self._with_later_checks(row).scored(self._metric)

    def _with_later_checks(self, row: RunRow) -> RunRow:
        """A `command` is judged by what it printed. That is read again, since a check may be newer than the run."""
        patterns = [rule.pattern for rule in self.subject.rules if rule.kind in ("runs", "never_runs")]
        output = self.folder.path / row.transcript_path
        if not (patterns and row.footprint and row.harness is None and output.is_file()):
            return row
        spans = dict.fromkeys([*row.footprint.spans, *spans_in(output.read_text("utf-8", "replace"), patterns)])
        return replace(row, footprint=replace(row.footprint, spans=tuple(spans)))

    def _take_note(self, note: Note) -> None:
        self._proofs += filter(None, [note.proof])
        for draw in note.draws:
            self.next_number = max(self.next_number, draw.number + 1)
            if draw.number not in self._scored and draw.task in self._versions:
                coins = {lesson: is_kept for lesson, is_kept in draw.coins.items() if lesson in self.coins}
                self._unscored[draw.number] = replace(draw, coins=coins)
        if note.cause:
            self.paid_losses.append(note)
        if note.run is not None:
            lost = self._runs[note.run].draw if note.run in self._runs else self._unscored.get(note.run)
            if lost and note.task_version in (None, self._versions[lost.task]):
                self._lost.append(LostAttempt(lost, note.kind, note.cause, note.grades.get(COST)))

    def _other_model(self) -> list[str]:
        """A change, if the last run to start had another model than those before it."""
        others = [note for note in self.paid_losses if note.kind == "other_model" and note.started]
        if (
            others
            and self.model
            and all(run.started < (others[-1].started or run.started) for run in self._runs.values())
        ):
            return [f"the model has changed from {self.model} to {others[-1].model}"]
        models = list(dict.fromkeys(run.model for run in self._runs.values() if run.model))
        return [f"the model has changed from {models[0]} to {models[-1]}"] if len(models) > 1 else []


def _completed(subject: Subject, rows: Sequence[RunRow]) -> Subject:
    """The first format's description lacks what its rows hold: the tasks, and the version of a comparison."""
    if not subject.tasks:
        versions = {row.task_id: row.task_version for row in rows}
        subject = replace(subject, tasks=tuple(TriedTask(id=task, version=versions[task]) for task in sorted(versions)))
    if subject.edit and not subject.edit.version and rows:
        subject = replace(subject, edit=replace(subject.edit, version=rows[-1].versions[COMPARISON]))
    return subject


def _read(path: Path, kind: type[T]) -> list[T]:
    """A line that is no JSON was cut short by a crash, and its run is done again."""
    try:
        return msgspec.convert(read_rows(path), list[kind])  # type: ignore[valid-type]
    except msgspec.ValidationError as error:
        raise PipelineError(f"Cannot read {path}: {error}, counting lines from 0. Mend or remove that line.") from error


def _append(path: Path, entry: Struct) -> None:
    with open_log(path) as log:
        log.append(msgspec.to_builtins(entry))
