"""Internal. Which runs a trial makes next. Pure functions of a ledger and a design."""
