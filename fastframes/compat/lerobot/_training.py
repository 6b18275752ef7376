"""LeRobot's training script, on our dataset."""

import functools
import sys
from typing import Any

from lerobot.configs import parser
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets import factory
from lerobot.scripts import lerobot_train
from lerobot.utils.import_utils import register_third_party_plugins

from fastframes.compat.lerobot._building import locked
from fastframes.compat.lerobot._cache import caches_in
from fastframes.compat.lerobot._changes import digest
from fastframes.compat.lerobot._dataset import LeRobotDataset


def train(arguments: list[str], **options: Any) -> None:
    """`arguments` are those of `lerobot-train`, and `options` our dataset's own."""
    dataset_of = functools.partial(LeRobotDataset, **options)

    def run(config: TrainPipelineConfig) -> None:
        data = config.dataset
        if data.streaming:
            raise ValueError(
                "--dataset.streaming reads from the network, so there is nothing to cache. Leave "
                "it out, or run lerobot-train itself"
            )
        if config.job.is_remote:
            raise ValueError("--job.target trains on another machine: run lerobot-train itself")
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
        lerobot_train.train(config)

    sys.argv[1:] = arguments  # LeRobot reads them there, in several places.
    register_third_party_plugins()
    parser.wrap()(run)()
