"""Plain helpers that know nothing of replay."""
