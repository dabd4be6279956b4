"""Is it getting better? The weekly KPI, its course, and what else changed."""
