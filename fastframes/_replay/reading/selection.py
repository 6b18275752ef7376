"""Which arrays a read fills, at which steps and in which form."""

import itertools
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch, Name
from fastframes._replay.reading.field_names import Names, OffsetLists, node_at, path_of
from fastframes._replay.reading.forms import Floats, TransformList, choose, form_of
from fastframes._replay.reading.transform import Recipe
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.schema import OPEN_END, PADDED, RETURNED, SOURCE, Schema
from fastframes._replay.schema.slots import Shape, Slot
from fastframes._replay.schema.texts import Table
from fastframes._support import bfloat16, trees

# One or None for each of the plan's returned slots, then those of `padded`, and a mix's `source`.
Arrays = tuple[Any, ...]

_OF_SEQUENCES = ("is_first", "mask")
_OF_ONE_STEP = ("obs", "next_obs", "action", "extras")  # also where a return has several
_LEFT_OUT, _AS_DRAWN = -1, 0


class Wanted(NamedTuple):
    """All that decides which arrays a read has."""

    fields: Names = None
    offsets: OffsetLists = ()
    of_sequences: bool = False
    has_only_last_next_obs: bool = False
    transform: TransformList = None
    leaves_floats: bool = False  # to be made on a device


class Layout(NamedTuple):
    """A selection, as the core takes it."""

    groups: list[int]
    offsets: list[tuple[int, ...]]
    has_only_last_next_obs: bool
    has_source: bool
    fields: int  # of an observation
    recipes: list[Recipe]
    transformed: list[tuple[Slot, int] | None]  # for each stored slot: its result and its recipe


class Selection:
    """Turns a read's flat arrays into a `Batch`, and back. Get one from `select`."""

    def __init__(
        self, schema: Schema, wanted: Wanted, marks_open_ends: bool, has_source: bool = False
    ) -> None:
        fields, offsets, of_sequences, self._is_last, transform, leaves_floats = wanted
        self._has_source = has_source
        if has_source and fields:
            fields = tuple(name for name in fields if name != "source")
        stored = [*schema.observations, *schema.next_observations, *schema.columns]
        self._slots = [*stored, *RETURNED, OPEN_END]
        # Each attribute of a batch, with the places of its arrays in place of them.
        places = itertools.count()
        self._whole = {
            name: trees.unflatten(tree, places)
            for name, tree in (
                *(("obs", schema.obs), ("next_obs", schema.obs), ("reward", schema.reward)),
                *(("action", schema.action), ("extras", schema.extras)),
                *((slot.name, slot) for slot in RETURNED),
            )
        }
        if fields is None:
            fields = tuple(n for n in self._whole if of_sequences or n not in _OF_SEQUENCES)
        self._groups = [_LEFT_OUT] * len(self._slots)
        always = ("ids", *_OF_SEQUENCES) if of_sequences else ("ids",)
        for name in *fields, *always:
            for place in self._places("fields", name):
                self._groups[place] = _AS_DRAWN
        by_fields = {place for place, group in enumerate(self._groups) if group == _AS_DRAWN}
        self._offsets = dict(offsets)
        for group, name in enumerate(self._offsets, 1):
            if path_of(name)[:1] in (("ids",), ("weight",), ("mask",)):
                raise ValueError(f"offsets cannot name {name!r}, which is of the drawn step alone")
            named = self._places("offsets", name)
            listed = [place for place in named if place in by_fields]
            for place in listed or named:
                if self._groups[place] > _AS_DRAWN:
                    raise ValueError(f"offsets names {self._slots[place].name} twice")
                self._groups[place] = group
        # The place of each array of `padded`, by its name there.
        self._padded = {name: len(self._slots) + i for i, name in enumerate(self._offsets)}
        next_obs = [self._groups[place] for place in trees.leaves(self._whole["next_obs"])]
        if marks_open_ends and _AS_DRAWN in next_obs:
            self._padded["next_obs"] = len(self._slots) - 1
            self._groups[-1] = _AS_DRAWN
        self._parts = {name: self._prune(tree) for name, tree in self._whole.items()}
        # Where no attribute is a nest, one call picks them all. Place -1 holds a None.
        is_flat = all(tree is None or type(tree) is int for tree in self._parts.values())
        picks = [-1 if tree is None else tree for tree in self._parts.values()]
        self._pick_all = operator.itemgetter(*picks) if is_flat else None
        chosen = choose(transform, self._slots, self._image_tree, ["obs", "next_obs"])
        forms = {
            place: form_of(each, self._slots[place], axes, leaves_floats)
            for place, (each, axes) in chosen.items()
            if self._groups[place] != _LEFT_OUT
        }
        self._stored_types = [slot.type_name for slot in self._slots]
        for place, form in forms.items():
            self._slots[place] = form.slot
        self.floats: dict[int, Floats] = {p: f.floats for p, f in forms.items() if f.floats}
        self.array_count = len(self._slots) + len(self._offsets) + has_source
        self.ids_place: int = self._whole["ids"]
        self.text_places = [
            place
            for place, slot in enumerate(self._slots)
            if slot.is_text and self._groups[place] != _LEFT_OUT
        ]
        self._bfloat16_places = [
            place
            for place, slot in enumerate(self._slots)
            if slot.is_bfloat16 and self._groups[place] != _LEFT_OUT and place not in self.floats
        ]
        self._of_next_obs = {*trees.leaves(self._whole["next_obs"]), len(self._slots) - 1}
        # Equal recipes are one, so that `obs` and `next_obs` can share the decoding of a frame.
        recipes = list(dict.fromkeys(form.recipe for form in forms.values() if form.recipe))
        transformed: list[tuple[Slot, int] | None] = [None] * len(stored)
        for place, (slot, recipe, _) in forms.items():
            transformed[place] = (slot, recipes.index(recipe)) if recipe else None
        steps, count = list(self._offsets.values()), len(schema.observations)
        layout = Layout(self._groups, steps, self._is_last, has_source, count, recipes, transformed)
        self.native = _core.Selection(layout)
        # About how many steps a read walks for each that it draws.
        self.reach = sum(max(0, *steps) - min(0, *steps) for steps in self._offsets.values())

    def require_horizon(self, n_step: int) -> None:
        for name in self._offsets if n_step > 1 else ():
            if path_of(name)[0] not in _OF_ONE_STEP:
                raise ValueError(
                    f"offsets reads single steps, so with n_step={n_step} it may name only obs, "
                    f"next_obs, action and extras, but it names {name!r}. Pass n_step=1"
                )

    def finish(self, arrays: Arrays, texts: dict[int, Any], out: Batch | None) -> Batch:
        """The batch of a read that has ended and been translated: `out`, if that was given."""
        if out is None:
            if texts:
                arrays = tuple(texts.get(place, array) for place, array in enumerate(arrays))
            return self.batch(arrays)
        if self._groups[-1] == _AS_DRAWN:
            out.padded = {name: arrays[place] for name, place in self._padded.items()}
        for place, given in enumerate(self._flatten(out) if texts else ()):
            if place in texts:
                given[...] = texts[place]
        return out

    def translate(
        self, arrays: Arrays, table: Table | None, names: NDArray[np.int64] | None
    ) -> dict[int, Any]:
        """Turn the core's ids into a subset's `names`. Returns each array of text by its place."""
        if names is not None and (ids := arrays[self.ids_place]).size:
            ids[...] = np.where(ids < 0, ids, names[ids])
        return {place: table.decode(arrays[place]) for place in self.text_places} if table else {}

    def batch(self, arrays: Arrays) -> Batch:
        for place in self._bfloat16_places:
            arrays = *arrays[:place], bfloat16.from_bits(arrays[place]), *arrays[place + 1 :]
        if self._pick_all:
            parts = self._pick_all((*arrays, None))
        else:
            parts = [_pick(tree, arrays) for tree in self._parts.values()]
        batch = object.__new__(Batch)  # Passing keywords would be a fifth of a small read.
        batch.obs, batch.next_obs, batch.reward, batch.action, batch.extras = parts[:5]
        batch.terminated, batch.truncated, batch.discount, batch.ids, batch.weight = parts[5:10]
        batch.is_first, batch.mask = parts[10:]
        batch.source = arrays[-1] if self._has_source else None
        batch.padded = None
        if self._padded:
            batch.padded = {name: arrays[place] for name, place in self._padded.items()}
        return batch

    def arrays_of(self, out: Any) -> Arrays:
        """The arrays of a batch that is to be filled again, with room for the codes of text."""
        arrays = list(self._flatten(out))
        for place in self.text_places:
            given = arrays[place]
            if not (
                isinstance(given, np.ndarray) and given.dtype == object and given.flags.writeable
            ):
                raise TypeError(
                    f"out.{self._slots[place].name} must be a writable array of objects"
                )
            arrays[place] = np.empty(given.shape, np.int64)
        for place in self._bfloat16_places:
            if not bfloat16.is_type_of(arrays[place]):
                raise TypeError(f"out.{self._slots[place].name} must be bfloat16")
            arrays[place] = bfloat16.bits_of(arrays[place])
        return tuple(arrays)

    def _flatten(self, out: Any) -> Arrays:
        if not isinstance(out, Batch):
            kind = type(out).__name__
            raise TypeError(f"out must be a Batch from an earlier call, but is {kind}")
        found: list[Any] = []
        for name, tree in self._parts.items():
            given = getattr(out, name)
            if tree is not None:
                trees.flatten(f"out.{name}", tree, given, found)
            elif trees.leaves(given) and name not in _OF_SEQUENCES:
                raise ValueError(f"out has a {name}, but this call gives none")
        padded = dict(out.padded or {})
        if self._groups[-1] == _AS_DRAWN:  # `out` may be from before the first open end.
            marks = padded.pop("next_obs", None)
            lead = np.shape(out.ids)[: -1 if self._is_last else None]
            found.append(np.empty(lead, bool) if marks is None else marks)
        if padded.keys() != self._offsets.keys():
            raise ValueError(
                f"out was read with offsets for {list(padded)}, but this call has them for "
                f"{list(self._offsets)}"
            )
        values = iter(found)
        arrays = [None if group == _LEFT_OUT else next(values) for group in self._groups]
        if out.source is not None and not self._has_source:
            raise ValueError("out has a source, but this call gives none")
        return *arrays, *[padded[name] for name in self._offsets], *[out.source] * self._has_source

    def slots(self, lead: Shape) -> list[tuple[Slot, Shape] | None]:
        """What each array of a read is, and its whole shape."""
        leads = [lead, *[(*lead, len(steps)) for steps in self._offsets.values()]]
        arrays: list[tuple[Slot, Shape] | None] = []
        for place, (slot, group) in enumerate(zip(self._slots, self._groups, strict=True)):
            own = lead[:-1] if self._is_last and place in self._of_next_obs else leads[group]
            arrays.append(None if group == _LEFT_OUT else (slot, own + slot.shape))
        arrays += [(PADDED, shape) for shape in leads[1:]]
        return arrays + [(SOURCE, lead)] * self._has_source

    def described(self) -> dict[str, tuple[int, str]]:
        """By its label, each array's place, and its types and its shape as text."""
        found = {}
        for place, entry in enumerate(self.slots((0,))):
            if entry and place < len(self._slots):
                shape = ", ".join(map(str, entry[0].shape))
                stored, own = self._stored_types[place], entry[0].type_name
                text = f"{own}[{shape}]" + f" made from {stored}" * (stored != own)
                found[entry[0].name] = place, text
            elif entry:
                found[f"{entry[0].name} {place - len(self._slots)}"] = place, ""
        return found

    def _places(self, option: str, name: Name) -> list[int]:
        return trees.leaves(node_at(option, name, self._whole))

    def _image_tree(self, name: Name) -> Any:
        node = node_at("transform", name, self._whole)
        if path_of(name)[0] not in _OF_ONE_STEP:
            raise ValueError(f"transform names {name!r}, which is no image")
        return node

    def _prune(self, tree: Any) -> Any:
        """`tree` without the keys that are left out. In a tuple, None keeps their place."""
        if type(tree) is int:
            return None if self._groups[tree] == _LEFT_OUT else tree
        places = trees.leaves(tree)
        if all(self._groups[place] != _LEFT_OUT for place in places):
            return tree
        if all(self._groups[place] == _LEFT_OUT for place in places):
            return None
        if type(tree) is tuple:
            return tuple(map(self._prune, tree))
        return {key: kept for key, item in tree.items() if trees.leaves(kept := self._prune(item))}


def select(schema: Schema, wanted: tuple[Any, ...]) -> Selection:
    """`wanted` has the values of a `Wanted`. The schema keeps the last few."""
    key = wanted, schema.has_open_ends
    selection: Selection | None = schema.selections.get(key)
    if selection is None:
        if len(schema.selections) >= 32:
            schema.selections.clear()
        selection = schema.selections[key] = Selection(schema, Wanted(*wanted), key[1])
    return selection


def raw_arrays(content: Content, fields: Names, ids: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    """Single steps as the core has them, with codes for text, in the order of their labels."""
    selection = Selection(content.schema, Wanted(fields), marks_open_ends=True)
    arrays = content.core.read(ids, 1, 1.0, 0.0, 0, 0, None, selection.native, None, None, None, -1)
    return {label: arrays[place] for label, (place, _) in sorted(selection.described().items())}


def codes_held(schema: Schema, core: _core.Core) -> set[int]:
    """The codes of all texts that a buffer has. Nothing may add to it meanwhile."""
    parts = {
        "obs": schema.obs,
        "next_obs": schema.obs,
        "action": schema.action,
        "extras": schema.extras,
    }
    fields = {
        trees.label(name, path): (name, *path)
        for name, tree in parts.items()
        for path, slot in zip(trees.paths(tree), trees.leaves(tree), strict=True)
        if slot.is_text
    }
    ids = np.arange(*core.id_range(), dtype=np.int64)
    arrays = raw_arrays(Content(schema, core), tuple(fields.values()), ids)
    return {code for label in fields for code in np.unique(arrays[label]).tolist()}


def _pick(tree: Any, arrays: Arrays) -> Any:
    if type(tree) is dict:
        return {key: _pick(item, arrays) for key, item in tree.items()}
    if type(tree) is tuple:
        return tuple([_pick(item, arrays) for item in tree])
    return None if tree is None else arrays[tree]
