"""Internal. `lesson-pipeline.toml`: its declarations, its reader, and the lessons that it points to."""
