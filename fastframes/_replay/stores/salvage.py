"""Finding which episodes of a damaged file are hurt, and reading the rest."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np

from fastframes._replay.formats import entries, files, metadata
from fastframes._replay.formats.damage import DamageError, refusing
from fastframes._replay.schema.content import Content, State
from fastframes._replay.schema.options import Options
from fastframes._replay.stores.dataset import Dataset, dataset_of
from fastframes._replay.stores.opening import AS_DATASET, Gathered


class Hurt(NamedTuple):
    """The numbers are those that the file had when it was whole."""

    path: str
    episodes: range | None  # None, as are the ids, if nothing is left to say
    ids: range | None  # from the first to the last
    cause: str


def check_frames(state: State) -> None:
    with open(os.devnull, "wb") as nowhere:  # Saving checks each frame that it copies.
        files.write(nowhere, state)


def salvage(paths: list[str]) -> tuple[Dataset, list[Hurt]]:
    """All whole episodes of these files, and the others."""
    found, each = Gathered(), []
    hurt: list[Hurt] = []
    for path in paths:
        good = _salvage(path, hurt)
        found.options = found.options or dataclasses.replace(good._options)
        if content := good._content:
            found.join(path, content, good._places(np.asarray(good.ids, np.int64)))
            each.append(good.metadata)
    options = found.options or Options.of_dataset()
    options.metadata = metadata.shared_by(each)
    return dataset_of(State(options, 0, False, found.content)), hurt


def _salvage(path: str, hurt: list[Hurt]) -> Dataset:
    with open(path, "rb") as file:
        try:
            base = files.read_base(file, path, **AS_DATASET)
            found, start = Gathered(base.state.options, base.state.content), base.end
        except DamageError as error:
            found, start = Gathered(Options.of_dataset()), 0
            hurt.append(
                Hurt(path, None, None, f"all that was not appended is lost, metadata too: {error}")
            )
        assert found.options
        saved = _as_dataset(found.options, found.content)
        first_id, first_episode = saved.ids[-1] + 1 if len(saved) else 0, len(saved.episodes())
        follower = entries.follow(path, start, leaves_frames=True, skips_damage=True)
        with refusing(f"the file {path!r}"):
            entries.take(follower, file.fileno(), found.content_for)
            found.options.metadata |= entries.new_metadata(follower)
    losses = []
    for step, steps, episode, episodes, is_known in follower.losses():
        if is_known:
            ids = range(first_id + step, first_id + step + steps)
            # With no episode of its own, it went on from one that was flushed.
            numbers = range(first_episode + episode, first_episode + episode + episodes)
            losses.append(Hurt(path, numbers, ids, "their index is damaged"))
        elif start or follower.entries():
            cause = f"whatever came from episode {first_episode + episode:,} on is unreadable"
            hurt.append(Hurt(path, None, None, cause))
    whole = _as_dataset(found.options, found.content)
    try:
        check_frames(whole._state())
        hurt += losses
        return whole
    except ValueError:
        return _without_hurt_frames(path, whole, losses, hurt)


def _without_hurt_frames(
    path: str, whole: Dataset, losses: list[Hurt], hurt: list[Hurt]
) -> Dataset:
    good, found = [np.empty(0, np.int64)], list(losses)
    for number, ids in enumerate(whole.episodes()):
        try:
            check_frames(whole.subset(ids)._state())
            good.append(ids)
        except ValueError:
            first, last = int(ids[0]), int(ids[-1])
            for _, episodes, lost, _ in losses:
                assert episodes is not None
                assert lost is not None
                if lost.start <= first:
                    number, first, last = (
                        number + len(episodes),
                        first + len(lost),
                        last + len(lost),
                    )
            cause = "their frames fail their checksum"
            found.append(Hurt(path, range(number, number + 1), range(first, last + 1), cause))
    hurt += sorted(found, key=lambda each: each.ids.start if each.ids else 0)
    return whole.subset(np.concatenate(good))


def _as_dataset(options: Options, content: Content | None) -> Dataset:
    return dataset_of(State(options, 0, False, content))
