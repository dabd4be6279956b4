"""Internal. Who is who: lesson ids, session joins and first flips. Frames in, frames out.

The largest joins and groupings go through `lazy()`, whose streaming engine takes half the time of the eager one but
keeps no order. So whatever picks one row of several must say how ties are broken.
"""
