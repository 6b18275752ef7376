"""`env_kwargs`: an environment's keyword arguments, which a run keeps as JSON."""

import json
from collections.abc import Mapping
from typing import Any


def read_kwargs(value: object) -> dict[str, Any]:
    """A mapping, or the text of a JSON object. JSON must give back the very same values."""
    try:
        kwargs = json.loads(value) if isinstance(value, str) else value
        if not isinstance(kwargs, Mapping):
            raise ValueError
    except (ValueError, RecursionError):
        raise ValueError(
            f"""env_kwargs must be a JSON object such as '{{"size": 8, "slippery": false}}', """
            f"not {value!r}"
        ) from None
    try:
        kept: dict[str, Any] = json.loads(json.dumps(dict(kwargs), allow_nan=False))
        if kept == kwargs:
            return kept
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "env_kwargs are kept with the run, so they may hold only text, finite numbers, booleans, "
        f"lists and dicts with text keys, not {value!r}: for others, give a function as the env"
    )


def kwargs_over(saved: Mapping[str, Any], name: str, given: object) -> dict[str, Any]:
    """The `given` ones, over those that a run has `saved` for the environment of this name."""
    kept = read_kwargs(saved.get("env_kwargs", {}))
    if kept and saved.get("env_name") != name:
        if given is None:
            raise ValueError(
                f"that run made {saved.get('env_name')!r} with the arguments {json.dumps(kept)}: "
                f"pass those for {name} as env_kwargs or --env-kwargs, or '{{}}' for none"
            )
        kept = {}
    return kept | read_kwargs({} if given is None else given)
