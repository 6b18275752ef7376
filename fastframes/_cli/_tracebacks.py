"""Telling a mistake in a command, which gets one line, from a fault in the user's own code."""

import sys
import traceback

# The code that runs when fastframes itself refuses something.
_OURS = {"fastframes", "numpy", "torch", *sys.stdlib_module_names}


def users_traceback(error: BaseException) -> str:
    """The traceback if `error` came through an environment or the like, or from a worker."""
    if isinstance(error, ChildProcessError) and error.__cause__ is not None:
        return f"{str(error.__cause__).rstrip()}\n"
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return "" if packages <= _OURS else "".join(traceback.format_exception(error))
