"""A randomized holdout of lessons that runs inside an agent, and logs the evidence that the pipeline reads.

The names in `__all__` are the public API. The modules of this package are internal.
"""

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from lesson_pipeline.harness.holdout.recording import record_outcome
    from lesson_pipeline.harness.holdout.selection import select_lessons

__all__ = ["record_outcome", "select_lessons"]


def __getattr__(name: str) -> object:
    """The hook imports this package at every step of an agent, and needs neither function then."""
    if name == "record_outcome":
        from lesson_pipeline.harness.holdout.recording import record_outcome

        return record_outcome
    if name == "select_lessons":
        from lesson_pipeline.harness.holdout.selection import select_lessons

        return select_lessons
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
