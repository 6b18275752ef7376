"""Where `info` keeps an episode's last observation, when a step has already begun the next."""

from collections.abc import Mapping
from typing import Any

# As named by Gymnasium 1.x; by gym 0.26 and Gymnasium 0.29; by older gym, SuperSuit and SB3.
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


def final_key(info: Any) -> str | None:
    """Return the key of the final observation in one environment's `info`, if it has one."""
    return next((key for key in FINAL_KEYS if info.get(key) is not None), None)


def final_in_row(info: Any, key: str, row: int) -> Any:
    """Return a row's final observation or None. A vector's `info` is a dict or a list of them."""
    if not isinstance(info, Mapping):
        return info[row].get(key)
    if info.get(key) is None or (f"_{key}" in info and not info[f"_{key}"][row]):
        return None
    return _row_of(info[key], row)


def is_one_batch(info: Any, key: str) -> bool:
    """Say whether a vector's final observations are batched as its others are, as in ManiSkill."""
    finals = info.get(key) if isinstance(info, Mapping) else None
    return isinstance(finals, Mapping) or str(getattr(finals, "dtype", "object")) != "object"


def _row_of(batch: Any, row: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row_of(part, row) for key, part in batch.items()}
    return batch[row, ...] if getattr(batch, "ndim", 1) > 1 else batch[row]
