"""A search's record, search.json, from which it resumes.

Tune's own record is made of pickles, and opening it would run whatever code it holds.
"""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fastframes._support.atomic import replacing
from fastframes.harness._runs.folders import SEARCH_FILE, reading
from fastframes.harness._training.progress import check_stop_criteria

FORMAT = 1


@dataclass
class TrialRecord:
    options: dict[str, Any]  # the searched ones, as they are now
    cut: bool = False  # whether the scheduler stopped it


@dataclass
class SearchRecord:
    agent: str
    env_name: str
    settings: dict[str, Any]  # what all trials share, with the seed
    stop_criteria: dict[str, float]
    scheduler: str | None  # None for one that was given as an object
    trials: list[TrialRecord]
    env_kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    revision: int = 1  # that of each trial's run

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1)
        with replacing(folder / SEARCH_FILE) as file:
            file.write(text.encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> "SearchRecord":
        with reading(folder / SEARCH_FILE, FORMAT) as state:
            record = msgspec.convert(state, cls)
            if len({frozenset(trial.options) for trial in record.trials}) != 1:
                raise ValueError("its trials must search the same options")
            record.stop_criteria = check_stop_criteria(record.stop_criteria)
            return record
