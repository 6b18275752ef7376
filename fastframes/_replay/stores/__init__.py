"""The classes that hold content: buffers, datasets, writers and the store of frames."""
