"""A randomized holdout of lessons that runs inside an agent, and logs the evidence that the pipeline reads.

The names in `__all__` are the public API. The modules of this package are internal.
"""

from lesson_pipeline.harness.recording import record_outcome
from lesson_pipeline.harness.selection import select_lessons

__all__ = ["record_outcome", "select_lessons"]
