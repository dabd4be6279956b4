"""Internal. Which lessons a text calls for, and the cached index that makes this quick."""
