"""The speed and memory benchmarks: see docs/benchmark-method.md."""
