"""`LeRobotDataset`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lerobot.datasets import lerobot_dataset

from fastframes._convert.resizing import checked_sizes
from fastframes._paths import Pathlike
from fastframes._support.arguments import integer
from fastframes.compat.lerobot._building import build
from fastframes.compat.lerobot._cache import Cache
from fastframes.compat.lerobot._cameras import cameras_of
from fastframes.compat.lerobot._reader import CachedReader, Item

_EDITING_TOOLS = "lerobot.datasets.dataset_tools"


class LeRobotDataset(lerobot_dataset.LeRobotDataset):  # type: ignore[misc]
    """LeRobot's class of this name, whose frames are decoded only once. Its items are the same.

    The first use builds a cache of the chosen episodes, and one that was interrupted goes on. If
    the dataset has changed or the cache is damaged, it is built again. The source is not written.

    Args:
        args, kwargs: Those of LeRobot's class.
        cache_dir: Where caches are kept. By default that is `fastframes` in `XDG_CACHE_HOME`, or in
            `~/.cache`.
        cache_bytes: The most that this dataset's cache may take. By default it is half of the
            disk's free space. Frames that do not fit are read as LeRobot reads them.
        resize: The `(height, width)` of every camera, or a dict of such sizes for some, as for
            `fastframes.convert`. The shapes in `meta` follow.

    Raises:
        OSError: The cache's folder cannot be written.
        ValueError: `resize` names no camera, or `cache_dir` lies inside the dataset.
    """

    __module__ = "fastframes.compat.lerobot"

    reader: Any
    _is_resized = False

    def __init__(
        self,
        *args: Any,
        cache_dir: Pathlike | None = None,
        cache_bytes: float | None = None,
        resize: tuple[int, int] | Mapping[str, tuple[int, int]] | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = checked_sizes(resize)
        if isinstance(cache_bytes, float) and cache_bytes.is_integer():
            cache_bytes = int(cache_bytes)
        budget = None if cache_bytes is None else integer("cache_bytes", cache_bytes, 0)
        super().__init__(*args, **kwargs)
        if self.writer is not None:
            raise ValueError(
                "streaming_encoding and batch_encoding_size are for recording, during which "
                "nothing can be cached: use LeRobotDataset.resume"
            )
        cameras = cameras_of(self.reader, sizes)
        self._is_resized = sizes is not None
        cache = Cache(cache_dir, self.root, cameras)
        self.reader = CachedReader(self.reader, cameras, cache)
        build(cache, self.reader, budget)

    @property
    def meta(self) -> Any:
        """LeRobot's metadata, with the shapes that `resize` gives."""
        # Its editing tools have no hook, and would declare these shapes for the source's videos.
        if self._is_resized and sys._getframe(1).f_globals.get("__name__") == _EDITING_TOOLS:
            raise ValueError(
                "LeRobot's tools edit the source's files: make the dataset without resize"
            )
        return self._meta

    @meta.setter
    def meta(self, meta: Any) -> None:
        self._meta = meta

    @property
    def __getitems__(self) -> Callable[[Sequence[int]], list[Item]]:
        """A `DataLoader` calls it once for each batch."""
        # A wrapper that passes unknown names on would have its own `__getitem__` skipped.
        if sys._getframe(1).f_code.co_name == "__getattr__":
            raise AttributeError("__getitems__")
        is_plain = type(self).__getitem__ is lerobot_dataset.LeRobotDataset.__getitem__
        if is_plain and isinstance(self.reader, CachedReader):
            return self.reader.get_items
        return lambda indices: [self[index] for index in indices]
