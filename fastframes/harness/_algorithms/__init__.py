"""The algorithms, each of which learns one policy, and what arranges several."""
