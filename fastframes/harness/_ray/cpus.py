"""The CPUs of a Ray, and holding some for a run's workers."""

import logging
from typing import Any

import ray

from fastframes.harness._runtime.logs import log

_PLACING_SECONDS = 10


def _nodes() -> list[Any]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def node_resources(name: str) -> list[float]:
    return [node["Resources"].get(name, 0) for node in _nodes()]


def _cpus_for_each(workers: int) -> float:
    """More workers than CPUs share them. No worker can span nodes, so their sum would not do."""
    nodes = node_resources("CPU")
    fitting = (n for n in range(100, 0, -1) if sum(cpus * 100 // n for cpus in nodes) >= workers)
    return next(fitting, 100) / 100


class Reservation:
    """A share of a CPU for each worker, on the same nodes each time that it is taken."""

    def __init__(self, workers: int) -> None:
        self._nodes = [""] * workers
        self._group: Any = None

    def take(self) -> list[str]:
        """Wait until they are free, and return each worker's node."""
        if self._group is None:
            cpus, alive = _cpus_for_each(len(self._nodes)), {node["NodeID"] for node in _nodes()}
            places = [{"ray.io/node-id": node} if node in alive else {} for node in self._nodes]
            self._group = ray.util.placement_group(
                [{"CPU": cpus}] * len(places), bundle_label_selector=places
            )
            try:
                self._wait(cpus * len(places))
            except BaseException:
                self.give_back()
                raise
            found = ray.util.placement_group_table(self._group)["bundles_to_node_id"]
            self._nodes = [found[worker] for worker in range(len(places))]
        return self._nodes

    def _wait(self, cpus: float) -> None:
        if not self._group.wait(_PLACING_SECONDS):
            free = ray.available_resources().get("CPU", 0)
            log(
                logging.WARNING,
                f"the workers wait for {cpus:g} CPU in all, and Ray has {free:g} free: end other "
                "work there, or lower workers",
            )
            while not self._group.wait(1):
                pass

    def give_back(self) -> None:
        if self._group is not None:
            ray.util.remove_placement_group(self._group)
            self._group = None
