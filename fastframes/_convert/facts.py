"""What a source says about itself, as metadata."""

import json
from typing import Any

import numpy as np


def plain(facts: dict[str, Any]) -> dict[str, Any]:
    """As JSON holds them. What it cannot, such as NaN, becomes None. Keys without a value go."""

    def simpler(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else None

    found = json.loads(json.dumps(facts, default=simpler), parse_constant=lambda _: None)
    return {key: value for key, value in found.items() if value not in (None, {})}
