"""A search's record, search.json, from which it resumes.

Tune's own record is made of pickles, and opening it would run whatever code it holds.
"""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastframes._replay.atomic import replacing
from fastframes.harness._progress import check_stop_criteria
from fastframes.harness._ray import SEARCH_FILE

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

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=1)
        with replacing(folder / SEARCH_FILE) as file:
            file.write(text.encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> "SearchRecord":
        file = folder / SEARCH_FILE
        try:
            state = json.loads(file.read_bytes())
            if (version := state["format"]) == FORMAT:
                trials = [TrialRecord({**t["options"]}, bool(t["cut"])) for t in state["trials"]]
                if not trials or any(t.options.keys() != trials[0].options.keys() for t in trials):
                    raise ValueError("its trials must search the same options")
                return cls(
                    str(state["agent"]),
                    str(state["env_name"]),
                    {**state["settings"]},
                    check_stop_criteria({**state["stop_criteria"]}),
                    None if state["scheduler"] is None else str(state["scheduler"]),
                    trials,
                )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"{file} is damaged: {type(error).__name__}: {error}") from None
        raise ValueError(f"{file} has format {version}, but this fastframes reads {FORMAT}")
