"""Starting a Ray that stays on this machine, or joining a cluster.

Ray has no public way to stay on one machine. So this file, and no other, uses names from
`ray._private`, and pyproject.toml caps Ray at the version that they were checked with.
"""

import contextlib
import importlib
import logging
import os
import socket
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray

_CONNECT_SECONDS = 10
_LOOPBACK = "127.0.0.1"
# Ray replaces 127.0.0.1 by the machine's outer address, where a Ray on loopback does not listen.
# It leaves this spelling of the same address alone, and reaches it even where IPv6 is off.
_LOOPBACK_AS_IPV6 = "::ffff:127.0.0.1"
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}


def connect(address: str | None = None) -> None:
    """Join a Ray cluster, or start a local instance that listens on loopback and reports nothing.

    Call it before any other use of Ray, which would start an instance with Ray's own defaults.

    A local instance keeps Ray's token authentication, which writes `~/.ray/auth_token` if there is
    none. A cluster keeps its own settings. Joining by "host:port" uses nothing private to Ray.
    "auto" uses one private switch if it exists, and needs it only for a cluster on loopback.

    Args:
        address: "host:port" or "auto". Without one, a Ray that this process is connected to already
            is kept. Failing that `RAY_ADDRESS` counts, and then a local instance is started.

    Raises:
        ConnectionError: No Ray answers at the address.
        ImportError: This version of Ray cannot be kept on one machine.
        ValueError: The address is malformed, or the process is connected to another Ray.

    Example:
        >>> import ray
        >>> from fastframes.distributed import connect
        >>> connect()
        >>> ray.is_initialized()
        True
    """
    if address is not None and not isinstance(address, str):
        raise TypeError(f'address must be "host:port", "auto" or None, but is {address!r}')
    if ray.is_initialized():
        current = ray.get_runtime_context().gcs_address.replace(f"[{_LOOPBACK_AS_IPV6}]", _LOOPBACK)
        if address not in (None, "auto", "local") and _endpoint(address) != _endpoint(current):
            raise ValueError(
                f"address is {address!r}, but this process is connected to the Ray at {current}: "
                "call ray.shutdown() first"
            )
        return
    if address is None:
        address = os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        with confined():
            # Unless it is told their number, Ray asks Google's metadata server about TPUs.
            ray.init(
                "local", include_dashboard=False, resources={"TPU": 0}, logging_level=logging.ERROR
            )
    else:
        _join(address)


def _join(address: str) -> None:
    with environment(_NO_REPORTS), contextlib.ExitStack() as patches:
        if address == "auto":
            # Ray finds the address itself, so it cannot be spelled as below. Without this switch
            # only a cluster on loopback is out of reach.
            with contextlib.suppress(ImportError, AttributeError):
                patches.enter_context(_clusters_off())
        else:
            _check_reachable(address)
            host, port = _endpoint(address)
            if host == _LOOPBACK:
                address = f"[{_LOOPBACK_AS_IPV6}]:{port}"
        ray.init(address, logging_level=logging.ERROR)


def restarting(cls: type, **options: Any) -> Any:
    """`cls` as actors that Ray restarts without limit. Recording each call would slow them."""
    return ray.remote(**{"max_restarts": -1, "enable_task_events": False, **options})(cls)


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """Ray nodes started in this block use loopback and contact nothing else.

    Ray has no arguments for that. It replaces a node address of 127.0.0.1 by the one that routes
    to a public DNS server, unless clusters are off, as they are on macOS. And even with the
    dashboard and usage statistics off it starts an API server, whose only work is then to ask
    three clouds' metadata addresses where it is. A Ray without these switches is not started.
    """
    with contextlib.ExitStack() as patches:
        try:
            patches.enter_context(_clusters_off())
            node = importlib.import_module("ray._private.node")
            patches.enter_context(mock.patch.object(node.Node, "start_api_server"))
        except (ImportError, AttributeError) as error:
            raise ImportError(
                f"fastframes cannot keep Ray {ray.__version__} on this machine ({error}): install "
                'the Ray that its "ray" extra asks for, or start Ray yourself and give its address'
            ) from error
        with environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **_NO_REPORTS}):
            yield


def _clusters_off() -> contextlib.AbstractContextManager[object]:
    """Ray read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import, so setting it is too late here."""
    constants = importlib.import_module("ray._private.ray_constants")
    return mock.patch.object(constants, "ENABLE_RAY_CLUSTER", False)


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, this keeps the other variables that the block sets."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _endpoint(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            local = parts.hostname in ("localhost", "::1", _LOOPBACK_AS_IPV6)
            return _LOOPBACK if local else parts.hostname, parts.port
    raise ValueError(f'a Ray address must be "host:port" or "auto", but is {address!r}')


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        socket.create_connection(_endpoint(address), _CONNECT_SECONDS).close()
    except OSError as error:
        raise ConnectionError(f"no Ray answers at {address}: {error}") from None
