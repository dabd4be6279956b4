"""Internal. The private DuckDB files: connections, the format version, and transactional writes."""
