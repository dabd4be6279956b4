"""Internal. The asset checks, as plain functions of the tables. Each says what it found and what to do."""
