"""Structured logs: each record is an event's name and its fields."""

import json
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

logger = logging.getLogger("fastframes.harness")


def log(level: int, event: str, **fields: object) -> None:
    logger.log(level, event, extra={"fields": fields})


def versions() -> dict[str, str]:
    libraries = ("fastframes", "torch", "gymnasium", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


class JSONFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        header = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "process": record.processName,
            "event": record.getMessage(),
        }
        return json.dumps({**header, **getattr(record, "fields", {})}, default=str)


def warnings_on_console() -> logging.Handler:
    """Errors are left out, since they are raised as well."""
    console = logging.StreamHandler()
    console.addFilter(lambda record: record.levelno == logging.WARNING)
    return console


@contextmanager
def logging_to(handler: logging.Handler, level: str) -> Iterator[None]:
    """Where the program has set up no logging, warnings still reach standard error."""
    previous, handlers = logger.level, [handler]
    if not logger.hasHandlers() and isinstance(handler, logging.FileHandler):
        handlers.append(warnings_on_console())
    logger.setLevel(level.upper())
    for one in handlers:
        logger.addHandler(one)
    try:
        yield
    finally:
        for one in handlers:
            logger.removeHandler(one)
        logger.setLevel(previous)
        handler.close()
