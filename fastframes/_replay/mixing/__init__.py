"""`Mix`, which reads several buffers and datasets as one."""
