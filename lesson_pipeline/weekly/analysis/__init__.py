"""Internal. Frames in, frames out: a module per table, with no I/O. Every result is as of its week's end."""
