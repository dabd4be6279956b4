"""Internal. Bytes to typed rows or quarantine. The source is only ever read."""
