"""Replay of colour Atari, a trained agent, noise, and float vectors."""

from functools import partial

import pytest

from . import recordings
from .ours import Ours
from .peers import COMPRESSING, PEERS, Cpprb, Tianshou, TorchRL, torchrl_has_priorities
from .survey import OPERATIONS, split, survey
from .timing import OURS, race
from .workers import filled, timers

pytestmark = pytest.mark.raced


class _Surveyed:
    """A subclass has a `field` fixture, and says what the targets are."""

    title: str
    memory_limit = None
    memory_ratio = None
    sample_ratio = None
    sample_peers = tuple(PEERS)

    def test_memory(self, field, add_row):
        peers, _ = split(field.memory, PEERS)
        options = {"limit": self.memory_limit, "ratio": self.memory_ratio}
        options |= {"asides": field.memory_asides, "notes": field.notes}
        add_row(f"{self.title}: memory", "B", field.memory[OURS], peers, **options)

    @pytest.mark.parametrize("label", OPERATIONS)
    def test_speed(self, benchmark, field, add_row, label):
        ours, others = field.race(benchmark, label)
        peers, asides = split(others, PEERS if label == "add" else self.sample_peers)
        options = {"ratio": None if label == "add" else self.sample_ratio, "asides": asides}
        add_row(f"{self.title}: {label}", "us", ours, peers, notes=field.notes, **options)


class _Recorded(_Surveyed):
    name: str
    rgb = False

    @pytest.fixture(scope="class")
    @classmethod
    def field(cls, share, transitions):
        source = share(recordings.load, cls.name, rgb=cls.rgb)
        # A dense transition is up to 806 KB: a peer gets what fits in the RAM of a grey fill.
        peers = dict.fromkeys(PEERS, transitions * 84 * 84 // source.open().frames[0].nbytes)
        with survey(source, transitions, peers) as result:
            yield result


class TestRgb(_Recorded):
    title = f"RGB {recordings.RGB_GAME}"
    name, rgb = recordings.RGB_GAME, True


class TestTrainedAgent(_Recorded):
    title, name = "Pong, trained agent", "TrainedPong"
    memory_ratio = sample_ratio = 1


class TestNoise(_Surveyed):
    title = "Noise"
    memory_limit = 1.05 * 84 * 84
    sample_ratio = 1
    sample_peers = ("SB3", "SB3 optimize_memory_usage")

    @pytest.fixture(scope="class")
    @staticmethod
    def field(share, transitions):
        # LZ4-HC takes over a millisecond to add a transition of noise.
        peers = dict.fromkeys(PEERS, transitions) | dict.fromkeys(COMPRESSING, transitions // 20)
        with survey(share(recordings.noise), transitions, peers) as result:
            yield result


class TestVectors(_Surveyed):
    title = "A million vectors"
    sample_ratio = 1

    @pytest.fixture(scope="class")
    @staticmethod
    def field(share, transitions):
        names = [name for name in PEERS if name not in COMPRESSING]
        count = 10 * transitions
        with survey(share(recordings.vectors), count, dict.fromkeys(names, count)) as result:
            yield result


class TestVectorsPrioritized:
    @pytest.fixture(scope="class")
    @staticmethod
    def workers(share, transitions):
        kinds = {OURS: Ours, "cpprb": Cpprb, "Tianshou": Tianshou}
        if torchrl_has_priorities():
            kinds["TorchRL"] = TorchRL
        makers = {name: partial(kind, prioritized=True) for name, kind in kinds.items()}
        source = share(recordings.vectors)
        with filled(makers, source, 10 * transitions, check=("check_priorities",)) as workers:
            yield workers

    @pytest.mark.parametrize("size", [32, 256])
    def test_sample_and_update(self, benchmark, workers, add_row, size):
        ours, peers = race(benchmark, timers(workers, "sampling_and_updating", size))
        absent = "TorchRL left out, as its sum tree doesn't load with this PyTorch"
        notes = {} if "TorchRL" in workers else {OURS: absent}
        measure = f"{TestVectors.title}: prioritized sample({size}) and update"
        add_row(measure, "us", ours, peers, ratio=1, notes=notes)
