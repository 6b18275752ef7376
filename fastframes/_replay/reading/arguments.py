"""The checks that the reading calls of buffers, datasets and mixes have in common."""

from collections.abc import Callable
from typing import Any, Protocol

from fastframes._replay.batch.batch import NESTS
from fastframes._replay.reading.field_names import Fields, Names, Offsets, field_names, offset_lists
from fastframes._replay.reading.forms import Transforms, transform_list
from fastframes._replay.reading.read import BOUNDARIES, Read
from fastframes._support.arguments import choice, integer, real

DEFAULT_BETA = 0.4


class Horizon(Protocol):
    """The `n_step` and `gamma` of a call that gives none."""

    @property
    def n_step(self) -> int: ...
    @property
    def gamma(self) -> float: ...


def read_of_steps(
    default: Horizon,
    n_step: int | None,
    gamma: float | None,
    beta: float,
    fields: Fields,
    offsets: Offsets,
    transform: Transforms,
) -> Read:
    """`beta` has been checked."""
    values = (
        None if fields is None else field_names(fields),
        () if offsets is None else offset_lists(offsets),
        default.n_step if n_step is None else integer("n_step", n_step),
        default.gamma if gamma is None else real("gamma", gamma, 1),
        beta,
        0,
        0,
        False,
        None if transform is None else transform_list(transform),
        None,
    )
    return tuple.__new__(Read, values)  # Calling `Read` would slow a small read by a twentieth.


def read_of_sequences(
    default: Horizon,
    length: int,
    boundary: str,
    next_obs: bool | str,
    n_step: int,
    gamma: float | None,
    beta: float,
    fields: Fields,
    transform: Transforms,
) -> Read:
    """`beta` has been checked."""
    gamma = default.gamma if gamma is None else real("gamma", gamma, 1)
    ends = integer("length", length), choice("boundary", boundary, BOUNDARIES)
    names, steps = _fields_of(fields, next_obs, of_sequences=True), integer("n_step", n_step)
    return Read(
        names, (), steps, gamma, beta, *ends, isinstance(next_obs, str), transform_list(transform)
    )


def read_of_batches(
    length: int | None,
    boundary: str | None,
    next_obs: bool | str,
    fields: Fields,
    offsets: Offsets,
    transform: Transforms,
) -> Read:
    """Its `n_step`, `gamma` and `beta` are for each draw to fill in."""
    if length is None:
        last = next_obs if isinstance(next_obs, str) else None
        refuse_given("is for sequences, but length is None", boundary=boundary)
        refuse_given(f"is {last!r}, which is for sequences, but length is None", next_obs=last)
        names = _fields_of(fields, next_obs, of_sequences=False)
        return read_of_steps(Read(), 1, 1.0, 0.0, names, offsets, transform)
    refuse_given("is for transitions, but length makes sequences", offsets=offsets)
    ends = "stop" if boundary is None else boundary
    return read_of_sequences(Read(), length, ends, next_obs, 1, 1.0, 0.0, fields, transform)


def horizon_of(default: Horizon, n_step: int | None, gamma: float | None) -> tuple[int, float]:
    read = read_of_steps(default, n_step, gamma, 0.0, None, None, None)
    return read.n_step, read.gamma


def schedule_of(beta: float | Callable[[], float] | None) -> Callable[[], float]:
    if callable(beta):
        return lambda: real("what beta returns", beta())
    fixed = DEFAULT_BETA if beta is None else real("beta", beta)
    return lambda: fixed


def refuse_given(reason: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} {reason}")


def _fields_of(fields: Fields, next_obs: bool | str, of_sequences: bool) -> Names:
    names = field_names(fields)
    is_named = names is not None and any(n == "next_obs" or n[0] == "next_obs" for n in names)
    if isinstance(next_obs, str):
        if next_obs != "last":
            raise ValueError(f'next_obs must be True, False or "last", but is {next_obs!r}')
        if names is not None and not is_named:
            raise ValueError('next_obs is "last", but fields leaves it out: list it there')
    if next_obs:
        return names
    if is_named:
        raise ValueError("fields names next_obs, but next_obs=False leaves it out")
    left_out = ("next_obs", "source", *(() if of_sequences else ("is_first", "mask")))
    return tuple(name for name in NESTS if name not in left_out) if names is None else names
