"""Legal calls that are almost surely slips warn once, and their innocent neighbours never do."""

import collections
import contextlib
import multiprocessing
import pickle
import types
import warnings

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from tests.replay.checks import refused, through_file
from tests.replay.counting import add_counting, observations
from tests.support import in_subprocess

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ADDERS = pytest.mark.parametrize("make", [lambda: ReplayBuffer(1000), TransitionWriter])


@contextlib.contextmanager
def warns_once(message):
    with pytest.warns(UserWarning, match=message) as caught:
        yield
    assert [warning.filename for warning in caught] == [__file__]


@ADDERS
@pytest.mark.parametrize("frames", [observations(range(21)), np.arange(21)], ids=["stacks", "ints"])
def test_a_trajectory_without_streams(make, frames):
    buffer = make()
    with warns_once("Pass streams=0"):
        for steps in 20, 20, 12:
            obs, next_obs = {"x": frames[:steps]}, {"x": frames[1 : steps + 1]}
            buffer.add_batch(obs, None, np.zeros(steps), next_obs, np.arange(steps) == steps - 1)


def test_a_warning_that_is_made_to_raise_leaves_nothing_stored():
    buffer, frames = ReplayBuffer(100), observations(range(9))
    add_counting(buffer, 0, 1)
    with refused(buffer, UserWarning, "streams=0"):
        buffer.add_batch(frames[:-1], np.arange(8), np.zeros(8), frames[1:], False)


def test_environments_that_stand_still_or_move_alike_are_no_trajectory():
    buffer = ReplayBuffer(1000)
    for before, after in [(0, 0)] * 3 + [(0, 1), (1, 2)]:
        obs, next_obs = observations([before] * 8), observations([after] * 8)
        buffer.add_batch(obs, None, np.zeros(8), next_obs, False)


@ADDERS
@pytest.mark.parametrize(
    "give",
    [
        lambda screen: (screen, screen),
        lambda screen: (screen[:], screen[...]),
        lambda screen: ({"image": screen, "speed": 1}, {"image": screen, "speed": 1}),
        lambda screen: (screen.copy(), screen.copy()),
    ],
    ids=["same", "views", "in a dict", "copied too late"],
)
def test_one_reused_array(make, give):
    buffer, screen = make(), np.zeros((8, 8), np.uint8)
    with warns_once("copy obs before each step"):
        for _ in range(40):
            screen += 1
            obs, next_obs = give(screen)
            buffer.add(obs, 0, 0, next_obs, False)


def test_one_reused_array_of_a_vector_environment():
    buffer, screens = ReplayBuffer(100), np.arange(4.0).reshape(4, 1) * 100
    with warns_once("same array"):
        for _ in range(4):
            screens += 1
            buffer.add_batch(screens, None, np.zeros(4), screens, False)


def test_a_still_screen_a_shared_goal_and_a_bandit_are_no_reused_array():
    still, goals, bandit, goal = ReplayBuffer(99), ReplayBuffer(99), ReplayBuffer(99), np.zeros(3)
    for step in range(60):
        still.add(goal[:0], 0, 0, goal[:0], False)
        goal = goal + (step % 2 == 0)
        goals.add({"at": step, "goal": goal}, 0, 0, {"at": step + 1, "goal": goal}, step % 2 == 1)
        bandit.add(goal, 0, 0, goal, True)


@ADDERS
def test_a_reward_that_will_broadcast(make):
    buffer = make()
    with warns_once(r"reward has shape \(1,\)"):
        for _ in range(2):
            buffer.add_batch([1, 5], [0, 0], np.ones((2, 1)), [2, 6], np.array([[True], [False]]))


def test_flags_may_have_a_last_axis_of_one():
    buffer = ReplayBuffer(9)
    buffer.add(1, 0, [1, 2], 2, np.array([True]), [False])
    buffer.add_batch([3, 7], [0, 0], np.ones((2, 2)), [4, 8], np.zeros((2, 1)), [[1], [0]])
    buffer.update([1, 2], terminated=[[False], [True]])
    batch = buffer.get([0, 1, 2])
    assert (batch.terminated.tolist(), batch.truncated.tolist()) == ([1, 0, 1], [0, 1, 0])


@pytest.mark.parametrize("where", ["option", "attribute", "call"])
def test_streams_that_cannot_keep_n_step_steps(where):
    buffer = ReplayBuffer(200, n_step=3 if where == "option" else 1)
    with warns_once("Raise capacity or max_bytes"):
        for step in range(8):
            at = np.arange(100) * 100 + step
            buffer.add_batch(at, None, np.ones(100), at + 1, False)
            if where == "attribute":
                buffer.n_step = 3
            if where == "call":
                buffer.sample(4, n_step=3)


def test_streams_that_are_young_or_whose_episodes_are_short_are_not_starved():
    young, short = ReplayBuffer(300, n_step=3), ReplayBuffer(100, n_step=3)
    for step in range(8):
        at = np.arange(100) * 100 + step
        young.add_batch(at, None, np.ones(100), at + 1, False)
        short.add_batch(at, None, np.ones(100), at + 1, True)


@pytest.mark.parametrize(
    "read",
    [
        lambda buffer: buffer.sample(4, n_step=3),
        lambda buffer: buffer.sample(4, offsets={"reward": range(4)}),
        lambda buffer: buffer.sample_sequences(4, 3, boundary="pad"),
    ],
)
def test_environments_that_share_a_stream(read):
    buffer = ReplayBuffer(999)
    for step in range(100):
        at = step % 4 * 1000 + step // 4
        buffer.add(at, None, 0, at + 1, False)
    buffer.sample(4)  # Single steps are right all the same.
    with warns_once("its own stream="):
        read(buffer)
        read(buffer)


def test_batches_that_are_used_up_or_given_an_option():
    buffer = ReplayBuffer(9)
    add_counting(buffer, 0, 4)
    batches = buffer.batches(2, epochs=1)
    with pytest.raises(AttributeError):
        batches.gamma = 0.5
    with warns_once("used up"):
        assert [sum(1 for _ in batches) for _ in range(2)] == [2, 0]


class TestOptions:
    def test_n_step_and_gamma_take_effect_and_are_saved(self, either_class, tmp_path):
        buffer = either_class(9)
        buffer.add_batch([1, 2], [0, 0], [1, 1], [2, 3], False, streams=0)
        buffer.gamma, buffer.n_step = 0.5, 2
        for each in buffer, through_file(buffer, tmp_path / "saved"):
            assert (each.get(0).reward, each.get(0).discount) == (1.5, 0.25)
            assert "n_step=2, gamma=0.5" in repr(each)
            assert (each.stats()["n_step"], each.stats()["gamma"]) == (2, 0.5)
        with pytest.raises(ValueError, match="gamma must be from 0 to 1"):
            buffer.gamma = 2

    def test_alpha_is_read_only(self):
        buffer = PrioritizedReplayBuffer(9, alpha=0.7)
        with pytest.raises(AttributeError, match="`extend`"):
            buffer.alpha = 0.5
        assert (buffer.alpha, buffer.stats()["alpha"]) == (0.7, 0.7)
        assert "alpha=0.7" in repr(buffer)

    @pytest.mark.parametrize("name", ["max_bytes", "threads", "codec", "beta", "alpha", "seed"])
    def test_the_others_warn(self, name):
        buffer = ReplayBuffer(9)
        with warns_once(f"assigning {name} has no effect"):
            setattr(buffer, name, 1)
            setattr(buffer, name, 2)

    def test_a_subclass_may_keep_its_arguments_as_attributes(self):
        class Mine(PrioritizedReplayBuffer):
            def __init__(self, alpha, gamma):
                self.gamma, self.beta = gamma, 0.4
                super().__init__(9, alpha=alpha)
                self.alpha = alpha

        assert "gamma=0.9, alpha=0.5" in repr(Mine(0.5, 0.9))

    def test_capacity_as_people_write_it(self):
        assert ReplayBuffer(1e6, max_bytes=2e9).capacity == 1_000_000
        with pytest.raises(TypeError, match="must be an integer"):
            ReplayBuffer(1.5)
        with warns_once("holds at most 4,000,000,000"):
            ReplayBuffer(2**40)


def draw(buffer, results):
    if not len(buffer):
        add_counting(buffer, 0, 100)
    results.put(tuple(buffer.sample(20).ids.tolist()))


def count_distinct_draws():
    warnings.simplefilter("ignore", DeprecationWarning)
    for method in "fork", "spawn":
        context = multiprocessing.get_context(method)
        for seed, steps, distinct in (None, 100, 2), (None, 0, 2), (0, 100, 1):
            buffer, results = ReplayBuffer(100, seed=seed), context.SimpleQueue()
            add_counting(buffer, 0, steps)
            workers = [context.Process(target=draw, args=(buffer, results)) for _ in range(2)]
            for worker in workers:
                worker.start()
            assert len({results.get() for _ in workers}) == distinct


@pytest.mark.long
def test_only_an_unseeded_buffer_draws_afresh_in_each_worker():
    in_subprocess(count_distinct_draws)
    buffer = ReplayBuffer(100)
    add_counting(buffer, 0, 100)
    assert (pickle.loads(pickle.dumps(buffer)).sample(20).ids == buffer.sample(20).ids).all()


def test_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    ReplayBuffer(7).save("~/saved")
    assert ReplayBuffer.load("~/saved").capacity == 7
    with pytest.raises(IsADirectoryError, match="names a folder"):
        ReplayBuffer(7).save(f"{tmp_path}/new/")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


@pytest.mark.long
def test_any_mapping_and_named_tuples_come_back_plain():
    import torch
    from tensordict import TensorDict

    Pair = collections.namedtuple("Pair", "left right")
    rows = TensorDict({"image": torch.eye(2), "arm": {"angle": torch.arange(2)}}, batch_size=[2])
    buffer, extras = ReplayBuffer(9), types.MappingProxyType({"value": 1})
    buffer.add(rows[0], Pair(1, 2), 0, rows[1], False, extras=extras)
    buffer.add_batch(rows, Pair([3, 4], [5, 6]), [0, 0], rows, True, extras={"value": [1, 1]})
    batch = buffer.get([0, 2])
    assert (type(batch.obs), type(batch.obs["arm"]), type(batch.action)) == (dict, dict, tuple)
    assert (batch.obs["arm"]["angle"].tolist(), batch.action[1].tolist()) == ([0, 1], [2, 6])


FRAMES = observations(range(6))
TRANSITIONS = [(FRAMES[i], 0, 1.0, FRAMES[i + 1], False) for i in range(5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAMES, [0] * 5, [0] * 5, FRAMES, False), r"6 rows, but reward has 5.*obs\[:-1\]"),
        ((FRAMES[:5], [0] * 5, [0] * 5, FRAMES, False), r"next_obs has 6 rows"),
        ((FRAMES[:5], [0] * 3, [0] * 5, FRAMES[1:], False), "obs has 5, .*action has 3"),
        (tuple(zip(*TRANSITIONS, strict=True)), r"obs is a tuple of 5.*map\(list, zip"),
        (
            ([{"x": 1}] * 2, [0] * 2, [0] * 2, [{"x": 1}] * 2, False),
            "list of dicts.*Stack each key",
        ),
    ],
)
def test_rows_that_were_put_together_wrongly_get_the_cause_and_the_cure(arguments, message):
    buffer = ReplayBuffer(9)
    with refused(buffer, (ValueError, TypeError), message):
        buffer.add_batch(*arguments, streams=0)
    assert len(buffer.add_batch(*map(list, zip(*TRANSITIONS, strict=True)), streams=0)) == 5
