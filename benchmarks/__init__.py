"""The speed and memory benchmarks: see docs/benchmarks.md."""
