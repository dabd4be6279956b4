"""Internal. `lesson-pipeline apply`: the published advice as edits to the user's files."""
