"""What training is asked for, and what it gives back."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastframes.harness._algorithms.base import Algorithm
from fastframes.harness._algorithms.choosing import Encoders, make_recipe, name_of
from fastframes.harness._algorithms.learners import Recipe
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._runs.folders import SEARCH_FILE, is_search, new_folder, reading
from fastframes.harness._runs.history import Row
from fastframes.harness._runtime.logs import versions
from fastframes.harness._training.progress import STOP_NAMES


@dataclass(frozen=True)
class TrainResult:
    """What `Simulation.train` returns. After a search it is the best trial's.

    Attributes:
        best_checkpoint: The checkpoint with the highest mean return.
        last_checkpoint: The newest checkpoint.
        history: A dict for each iteration of the whole run: the rows of progress.csv.
        stopped_by: The name of the criterion that was reached, or "callback".
        trials: After a search, a dict for each trial, the best first. It has "run", "options",
            "steps", "stopped_by", "error", and the "return_mean" of the trial's best checkpoint.

    Example:
        >>> from fastframes.harness import Simulation
        >>> result = Simulation("CartPole-v1").train({"iterations": 1})
        >>> len(result.history), result.last_checkpoint.name.startswith("step-")
        (1, True)
    """

    best_checkpoint: Path
    last_checkpoint: Path
    history: list[dict[str, float]]
    stopped_by: str
    trials: list[dict[str, Any]] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class TrainSpec:
    """What the user asked for. A seed that was only drawn gives way to a resumed run's."""

    factory: EnvFactory
    algorithm: type[Algorithm]
    settings: Mapping[str, Any]
    seed: int
    seed_was_drawn: bool
    debug: bool
    criteria: Mapping[str, float]
    out: Path | None
    resumed: Path | None
    ray: bool | str
    encoders: Encoders
    # Called with the `Run` and its new row after each iteration. True stops it.
    callback: Callable[[Any, Row], bool] | None

    def recipe(self, checkpoint: Checkpoint | None = None) -> Recipe:
        return make_recipe(self.factory, self.algorithm, self.settings, checkpoint, self.encoders)

    def check_can_stop(self) -> None:
        if not self.criteria and self.callback is None:
            raise ValueError(f"say when to stop, with one of {', '.join(STOP_NAMES)}")


def describe(agent: str, factory: EnvFactory, seed: int, options: Any) -> dict[str, Any]:
    return {
        "agent": agent,
        "env": factory.id,
        "env_name": factory.name,
        "env_kwargs": factory.kwargs,
        "revision": factory.revision,
        "seed": seed,
        "options": dataclasses.asdict(options),
        "versions": versions(),
    }


def kept_with(path: Path) -> Mapping[str, Any]:
    """What a search, a run or a checkpoint says of its environment."""
    if not is_search(path):
        return Checkpoint.find(path, "last").metadata
    with reading(path / SEARCH_FILE) as state:
        return dict(state)


def choose_folder(spec: TrainSpec, checkpoint: Checkpoint | None) -> Path:
    """A folder where training overwrites nothing: a new one, or the run that it extends."""

    def ends_at_checkpoint(run: Path) -> bool:
        paths = list_checkpoints(run)
        return bool(checkpoint and paths and paths[-1].samefile(checkpoint.path))

    if spec.out is not None:
        if list_checkpoints(spec.out) and not ends_at_checkpoint(spec.out):
            raise FileExistsError(
                f"{spec.out} already holds a run: resume it from its last checkpoint, or "
                "choose another folder"
            )
        return spec.out
    if checkpoint is not None and ends_at_checkpoint(checkpoint.run):
        return checkpoint.run
    return new_folder(name_of(spec.algorithm), spec.factory.name)
