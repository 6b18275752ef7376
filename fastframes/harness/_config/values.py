"""Reading what people type: numbers, names, paths and config files."""

import difflib
import importlib
import math
import numbers
import operator
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from fastframes._paths import Pathlike, expanded
from fastframes._support.arguments import integer

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Config = Mapping[str, Any] | str | os.PathLike[str]


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest or else a short list."""
    names = {candidate.lower(): candidate for candidate in known}
    message = f"unknown {what} {name!r}"
    if nearest := difflib.get_close_matches(str(name).lower(), names, n=1):
        return ValueError(f"{message}: did you mean {names[nearest[0]]!r}?")
    if 0 < len(names) <= 8:
        return ValueError(f"{message}: choose from {', '.join(names.values())}")
    return ValueError(message)


def to_float(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise ValueError
        number = float(value)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be a number, not {value!r}") from None
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {value!r}")
    if not low <= number <= high:
        bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {bounds}, not {value!r}")
    return number


def to_int(name: str, value: object, low: Any = 0, high: float = math.inf) -> int:
    """A whole number, however it is spelled: 1000000, 1_000_000 or 1e6."""
    number = to_float(name, value)
    if not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return integer(name, int(number), low, high)


def to_path(value: Pathlike) -> Path:
    """`value` with a leading `~` as the home folder. Doing this twice changes nothing."""
    path = Path(expanded(value))
    # `Path` shortens "./~" to "~", which the next reader would take for the home folder.
    return path.absolute() if str(path).startswith("~") else path


def imported(path: str) -> Any:
    """What `module:name` names. Only for a path that the user gave, and never one from a file."""
    module, _, name = path.partition(":")
    if not module or not name or (module.endswith(".py") and os.path.isfile(module)):
        raise ValueError(f"{path!r} must be MODULE:NAME, such as my_file:my_function")
    found = import_module(module)
    try:
        return operator.attrgetter(name)(found)
    except AttributeError:
        raise unknown(f"name in {module}", name, vars(found)) from None


def import_module(name: str) -> ModuleType:
    """Also from the working folder, where a command does not look by itself."""
    if "" not in sys.path and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return importlib.import_module(name)


def read_config(config: Config | None) -> dict[str, Any]:
    """The settings of a mapping or a TOML file, with hyphens in names read as underscores."""
    if config is None:
        return {}
    if isinstance(config, str | os.PathLike):
        try:
            config = tomllib.loads(to_path(config).read_text(encoding="utf-8-sig"))
        except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise ValueError(f"{config} is not a TOML file in UTF-8: {error}") from None
    if not isinstance(config, Mapping):
        raise TypeError(f"config must be a mapping or the path of a TOML file, not {config!r}")
    return {
        name if name.startswith("info/") else name.replace("-", "_"): value
        for name, value in zip(map(str, config), config.values(), strict=True)
    }
