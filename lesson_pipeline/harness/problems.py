"""Internal. Reporting a problem that must not stop the agent."""


def warn(message: str) -> None:
    """Log a warning, which reaches standard error unless the host program has configured logging."""
    import logging  # Costs half a bare Python start, and most calls have nothing to report.

    logging.getLogger("lesson_pipeline.harness").warning("lesson-hook: %s", message)
