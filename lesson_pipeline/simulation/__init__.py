"""Internal. Simulated histories with known effects, for the demo, the tests and the benchmarks."""
