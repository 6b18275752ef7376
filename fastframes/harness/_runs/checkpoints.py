"""Checkpoints: folders of JSON and safetensors, so that loading one runs no code.

    RUN/checkpoints/step-0000020480/checkpoint.json     format, counters, recent episodes, metadata
                                    tensors.safetensors network/*, optimizer/*, and DQN's target/*
                                    replay.bin          DQN's buffer

With separate policies, names go on with the policy's number: network/0.*, replay-0.bin.

A folder gets its name only when it is complete and on disk, and loses it before it is deleted.
"""

import contextlib
import functools
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fastframes._support.atomic import sync_folder
from fastframes.harness._config.values import to_path, unknown
from fastframes.harness._runs.folders import reading

FORMAT = 1
_STATE_FILE = "checkpoint.json"
_TENSOR_FILE = "tensors.safetensors"

Tensors = Mapping[str, Tensor]


class _Metadata(msgspec.Struct):
    """The entries that loading relies on."""

    agent: str
    env: str | None
    seed: int
    options: dict[str, Any]
    spaces: dict[str, Any]
    stop_criteria: dict[str, float]
    schedule: dict[str, Any]
    setup_seed: int = 0


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    steps: int
    return_mean: float | None
    progress: dict[str, Any]
    metadata: dict[str, Any]

    @property
    def run(self) -> Path:
        path = self.path if len(self.path.parts) > 2 else self.path.absolute()
        return path.parent.parent if path.parent.name == "checkpoints" else path

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with reading(path / _STATE_FILE, FORMAT) as state:
            msgspec.convert(state["metadata"], _Metadata)
            return msgspec.convert(state | {"path": path}, cls)

    @classmethod
    def find(cls, path: str | os.PathLike[str], which: str) -> "Checkpoint":
        """The checkpoint that `path` names or, if it names a run, its "best" or "last"."""
        if which not in ("best", "last"):
            raise unknown("checkpoint", which, ("best", "last"))
        path = to_path(path)
        if not path.exists():
            raise FileNotFoundError(f"there is no run or checkpoint at {path}")
        if path.name in (_STATE_FILE, _TENSOR_FILE):
            path = path.parent
        if (path / _STATE_FILE).exists():
            return cls.read(path)
        if not (paths := list_checkpoints(path)):
            raise FileNotFoundError(f"{path} has no checkpoint: name a folder that training wrote")
        return cls.read(paths[-1]) if which == "last" else _ranked(paths)[0]

    @functools.cached_property
    def all_tensors(self) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load((self.path / _TENSOR_FILE).read_bytes())
        except safetensors.SafetensorError as error:
            raise ValueError(f"{self.path / _TENSOR_FILE} is damaged: {error}") from None

    def tensors(self, prefix: str, tag: str = "") -> dict[str, Tensor]:
        start = f"{prefix}/{tag}"
        return {
            n.removeprefix(start): t for n, t in self.all_tensors.items() if n.startswith(start)
        }

    @functools.cached_property
    def live_buffers(self) -> Mapping[str, Any]:
        """What stands for the files of these names, in a checkpoint that is in memory."""
        return {}

    @classmethod
    def in_memory(
        cls, run: Path, state: Mapping[str, Any], tensors: Tensors, buffers: Mapping[str, Any]
    ) -> "Checkpoint":
        """One that is never written, of a run that is under way."""
        checkpoint = cls(run, **state)
        vars(checkpoint).update(all_tensors=_copied(tensors), live_buffers=buffers)
        return checkpoint


def _copied(tensors: Tensors) -> dict[str, Tensor]:
    return {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def write_tensors(folder: Path, tensors: Tensors) -> None:
    copies = _copied(tensors)  # Before the check, as A3C's workers go on changing the originals.
    for name, tensor in copies.items():
        # A buffer may be infinite on purpose, as an attention mask is.
        if not (tensor.isfinite() if tensors[name].requires_grad else ~tensor.isnan()).all():
            raise FloatingPointError(f"{name} is NaN or infinite: lower learning_rate")
    (folder / _TENSOR_FILE).write_bytes(safetensors.torch.save(copies))


def list_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / "checkpoints").glob("step-" + "[0-9]" * 10))


def write_checkpoint(
    run: Path, state: Mapping[str, Any], write_learners: Callable[[Path], None], keep: int
) -> Path:
    """Add a checkpoint, then delete all but it and the `keep` best."""
    with _new_checkpoint(run, state["steps"]) as scratch:
        write_learners(scratch)
        text = json.dumps({"format": FORMAT, **state}, indent=1, allow_nan=False)
        (scratch / _STATE_FILE).write_text(text + "\n", encoding="utf-8")
    paths = list_checkpoints(run)
    _delete(c.path for c in _ranked(paths)[keep:] if c.path != paths[-1])
    return paths[-1]


def make_last(checkpoint: Path, run: Path) -> None:
    """Copy a checkpoint into a run, in place of those with as many steps or more."""
    with _new_checkpoint(run, Checkpoint.read(checkpoint).steps) as scratch:
        shutil.copytree(checkpoint, scratch, dirs_exist_ok=True)


@contextlib.contextmanager
def _new_checkpoint(run: Path, steps: int) -> Iterator[Path]:
    """An empty folder, which becomes the run's last checkpoint."""
    path = run / "checkpoints" / f"step-{steps:010d}"
    scratch = path.with_name(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        for file in scratch.iterdir():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        sync_folder(scratch)
        # Only a search has one in the way. It stays on disk, under another name, until the sync.
        replaced = path.with_name(".replaced")
        shutil.rmtree(replaced, ignore_errors=True)
        if path.exists():
            path.rename(replaced)
        scratch.rename(path)
        for folder in (path.parent, run, run.absolute().parent):  # Any of them may be new.
            sync_folder(folder)
        shutil.rmtree(replaced, ignore_errors=True)
        _delete(later for later in list_checkpoints(run) if later > path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def keep_only_last(run: Path) -> None:
    _delete(list_checkpoints(run)[:-1])


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        shutil.rmtree(path.with_name(".old"), ignore_errors=True)
        shutil.rmtree(path.rename(path.with_name(".old")))


def _ranked(paths: list[Path]) -> list[Checkpoint]:
    """Best first; of equals, the later."""
    return sorted(
        map(Checkpoint.read, paths),
        key=lambda c: (-math.inf if c.return_mean is None else c.return_mean, c.steps),
        reverse=True,
    )
