"""The loop around the iterations: stop criteria, reports and checkpoints."""
