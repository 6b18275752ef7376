"""Checkpoints: folders of JSON and safetensors, so that loading one runs no code.

    RUN/checkpoints/step-0000020480/checkpoint.json     format, counters, recent episodes, metadata
                                    tensors.safetensors network/*, optimizer/*, and DQN's target/*
                                    replay.bin          DQN's buffer

With separate policies, names go on with the policy's number: network/0.*, replay-0.bin.

A folder gets its name only when it is complete and on disk, and loses it before it is deleted.
"""

import functools
import json
import math
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from fastframes.harness._values import to_path, unknown

FORMAT = 1
_STATE_FILE = "checkpoint.json"
_TENSOR_FILE = "tensors.safetensors"
_METADATA_TYPES = {
    "agent": str,
    "env": str | None,
    "seed": int,
    **dict.fromkeys(("options", "spaces", "stop_criteria", "schedule"), dict),
}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    steps: int
    return_mean: float | None
    progress: dict[str, Any]
    metadata: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        file = path / _STATE_FILE
        try:
            state = json.loads(file.read_bytes())
            if (version := state["format"]) == FORMAT:
                metadata, mean = state["metadata"], state["return_mean"]
                for name, kind in _METADATA_TYPES.items():
                    if not isinstance(metadata[name], kind):
                        raise TypeError(f"{name} is {metadata[name]!r}")
                mean = None if mean is None else float(mean)
                return cls(path, int(state["steps"]), mean, state["progress"], metadata)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file} is damaged: {type(error).__name__}: {error}") from None
        raise ValueError(f"{file} has format {version}, but this fastframes reads {FORMAT}")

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
    def _tensors(self) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load((self.path / _TENSOR_FILE).read_bytes())
        except safetensors.SafetensorError as error:
            raise ValueError(f"{self.path / _TENSOR_FILE} is damaged: {error}") from None

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(f"{prefix}/"): tensor
            for name, tensor in self._tensors.items()
            if name.startswith(f"{prefix}/")
        }

    def load_into(self, network: nn.Module, prefix: str) -> None:
        try:
            network.load_state_dict(self.tensors(prefix))
        except RuntimeError:
            raise ValueError(
                f"{self.path} holds another network: keep the network, hidden, lstm, layer_norm "
                "and normalize_observations options that it was trained with"
            ) from None

    @staticmethod
    def write_tensors(folder: Path, tensors: Mapping[str, Tensor]) -> None:
        # Copied before the check, because A3C's workers go on changing the originals.
        copies = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
        for name, tensor in copies.items():
            if not tensor.isfinite().all():
                raise FloatingPointError(f"{name} is NaN or infinite: lower learning_rate")
        (folder / _TENSOR_FILE).write_bytes(safetensors.torch.save(copies))


def list_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / "checkpoints").glob("step-" + "[0-9]" * 10))


def write_checkpoint(
    run: Path, state: Mapping[str, Any], write_agent: Callable[[Path], None], keep: int
) -> Path:
    """Add a checkpoint, then delete all but it and the `keep` best."""
    path = run / "checkpoints" / f"step-{state['steps']:010d}"
    scratch = path.with_name(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        write_agent(scratch)
        text = json.dumps({"format": FORMAT, **state}, indent=1, allow_nan=False)
        (scratch / _STATE_FILE).write_text(text + "\n", encoding="utf-8")
        for file in scratch.iterdir():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    for checkpoint in _ranked(list_checkpoints(run))[keep:]:
        if checkpoint.path != path:
            shutil.rmtree(checkpoint.path.rename(scratch))
    return path


def _ranked(paths: list[Path]) -> list[Checkpoint]:
    """Best first; of equals, the later."""
    return sorted(
        map(Checkpoint.read, paths),
        key=lambda c: (-math.inf if c.return_mean is None else c.return_mean, c.steps),
        reverse=True,
    )
