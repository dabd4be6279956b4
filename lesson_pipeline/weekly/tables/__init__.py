"""Internal. Each table declared once: the schema, Dagster's column metadata and the data dictionary come from here."""
