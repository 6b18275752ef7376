"""A signal's handler can be interrupted by the next signal, at any of its lines."""

import itertools
import signal
import sys

import pytest

from fastframes.harness._runtime.signals import deferred_interrupt
from tests.support import in_subprocess


def echo_at(line):
    """Sends SIGTERM, and again at that line of what then runs. Returns whether it got so far."""
    lines, held = itertools.count(), False

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            signal.raise_signal(signal.SIGTERM)
        return trace

    with pytest.raises(KeyboardInterrupt), deferred_interrupt(lambda: "the test"):
        sys.settrace(trace)
        signal.raise_signal(signal.SIGTERM)
        sys.settrace(None)
        held = True
    assert held, f"an echo at line {line} was taken for a second request"
    return next(lines) > line


def echo_at_every_line():
    print(next(line for line in itertools.count() if not echo_at(line)))


@pytest.mark.long
def test_an_echo_of_sigterm_neither_hangs_nor_cuts_the_work_short():
    assert int(in_subprocess(echo_at_every_line, timeout=60)) >= 3
