"""Results as CSV and Parquet."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastframes._extras import require
from fastframes.harness._evaluation.episodes import Played
from fastframes.harness._runs import spreadsheets

FORMAT = 1


def encode_csv(rows: Sequence[Mapping[str, float]], metadata: Mapping[str, Any]) -> bytes:
    """A row for each episode, each with all the metadata, so that files can be concatenated."""
    flat = {name: value for name, value in metadata.items() if name != "versions"}
    flat |= {f"version/{name}": value for name, value in metadata["versions"].items()}
    flat["format"] = FORMAT
    shared = {name: _to_json(v) if isinstance(v, dict) else v for name, v in flat.items()}
    columns = dict.fromkeys([*(name for row in rows for name in row), *shared])
    text = io.StringIO()
    spreadsheets.write_rows(
        text, [columns, *(spreadsheets.cells({**row, **shared}, columns) for row in rows)]
    )
    return text.getvalue().encode(errors="backslashreplace")


def encode_parquet(
    episodes: Sequence[Played], metadata: Mapping[str, Any]
) -> Iterator[tuple[str, bytes]]:
    """Each metric by agent, with a row for each episode and step and a column for each agent."""
    lengths = [int(episode.row["length"]) for episode in episodes]
    for metric in dict.fromkeys(name for episode in episodes for name in episode.tables):
        arrow, parquet = require_arrow()
        tables = [episode.tables.get(metric, {}) for episode in episodes]
        columns: dict[str, Any] = {
            "episode": np.repeat([episode.index for episode in episodes], lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
        }
        for agent in dict.fromkeys(agent for table in tables for agent in table):
            name = str(agent)
            while name in columns:
                name += "_"
            columns[name] = [
                table.get(agent, {}).get(step)
                for table, length in zip(tables, lengths, strict=True)
                for step in range(length)
            ]
        attached = _to_json({**metadata, "metric": metric, "format": FORMAT})
        encoded = io.BytesIO()
        # pandas reads the second key into `DataFrame.attrs`.
        keys = {"fastframes": attached, "PANDAS_ATTRS": attached}
        parquet.write_table(arrow.table(columns, metadata=keys), encoded)
        yield metric, encoded.getvalue()


def require_arrow() -> tuple[Any, Any]:
    arrow, parquet = (require(name, "eval", "Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    return arrow, parquet


def _to_json(value: Any) -> str:
    return json.dumps(_plain(value))


def _plain(value: Any) -> Any:
    """An agent's options may hold anything."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return value if isinstance(value, str | int | float | None) else repr(value)
