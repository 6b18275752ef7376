"""These tests run in LeRobot's own Python, which `make test-lerobot` installs."""

import importlib.util
import os
import sys
import tempfile

import pytest

_HAS_LEROBOT = importlib.util.find_spec("lerobot") is not None
collect_ignore_glob = [] if _HAS_LEROBOT else ["*.py"]

if _HAS_LEROBOT:
    _home = tempfile.TemporaryDirectory(prefix="fastframes-lerobot-")
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", WANDB_MODE="disabled")
    os.environ.update(HF_HOME=f"{_home.name}/hub", XDG_CACHE_HOME=f"{_home.name}/cache")

    def pytest_sessionfinish(session, exitstatus):
        session.config.add_cleanup(lambda: _leave(exitstatus))


def _leave(status):
    """A thread of LeRobot's encoders now and then aborts the process while Python shuts down."""
    _home.cleanup()
    sys.stdout.flush()
    os._exit(status)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    from tests.lerobot import recordings

    recordings.write_all(folder := tmp_path_factory.mktemp("lerobot"))
    return folder


@pytest.fixture(scope="session")
def robot(tmp_path_factory):
    """Two cameras of 64x96."""
    from tests.lerobot import recordings

    return recordings.write_robot(tmp_path_factory.mktemp("robot"))
