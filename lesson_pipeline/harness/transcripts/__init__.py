"""Internal. Reading the transcripts that clients keep: for amounts, for a grader, and to replay the matcher."""
