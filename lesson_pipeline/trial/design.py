"""The three questions that a trial can ask. The caller states which; it is never inferred from the runs."""

from dataclasses import dataclass

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.subject import Subject

MARGIN = 0.05


@dataclass(frozen=True)
class Screen:
    """Which lessons matter? Each run has a coin for each lesson."""

    subject: Subject
    settings: Settings


@dataclass(frozen=True)
class Compare:
    """What does an edit cost at most, and is it worse on some task?"""

    subject: Subject
    settings: Settings
    margin: float = MARGIN
    """The loss of reward, on 0 to 1, that the user accepts."""


@dataclass(frozen=True)
class Slim:
    """What can be deleted? A screen proposes a cut, and fresh pairs of runs prove it."""

    subject: Subject
    settings: Settings
    margin: float = MARGIN
    """The loss of reward, on 0 to 1, that the user accepts."""


Design = Screen | Compare | Slim
