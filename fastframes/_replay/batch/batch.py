"""What the samplers return."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from numpy.typing import NDArray

from fastframes._support import tensors, trees

if TYPE_CHECKING:
    import torch
    from typing_extensions import TypeVar

    Array = TypeVar("Array", default=NDArray[Any])
else:
    from typing import TypeVar

    Array = TypeVar("Array")

# An attribute of a batch, or a path into one such as ("obs", "wrist").
Name = str | trees.Path


@dataclasses.dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Batch(Generic[Array]):
    """What sampling returns: transitions as arrays, in the structure that they were added in.

    The target of a value is always `reward + discount * V(next_obs)`. Every array starts with the
    axis `(batch_size,)`, or `(batch_size, length)` for sequences. An attribute that `fields` left
    out is None. The arrays are C-contiguous and yours: later calls do not change them.

    A batch is not a tuple, so it cannot be unpacked. `len(batch)` counts its rows, and
    `batch[rows]` picks some by an index, a slice, a list or a mask. It is also a JAX pytree.

    `fields` always keeps `ids`, and in sequences `mask` and `is_first`. A tuple's item that it
    leaves out is None, and a dict's key is absent. The arrays outlive the buffer: their memory is
    reused only after their last view or tensor is gone.

    Attributes:
        obs: The observations, with the dtypes that they were added in.
        action: The actions, or None if none were added.
        reward: The discounted sum over the n-step window, as float32.
        next_obs: The observations after the window's last step.
        terminated: That step's flag.
        truncated: That step's flag.
        discount: `gamma ** m` for a window of `m` steps, or 0 after termination, as float32.
        ids: The ids, for `get`, `update` and `update_priorities`. They are -1 on padding.
        weight: The importance weight as float32: 1 without priorities, and 0 on padding.
        extras: The extras, or None if none were added.
        is_first: In sequences, whether the step began an episode.
        mask: In sequences, false on padding.
        source: From a `Mix`, each row's place among its sources.
        padded: With `offsets`, for each name in it, where the episode had no such step. If some
            episode came without its final observation, "next_obs" marks the stand-ins for those.

    Example:
        >>> from fastframes import Batch, ReplayBuffer
        >>> buffer = ReplayBuffer(10)
        >>> ids = buffer.add_episode([5, 6, 7], [0, 1], [1, 1], terminated=True)
        >>> batch = buffer.get(ids)
        >>> batch.next_obs.tolist(), batch[1:].discount.tolist()
        ([6, 7], [0.0])
    """

    # `Any` stands for the dicts and tuples of arrays that the first add may have had.
    obs: Array | Any
    action: Array | Any
    reward: Array
    next_obs: Array | Any
    terminated: Array
    truncated: Array
    discount: Array
    ids: Array
    weight: Array
    extras: Array | Any = None
    is_first: Array | None = None
    mask: Array | None = None
    source: Array | None = None
    padded: dict[Name, Array] | None = None

    __iter__ = None  # With `__getitem__` alone, `obs, action = batch` would give rows.

    def __len__(self) -> int:
        shape = np.shape(self._any_array())
        if not shape:
            raise TypeError("this batch is a single transition, so it has no length")
        return int(shape[0])

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, rows: Any) -> "Batch[Array]":
        """These rows of every array: an index, a slice, a list of indexes or a mask."""
        axes = rows if isinstance(rows, tuple) else (rows,)
        if any(isinstance(axis, str) for axis in axes):
            raise TypeError(f"a batch is indexed by rows, but got {rows!r}: fields are attributes")
        lead = np.ndim(self._any_array())
        if sum(axis is not None for axis in axes) > lead or any(axis is Ellipsis for axis in axes):
            raise IndexError(f"the arrays of this batch share only their first {lead} axes")
        if len(axes) > 1 and self._has_only_last_next_obs():
            raise IndexError('with next_obs="last", the arrays share only their first axis')
        if isinstance(rows, int | np.integer):  # One text would otherwise be a str, and no array.
            return self._map(lambda array: array[rows, ...] if _is_text(array) else array[rows])
        return self._map(lambda array: array[tensors.rows_for(array, rows)])

    @staticmethod
    def concat(batches: "Iterable[Batch[Array]]") -> "Batch[Array]":
        """Join batches, such as one of play and one of demonstrations.

        Each row keeps the id and the weight that it had in its own buffer.

        Args:
            batches: Batches of arrays, or of tensors on one device.

        Returns:
            A batch with the rows of all, in order.

        Raises:
            ValueError: There are none, or their fields, shapes or dtypes differ.

        Example:
            >>> len(Batch.concat([batch, batch[:1]]))
            3
        """
        given = [batches] if isinstance(batches, Batch) else list(batches)
        if not given:
            raise ValueError("batches must have at least one Batch, but is empty")
        for batch in given:
            if not isinstance(batch, Batch):
                raise TypeError(f"batches must be of type Batch, but one is {type(batch).__name__}")
        if any("next_obs" in (batch.padded or ()) for batch in given):
            given = [batch._with_open_ends_marked() for batch in given]
        arrays = [batch._labelled() for batch in given]
        for number, other in enumerate(arrays):
            _require_alike(arrays[0], other, number)
        joined = (tensors.concatenate([each[label] for each in arrays]) for label in arrays[0])
        return given[0]._map(lambda _: next(joined))

    def to_torch(self, device: Any = None) -> "Batch[torch.Tensor]":
        """Turn the arrays into PyTorch tensors of the same dtypes. Text stays as it is.

        Big-endian arrays are copied, since PyTorch cannot read them.

        Args:
            device: Where to put them. On the CPU, the default, they share this batch's memory. For
                any other device, this batch may be overwritten as soon as the call returns.

        Returns:
            A batch of tensors with the same structure.

        Raises:
            ModuleNotFoundError: PyTorch is not installed.

        Example:
            >>> batch.to_torch().reward
            tensor([1., 1.])
        """
        target = tensors.device_of(device, "Batch.to_torch")
        return self._map(lambda array: tensors.to_device(array, target))

    def __repr__(self) -> str:
        described = self._map(
            lambda x: f"{x.dtype}{list(x.shape)}" if hasattr(x, "dtype") else repr(x)
        )
        parts = {name: getattr(described, name) for name in (*NESTS, "padded")}
        return f"Batch({', '.join(f'{k}={v}' for k, v in parts.items() if v is not None)})"

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        for name, value in {
            "padded": None,
            "source": None,
            **state[1],
        }.items():  # Old pickles lack them.
            setattr(self, name, value)

    def _map(self, change: Callable[[Any], Any]) -> "Batch[Any]":
        parts = {
            name: trees.convert(name, getattr(self, name), lambda _, array: change(array))
            for name in NESTS
        }
        padded = self.padded and {name: change(array) for name, array in self.padded.items()}
        return Batch(**parts, padded=padded)

    def _labelled(self) -> dict[str, Any]:
        """Each array by its label, in the order that `_map` visits them."""
        found = {}
        for name in NESTS:
            tree = getattr(self, name)
            for path, array in zip(trees.paths(tree), trees.leaves(tree), strict=True):
                found[trees.label(name, path)] = array
        return found | {f"padded[{name!r}]": array for name, array in (self.padded or {}).items()}

    def _with_open_ends_marked(self) -> "Batch[Any]":
        """A source whose episodes all have their final observation gives no such marks."""
        if self.next_obs is None or self.ids is None:
            return self
        ids: Any = self.ids
        ids = ids[..., 0] if self._has_only_last_next_obs() else ids
        return dataclasses.replace(self, padded={"next_obs": ids != ids, **(self.padded or {})})

    def _has_only_last_next_obs(self) -> bool:
        if self.mask is None:
            return False
        lead, obs = tuple(np.shape(self._any_array())), trees.labelled("", self.obs)
        return any(
            tuple(array.shape[: len(lead)]) != lead or array.ndim < np.ndim(obs.get(label, array))
            for label, array in trees.labelled("", self.next_obs).items()
        )

    def _any_array(self) -> Any:
        return self.ids if self.ids is not None else next(iter(self._labelled().values()), None)


def _is_text(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype == object


def _require_alike(first: dict[str, Any], other: dict[str, Any], number: int) -> None:
    def describe(array: Any) -> str:
        if array is None:
            return "missing"
        shape: Sequence[Any] = ("rows", *array.shape[1:]) if array.ndim else ()
        return f"{tensors.kind_of(array)} of {array.dtype}[{', '.join(map(str, shape))}]"

    for label in first | other:
        ours, theirs = first.get(label), other.get(label)
        if describe(ours) != describe(theirs):
            raise ValueError(
                f"{label} is {describe(ours)} in batch 0, but {describe(theirs)} in batch {number}"
            )


Batch.__module__ = "fastframes"
NESTS = [field.name for field in dataclasses.fields(Batch) if field.name != "padded"]
