"""Networks, distributions over actions, and optimisers."""
