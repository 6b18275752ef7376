"""Converting other libraries' datasets.

`sources` recognises a path, and that source's module describes each episode as columns
(`episodes`). `slabs` cuts an episode's columns into batches of steps, `pipeline` does so for
several episodes at once, and `conversion` adds the batches to the output.

Optional libraries are imported only when a source needs them.
"""

from collections.abc import Iterable

from fastframes._paths import Pathlike
from fastframes._replay import Dataset


def convert(
    source: Pathlike,
    out: Pathlike,
    *,
    resize: tuple[int, int] | None = None,
    keys: Iterable[str] | None = None,
) -> Dataset:
    """Write a recorded dataset as one fastframes file, and open it. Needs the "convert" extra.

    Args:
        source: A Minari or LeRobot folder, a robomimic HDF5 file, an .npz episode, a video, or a
            folder of episodes or videos. Its kind is recognised from its files.
        out: The file to write. It appears, or replaces an earlier one, only once it is whole.
        resize: The `(height, width)` that every image in `obs` is scaled to.
        keys: The keys of `obs` and `extras` to keep, with "/" between the levels of a nested key.
            The others are not read.

    Returns:
        The new file, opened as a `Dataset`.

    Raises:
        FileNotFoundError: `source`, or the folder of `out`, does not exist.
        ValueError: The source is unknown or damaged, an option does not fit it, or `out` is one
            of its files. The message names the episode, if one is at fault.

    Example:
        >>> import numpy as np
        >>> from fastframes import convert
        >>> images = np.zeros((11, 96, 96, 3), np.uint8)  # An episode as Dreamer saves it.
        >>> np.savez("episode.npz", image=images, action=np.zeros((11, 2)), reward=np.zeros(11))
        >>> convert("episode.npz", "episode.ffrb", resize=(64, 64)).sample(8).obs["image"].shape
        (8, 64, 64, 3)
    """
    from fastframes._convert.conversion import write

    write(source, out, resize, keys, announce=False)
    return Dataset.open(out)
