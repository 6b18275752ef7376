"""Converting other libraries' datasets.

`sources` recognises a path, and that source's module describes each episode as columns
(`episodes`). `slabs` cuts an episode's columns into batches of steps, `pipeline` does so for
several episodes at once, and `conversion` adds the batches to the output.

Optional libraries are imported only when a source needs them.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

from fastframes._paths import Pathlike
from fastframes._replay import Dataset


def convert(
    source: Pathlike,
    out: Pathlike,
    *,
    resize: tuple[int, int] | Mapping[str, tuple[int, int]] | None = None,
    keys: Iterable[str] | None = None,
    layout: Literal["obs-then-action", "action-then-obs", "ogbench"] | None = None,
    to: Literal["lerobot"] | None = None,
) -> Dataset:
    """Write a recorded dataset as one fastframes file, and open it. Needs the "convert" extra.

    Args:
        source: A Minari or LeRobot folder, a Zarr, an HDF5 or .npz file, a video, or a folder of
            such files or of pictures. Its kind is recognised from its files.
        out: The file to write. It appears only once it is whole. It may replace a fastframes file,
            unless a `DatasetWriter` has appended to that.
        resize: The `(height, width)` that every image in `obs` is scaled to, or a dict of such
            sizes for just some keys.
        keys: The keys of `obs` and `extras` to keep, with "/" between the levels of a nested key.
            The others are not read.
        layout: For flat arrays that don't show it: "obs-then-action" if each row's action was taken
            at its observation, "action-then-obs" if it led to it and row 0 is the reset, or
            "ogbench" if a row whose `terminals` is set holds only a final observation.
        to: With "lerobot", `source` is a fastframes file or folder, and LeRobot writes `out` as a
            new dataset of its own. That needs the metadata "fps", and video loses detail.

    Returns:
        The new file as a `Dataset` or, with `to`, the source.

    Raises:
        FileNotFoundError: `source`, or the folder of `out`, does not exist.
        ValueError: The source is unknown, damaged, too large or can be read in two ways, an option
            does not fit it, or `out` is another kind of file. The message names the episode, if
            one is at fault.

    Example:
        >>> import numpy as np
        >>> from fastframes import convert
        >>> images = np.zeros((11, 96, 96, 3), np.uint8)  # One more than there are actions.
        >>> np.savez("episode.npz", image=images, action=np.zeros((10, 2)), reward=np.zeros(10))
        >>> convert("episode.npz", "episode.ffrb", resize=(64, 64)).sample(8).obs["image"].shape
        (8, 64, 64, 3)
    """
    from fastframes._convert.conversion import export, write

    if to is not None:
        export(source, out, resize, keys, layout, to)
        return Dataset.open(source)
    write(source, out, resize, keys, layout, announce=False)
    return Dataset.open(out)
