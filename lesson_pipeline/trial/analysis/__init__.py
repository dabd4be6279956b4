"""Internal. What a trial's runs show. Pure functions of a ledger and a design."""
