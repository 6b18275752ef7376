"""The runs behind docs/learning.md. See `python -m benchmarks.learning --help`."""
