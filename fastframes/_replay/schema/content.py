"""What a buffer or a dataset consists of."""

from typing import NamedTuple

from fastframes._replay import _core
from fastframes._replay.schema.options import Options
from fastframes._replay.schema.schema import Schema


class Content(NamedTuple):
    """What a buffer has from its first add on."""

    schema: Schema
    core: _core.Core


class State(NamedTuple):
    options: Options
    seed: int  # counts only until there is content
    is_seeded: bool  # by the user
    content: Content | None
