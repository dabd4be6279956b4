"""Internal. Who is who: lesson ids, session joins and first flips. Frames in, frames out."""
