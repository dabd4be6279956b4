"""Internal. One run in one output folder: its lock, status and publishing. Knows nothing of Dagster."""
