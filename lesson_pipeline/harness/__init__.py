"""A randomized holdout of lessons that runs inside an agent, and logs the evidence that the pipeline reads.

The names in `__all__` are the public API. The modules of this package are internal.
"""

from lesson_pipeline.harness.holdout import select_lessons
from lesson_pipeline.harness.outcomes import record_outcome

__all__ = ["record_outcome", "select_lessons"]
