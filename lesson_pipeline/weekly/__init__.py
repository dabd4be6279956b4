"""Internal. The weekly pipeline: from live logs to verdicts, as Dagster assets."""
