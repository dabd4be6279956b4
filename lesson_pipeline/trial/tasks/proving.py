"""Trying candidates as a trial's rehearsal does, twice."""

from collections.abc import Callable, Iterator, Sequence

from lesson_pipeline.trial.running.rehearsal import Rehearsed
from lesson_pipeline.trial.tasks.candidates import Candidate, Dropped, Reason
from lesson_pipeline.trial.trial_file import Task

Rehearse = Callable[[Sequence[Task]], Iterator[Rehearsed]]


def prove(
    candidates: Sequence[Candidate], rehearse: Rehearse, with_repair: Callable[[Candidate], Candidate | None], jobs: int
) -> Iterator[Candidate | Dropped]:
    """A few at a time, so that the second try finds the prepared copy of the first."""
    for start in range(0, len(candidates), jobs):
        batch, sound = candidates[start : start + jobs], []
        for candidate, first in zip(batch, rehearse([one.task for one in batch]), strict=True):
            if not first.problem:
                sound.append(candidate)
                continue
            dropped = _dropped(candidate, first)
            repaired = with_repair(candidate) if dropped.reason is Reason.FAILS_AFTER else None
            if repaired and not next(rehearse([repaired.task])).problem:
                sound.append(repaired)
            else:
                yield dropped
        for candidate, second in zip(sound, rehearse([one.task for one in sound]), strict=True):
            yield _dropped(candidate, second)._replace(reason=Reason.FLAKY) if second.problem else candidate


def _dropped(candidate: Candidate, tried: Rehearsed) -> Dropped:
    as_given, solved = tried.as_given, tried.solved
    assert solved
    if as_given.loss or solved.loss:
        return Dropped(candidate.commit, Reason.CANNOT_START, as_given if as_given.loss else solved)
    if solved.check_status != 0:
        return Dropped(candidate.commit, Reason.FAILS_AFTER if solved.check_status else Reason.TOO_SLOW, solved)
    if as_given.check_status == 0:
        return Dropped(candidate.commit, Reason.PASSES_BEFORE, as_given)
    return Dropped(candidate.commit, Reason.NEW_PROGRAM, as_given)
