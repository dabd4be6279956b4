"""The raw tables as linking sees them."""

from lesson_pipeline.store.raw_logs import RawLogs

__all__ = ["POOLED_ID", "RawLogs"]

POOLED_ID = "unknown"
"""What loggers write when they have no id. It names no one session."""
