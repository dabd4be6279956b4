"""Internal. What a session used and how smoothly it ran, counted from its transcript. No text is kept."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from lesson_pipeline.harness.agents.reader import Reader
from lesson_pipeline.harness.holdout.recording import possible_times
from lesson_pipeline.harness.log_files import Row, time_of
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.session_log import Session

MAX_ACTIVE_GAP_SECONDS = 300


class Measurement(NamedTuple):
    session: Session
    ended: datetime
    amounts: dict[str, float]
    """Those that the transcript shows. An amount that it does not show is left out, and is never 0."""
    details: Row
    """What helps to judge the amounts: the client's version, and how many lines could not be read."""

    def as_row(self) -> Row:
        return {**self.session.as_row(), **self.details, "timestamp": self.ended.isoformat(), "grades": self.amounts}


def measure(reader: Reader) -> Measurement | None:
    """`None` if the model never answered: such a session has no amounts, and would otherwise look cheap."""
    transcript = reader.transcript
    times = [time for row in reader.rows() if reader.count(row) and (time := time_of(row))]
    if not reader.tokens_by_call:
        return None
    earliest, latest = (bound.timestamp() for bound in possible_times())
    if not (times := sorted(time for time in times if earliest <= time <= latest)):
        warn(f"{transcript.path} is left out, because none of its messages has a possible time; check the clock")
        return None
    if reader.n_unreadable:
        warn(f"{transcript.path}: the amounts may be too low; lines that are not JSON rows: {reader.n_unreadable:,}")
    details = {"harness_version": reader.version, "unreadable_lines": reader.n_unreadable}
    amounts = {
        "tokens": sum(reader.tokens_by_call.values()) or None,
        "model_calls": len(reader.tokens_by_call),
        "active_seconds": round(sum(min(end - start, MAX_ACTIVE_GAP_SECONDS) for start, end in pairwise(times)), 3),
        **reader.further_amounts(),
    }
    return Measurement(
        Session(transcript.session_id, None, reader.first_model, transcript.harness, str(transcript.path)),
        datetime.fromtimestamp(times[-1], UTC),
        {name: amount for name, amount in amounts.items() if amount is not None},
        {name: detail for name, detail in details.items() if detail},
    )
