"""What a buffer holds: its options, and the structure and types that its first add fixes."""
