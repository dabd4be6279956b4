"""Internal. The experiment: a coin for each session and lesson, the delivery, and their log."""
