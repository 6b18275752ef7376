"""LeRobot's training script, on our dataset."""

import functools
import json
import sys
from pathlib import Path
from typing import Any

from lerobot.common import train_utils
from lerobot.configs import parser
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets import factory
from lerobot.scripts import lerobot_train
from lerobot.utils.constants import PRETRAINED_MODEL_DIR
from lerobot.utils.import_utils import register_third_party_plugins

from fastframes._convert.resizing import Sizes, checked_sizes
from fastframes.compat.lerobot._building import locked
from fastframes.compat.lerobot._cache import caches_in
from fastframes.compat.lerobot._changes import digest
from fastframes.compat.lerobot._dataset import LeRobotDataset

_KEPT = "fastframes.json"  # beside a checkpoint's policy, if it was trained with `resize`


def train(arguments: list[str], resize: Any, **options: Any) -> None:
    """`arguments` are those of `lerobot-train`, and the others our dataset's own."""

    def run(config: TrainPipelineConfig) -> None:
        data = config.dataset
        if data.streaming:
            raise ValueError(
                "--dataset.streaming reads from the network, so there is nothing to cache. Leave "
                "it out, or run lerobot-train itself"
            )
        if config.job.is_remote:
            raise ValueError("--job.target trains on another machine: run lerobot-train itself")
        sizes = _resize_of_run(config, checked_sizes(resize))
        dataset_of = functools.partial(LeRobotDataset, **options, resize=sizes)
        # Once the ranks have met, they would wait only minutes for the one that builds the cache.
        (caches := caches_in(options["cache_dir"])).mkdir(parents=True, exist_ok=True)
        with locked(str(caches / f"{digest(data.repo_id)}.lock")):  # One downloads at a time.
            dataset_of(
                data.repo_id,
                root=data.root,
                episodes=data.episodes,
                revision=data.revision,
                video_backend=data.video_backend,
                tolerance_s=config.tolerance_s,
            )
        factory.LeRobotDataset = dataset_of
        lerobot_train.save_checkpoint = functools.partial(_save_checkpoint, sizes)
        lerobot_train.train(config)

    sys.argv[1:] = arguments  # LeRobot reads them there, in several places.
    register_third_party_plugins()
    parser.wrap()(run)()


def _resize_of_run(config: TrainPipelineConfig, given: Sizes | None) -> Sizes | None:
    """A run that is resumed goes on with frames of the size that it began with."""
    if not config.resume:
        return given
    config._resolve_resume_checkpoint()
    folder = config.checkpoint_path / PRETRAINED_MODEL_DIR
    # LeRobot looks again, and takes the first: a checkpoint from the hub is not fetched twice.
    sys.argv.insert(1, f"--config_path={folder}")
    path = folder / _KEPT
    kept = checked_sizes(json.loads(path.read_bytes())["resize"]) if path.exists() else None
    if given not in (None, kept):
        raise ValueError(f"--resize is {given}, but the run began with {kept}: leave it out")
    return kept


def _save_checkpoint(resize: Sizes | None, *, checkpoint_dir: Path, **others: Any) -> None:
    if resize is not None:
        (folder := checkpoint_dir / PRETRAINED_MODEL_DIR).mkdir(parents=True, exist_ok=True)
        (folder / _KEPT).write_text(json.dumps({"resize": resize}))
    train_utils.save_checkpoint(checkpoint_dir=checkpoint_dir, **others)
