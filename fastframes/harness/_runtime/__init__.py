"""Seeds, devices, threads, logs and worker processes."""
