"""The ledger as plain values. The designs and the analysis read these, and know nothing of files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec import Struct

RATE = 0.5
"""The chance that a trial withholds a lesson."""

Stage = Literal["screen", "steered", "pair", "bare"]
"""What a run is for. `screen`: a coin for each lesson. `steered`: one coin for two whole set-ups, on a task chosen for
what it can tell. `pair`: one half of a pair of a proof. `bare`: no varied lesson at all."""


class Draw(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run as its design asks for it. It is written down before it starts, so that a repeat has the same coins."""

    number: int
    """From 1, in the order of drawing. Evidence is taken in this order, never in that of finishing."""
    task: str
    coins: Mapping[str, bool]
    """For each lesson that met a coin, whether it is there. Any other lesson is there too. A comparison has the one
    coin `COMPARISON`, which is true for today's lessons."""
    stage: Stage = "screen"
    share: float | None = None
    """The chance with which this task was chosen, given the earlier runs. Null where that is not known."""
    proof: int | None = None
    """The `first_run` of the proof that it belongs to. On a `screen` run: of the failed proof that it looks into."""
    pair: int | None = None
    horizon: int | None = None
    """How many pairs the proof was to have when this one was drawn. A later, larger `--runs` changes no earlier bet."""


class Proof(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a proof freezes before its first pair."""

    first_run: int
    subject: str
    """The `version` of the subject. The proof counts only while that is unchanged."""
    n_pairs: int
    alpha: float
    margin: float
    cut: tuple[str, ...] = ()
    """The lessons that the new set-up lacks. A comparison has none."""
    may_cut: tuple[str, ...] = ()
    """The subject's, when the cut was chosen."""


class Footprint(Struct, frozen=True, omit_defaults=True):
    """What the agent did in a run."""

    changed: tuple[str, ...] = ()
    """The paths that it added, edited or removed."""
    commands: tuple[str, ...] | None = None
    """The shell commands that it ran, as typed. Null if its client does not tell."""
    spans: tuple[str, ...] = ()
    """The lessons' code spans that appear in its commands, its added lines or its answer."""


class ScoredRun(Struct, frozen=True, kw_only=True):
    draw: Draw
    started: datetime
    scores: Mapping[str, float]
    """By metric. A score, such as the reward, is on 0 to 1, and an amount keeps its unit. A missing one is absent."""
    versions: Mapping[str, str]
    """The version of each coin's text."""
    rates: Mapping[str, float] | None = None
    """The chance that each coin withheld, in a trial that another program ran. Null means `RATE`."""
    footprint: Footprint | None = None
    """Null if none was stored."""
    put_back: tuple[str, ...] = ()
    """The protected files that the agent had changed, and that were put back before the check."""
    cause: str | None = None
    """Why it counts as failed with no check, such as `the agent took over 600 s`."""
    seconds: float | None = None
    model: str | None = None


Loss = Literal["crash", "outage", "limit", "command", "worker", "other_model", "set_aside"]
"""Why an attempt has no score. `crash`: the agent failed for a reason that we cannot place. `outage` and `limit`: its
service failed, or its usage limit was reached. `command`: `setup` or `grader` failed. `worker`: it was cut off, or its
machine was lost.
`other_model`: the client used another model. `set_aside`: it was one of a row of failures that stopped the trial."""


class LostAttempt(Struct, frozen=True):
    draw: Draw
    kind: Loss
    cause: str
    cost_usd: float | None = None


@dataclass(frozen=True)
class Ledger:
    """All that counts today. Runs of tasks that have changed, and those from before a restart, are left out."""

    runs: Sequence[ScoredRun] = ()
    """By number. There may be gaps, where a run is under way or was cut off."""
    unscored: Sequence[Draw] = ()
    """Drawn, and with no score so far: under way, waiting, or no longer wanted."""
    lost: Sequence[LostAttempt] = ()
    proofs: Sequence[Proof] = ()
    """Oldest first."""
    next_number: int = 1
    n_set_aside: int = 0
    """Stored runs that no longer count."""
    changes: Sequence[str] = ()
    """What has changed since the runs were made, as phrases such as `the code has changed (calc.py)`."""
