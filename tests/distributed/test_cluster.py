"""Ray starts on loopback and contacts nothing, and the manual's Python runs on it."""

import ipaddress
import socket

import psutil
import pytest
import ray

from fastframes import distributed
from tests.support import ROOT, python

from .helpers import packet, pid_of

# In every Python process of the instance: note and refuse whatever aims past this machine.
GUARD = """
import sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    allowed = host in (None, "localhost", "127.0.0.1", "::1")
    with open({log!r}, "a") as log:
        print("loopback" if allowed else host, file=log)
    if not allowed:
        raise OSError("refused by the test")

sys.addaudithook(audit)
"""
MANUAL = """
import sys, ray
from fastframes.distributed import ShardedReplayBuffer
from tests import manual
from tests.distributed.test_cluster import assert_confined

manual.run_page(sys.argv[1])
manual.run_docstrings("fastframes.distributed")
buffer = ShardedReplayBuffer(10, shards=1)
assert_confined(at_least=5)
ray.shutdown()
try:
    len(buffer)
except ValueError as error:
    print(error, ray.is_initialized())
"""
# Joins with a Ray whose private switches are gone or cannot be set.
JOIN = """
import sys, ray

def refuse(*arguments):
    raise AssertionError("a private switch was set, or Ray looked for the outer address")

ray._private.services.node_ip_address_from_perspective = refuse
del ray._private.node.Node.start_api_server
if sys.argv[1] != "auto":
    ray._private.ray_constants.__class__ = type("Fixed", (type(sys),), {"__setattr__": refuse})

from fastframes.distributed import connect

connect(sys.argv[1])
print(len(ray.nodes()))
"""


def assert_confined(at_least):
    """What `ss -ltnup` lists for this process and those below it."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    pids = {process.pid for process in processes}
    sockets = [s for s in psutil.net_connections("inet") if s.pid in pids]
    listening = [s for s in sockets if s.status == "LISTEN" or s.type == socket.SOCK_DGRAM]
    assert len(listening) >= at_least
    for end in [s.laddr for s in listening] + [s.raddr for s in sockets if s.raddr]:
        assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, end
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    # The process that asks the clouds' metadata servers.
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_the_manual_runs_on_a_local_instance_that_stays_on_this_machine(ray_environment, tmp_path):
    log = tmp_path / "contacts"
    (tmp_path / "sitecustomize.py").write_text(GUARD.format(log=str(log)))
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    output = python("-c", MANUAL, ROOT / "docs/distributed.md", env=env, cwd=tmp_path, timeout=600)
    assert output.splitlines()[-1] == "Ray has been shut down False"
    assert set(log.read_text().split()) == {"loopback"}


def test_the_two_nodes_listen_on_loopback_only(cluster):
    with distributed.ShardedReplayBuffer(10, address=cluster.address) as buffer:
        assert pid_of(buffer, 0) != pid_of(buffer, 1)
        assert_confined(at_least=10)
    assert "dashboard" not in cluster.head_node.all_processes


@pytest.mark.parametrize("host", ["localhost", "auto"])
def test_joining_does_not_need_the_names_that_starting_does(cluster, host):
    address = "auto" if host == "auto" else cluster.address.replace("127.0.0.1", host)
    # Ray looks there first for "auto", which keeps it from other instances on this machine.
    output = python("-c", JOIN, address, env={"RAY_ADDRESS": cluster.address})
    assert int(output.split()[-1]) == len(ray.nodes())


@pytest.mark.parametrize("name", ["node.Node.start_api_server", "ray_constants.ENABLE_RAY_CLUSTER"])
def test_a_ray_that_cannot_be_confined_is_not_started(monkeypatch, name):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.delattr(ray, "init")
    monkeypatch.delattr(f"ray._private.{name}")
    with pytest.raises(ImportError, match=r"cannot keep Ray .* on this machine.*give its address"):
        distributed.connect("local")


def test_snapshots_go_to_the_home_folder(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with distributed.ShardedReplayBuffer(10, shards=1, snapshots="~/shards") as buffer:
        buffer.ingest(packet(range(3)))
    assert (tmp_path / "home/shards/shard-0-of-1.ffrb").exists()


def test_another_cluster_is_refused_while_connected(cluster):
    distributed.connect()
    distributed.connect(cluster.address.replace("127.0.0.1", "localhost"))
    with pytest.raises(ValueError, match=f"connected to the Ray at {cluster.address}"):
        distributed.connect("127.0.0.1:1")


def test_a_bad_address_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.delattr(ray, "init")
    for address in ("", "localhost", "localhost:port", "localhost:99999", "ray://localhost:1"):
        with pytest.raises(ValueError, match='must be "host:port"'):
            distributed.connect(address)
    with pytest.raises(TypeError, match="address must be"):
        distributed.connect(6379)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"no Ray answers at 127\.0\.0\.1"):
            distributed.connect(f"127.0.0.1:{deaf.getsockname()[1]}")


def test_training_without_ray_does_not_import_it():
    check = "import sys, fastframes.harness, fastframes._cli.tune; print('ray' in sys.modules)"
    assert python("-c", check).strip() == "False"
