"""Pickles of TorchRL's `Storage` from fastframes 0.2 name this class."""


class Series:
    """Its content is not needed, and is dropped."""
