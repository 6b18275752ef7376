"""Makes `Batch` known to JAX and to PyTorch's `DataLoader`, once the user has imported them."""

from types import ModuleType
from typing import Any

from fastframes._replay.batch.batch import NESTS, Batch, Name
from fastframes._replay.batch.wide_ids import WideIds, joined_if_on_host, split_if_wide
from fastframes._support.after_import import after_import


def _make_pytree(jax: ModuleType) -> None:
    attribute = jax.tree_util.GetAttrKey

    # JAX sorts a dict's keys, which fails for `padded` if it has both names and paths.
    def flatten(batch: Batch) -> tuple[list[tuple[Any, Any]], tuple[Name, ...] | None]:
        names = None if batch.padded is None else tuple(sorted(batch.padded, key=repr))
        padded = tuple((batch.padded or {})[name] for name in names or ())
        nests = {name: getattr(batch, name) for name in NESTS}
        if not jax.config.jax_enable_x64:
            nests["ids"] = split_if_wide(batch.ids)
        children = [(attribute(name), nest) for name, nest in nests.items()]
        return [*children, (attribute("padded"), padded)], names

    def unflatten(names: tuple[Name, ...] | None, children: Any) -> Batch:
        *nests, arrays = children
        padded = None if names is None else dict(zip(names, arrays, strict=True))
        batch: Batch = Batch(**dict(zip(NESTS, nests, strict=True)), padded=padded)
        batch.ids = joined_if_on_host(batch.ids)
        return batch

    jax.tree_util.register_pytree_node(
        WideIds, lambda ids: ((ids.high, ids.low), None), lambda _, halves: WideIds(*halves)
    )
    jax.tree_util.register_pytree_with_keys(Batch, flatten, unflatten)


def _collate(rows: Any, **_: Any) -> Batch[Any]:
    """`rows` is a batch from `Dataset.__getitems__`, or a list of single transitions."""
    batch = rows if isinstance(rows, Batch) else Batch.concat(row[None] for row in rows)
    return batch.to_torch()


def _teach_collate(module: ModuleType) -> None:
    """This map is how PyTorch's documentation says to give `default_collate` a new type."""
    getattr(module, "default_collate_fn_map", {}).setdefault(Batch, _collate)


def register_batch() -> None:
    after_import("jax", _make_pytree)
    after_import("torch.utils.data._utils.collate", _teach_collate)
