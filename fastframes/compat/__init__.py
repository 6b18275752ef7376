"""Drop-ins for other libraries: `baselines`, `genrl`, `gym`, `gymnasium` and `sb3`."""
