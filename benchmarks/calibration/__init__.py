"""`make calibrate`: the product's own analysis on simulated histories with planted truth."""
