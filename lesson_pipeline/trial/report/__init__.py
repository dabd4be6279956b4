"""Wording, drawing and publishing a trial's result. Nothing here decides anything."""
