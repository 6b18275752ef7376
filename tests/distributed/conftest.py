"""One Ray of two nodes on loopback, for all the tests here."""

import secrets
import tempfile

import pytest
import ray
from ray.cluster_utils import Cluster

from fastframes import distributed
from fastframes.distributed._cluster import confined, environment
from tests.support import ROOT


class Loopback(Cluster):
    def add_node(self):
        with confined():
            return super().add_node(
                num_cpus=1, resources={"TPU": 0}, include_dashboard=False, no_monitor=True
            )


@pytest.fixture(scope="package")
def ray_environment():
    """A token and a folder of their own keep Ray out of the user's."""
    # Not tmp_path: it is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ff", ignore_cleanup_errors=True) as folder:
        variables = {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": folder,
            "RAY_ADDRESS": "",
            "PYTHONPATH": str(ROOT),
            "OPENBLAS_NUM_THREADS": "1",
        }
        with environment(variables):
            yield


@pytest.fixture(scope="package")
def cluster(ray_environment):
    nodes = Loopback()
    try:
        nodes.add_node()
        nodes.add_node()
        distributed.connect(nodes.address)
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()
