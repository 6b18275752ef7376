"""`fields=` and `offsets=`."""

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay.checks import FIELDS, assert_batch, fields_of, refused
from tests.replay.model import each, stacked
from tests.replay.sources import Field, Source
from tests.support import assert_same

PARTS = {
    "top": Field(size=(84, 84)),
    "wrist": Field(size=(40, 40)),
    "state": (Field(None, dtype="float32"), Field(None)),
}


@pytest.fixture
def buffer(either_class):
    """Three interleaved streams with episodes of 11, of which the oldest steps have left."""
    buffer = either_class(100, seed=0)
    sources = [iter(Source(PARTS).steps(45, 11)) for _ in range(3)]
    for step in range(45):
        rows = stacked([next(source) for source in sources])
        extras = {"value": np.arange(3.0) + step, "logits": np.full((3, 2), step)}
        buffer.add_batch(**rows, extras=extras, streams=range(3))
    return buffer


# Only drawing and weights differ between the two classes.
one_class = pytest.mark.parametrize("either_class", ["PrioritizedReplayBuffer"], indirect=True)


@pytest.mark.parametrize("n_step", [1, 4])
@pytest.mark.parametrize("name", FIELDS[:10])
def test_one_field_is_what_a_full_read_gives(buffer, name, n_step):
    whole = buffer.get(buffer.ids, n_step=n_step)
    expected = dict.fromkeys(FIELDS) | {"ids": whole.ids, name: getattr(whole, name)}
    assert_batch(buffer.get(buffer.ids, n_step=n_step, fields=[name]), expected)


@pytest.mark.parametrize("count", [1, 300])
def test_a_path_leaves_other_keys_absent(buffer, count):
    fields = [("obs", "wrist"), ("next_obs", "top"), ("next_obs", "state", 1), ("extras", "value")]
    batch = buffer.sample(count, fields=fields)
    whole = buffer.get(batch.ids)
    assert_same(batch.obs, {"wrist": whole.obs["wrist"]})
    after = whole.next_obs
    assert_same(batch.next_obs, {"top": after["top"], "state": (None, after["state"][1])})
    assert_same(batch.extras, {"value": whole.extras["value"]})
    assert batch.action is batch.reward is batch.weight is batch.padded is None


def test_fields_do_not_change_what_is_drawn(buffer):
    drawn = []
    for fields in None, [], "action":
        buffer.seed(3)
        drawn.append(buffer.sample(9, fields=fields).ids.tolist())
    assert drawn[0] == drawn[1] == drawn[2]


def test_sequences_take_fields_and_always_have_their_mask(buffer):
    buffer.seed(1)
    whole = buffer.sample_sequences(6, 14, boundary="pad")
    buffer.seed(1)
    batch = buffer.sample_sequences(6, 14, boundary="pad", fields=["action", ("next_obs", "top")])
    kept = {name: fields_of(whole)[name] for name in ("ids", "mask", "is_first", "action")}
    assert_batch(batch, dict.fromkeys(FIELDS) | kept | {"next_obs": {"top": whole.next_obs["top"]}})
    assert not batch.mask.all()


def shifted_ids(buffer, ids, offsets):
    rows = []
    for id in ids:
        episode = buffer.episode_ids(id).tolist()
        places = [episode.index(id) + offset for offset in offsets]
        nearest = [min(max(place, 0), len(episode) - 1) for place in places]
        rows.append(([episode[place] for place in nearest], np.not_equal(places, nearest)))
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("offsets", [[0], [-1, 0], range(16), [3, -2, 3, 0, -(10**12), 10**12]])
@pytest.mark.parametrize("name", ["obs", "action", "reward", "terminated", "extras"])
@one_class
def test_offsets_stay_inside_the_episode(buffer, name, offsets):
    batch, plain = buffer.get(buffer.ids, offsets={name: offsets}), buffer.get(buffer.ids)
    ids, padded = shifted_ids(buffer, buffer.ids, offsets)
    assert_batch(batch, fields_of(plain) | {name: getattr(buffer.get(ids), name)})
    assert_same(batch.padded, {name: padded})


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("offsets", [[-2, -1, 0], [3, -2, 3, 0, -(10**12), 10**12]])
@one_class
def test_offsets_of_next_obs_count_along_the_observations(buffer, offsets, n_step):
    for ids in buffer.episodes():
        steps = buffer.get(ids)
        seen = each(lambda a, b: np.concatenate([a, b[-1:]]), steps.obs, steps.next_obs)
        places = np.minimum(np.arange(len(ids)) + n_step, len(ids))[:, None] + offsets
        nearest = places.clip(0, len(ids))
        batch = buffer.get(ids, n_step=n_step, offsets={"next_obs": offsets})
        expected = {"next_obs": each(lambda array, rows=nearest: array[rows], seen)}
        assert_batch(batch, fields_of(buffer.get(ids, n_step=n_step)) | expected)
        assert_same(batch.padded, {"next_obs": places != nearest})


def test_a_stack_of_next_obs_keeps_the_reset_frame():
    buffer = ReplayBuffer(9)
    buffer.add_episode(range(4), None, [0] * 3, True)
    assert buffer.get(0, offsets={"next_obs": [-2, -1, 0]}).next_obs.tolist() == [0, 0, 1]


def test_each_name_has_its_own_offsets_beside_an_n_step_return(buffer):
    offsets = {("obs", "top"): [-1, 0], "action": range(4)}
    batch = buffer.sample(40, n_step=3, fields=["reward", ("obs", "wrist")], offsets=offsets)
    plain = buffer.get(batch.ids, n_step=3)
    history, before = shifted_ids(buffer, batch.ids, [-1, 0])
    chunk, after = shifted_ids(buffer, batch.ids, range(4))
    assert_same(batch.obs, {"top": buffer.get(history).obs["top"], "wrist": plain.obs["wrist"]})
    assert_batch(batch, {"action": buffer.get(chunk).action, "reward": plain.reward})
    assert_same(batch.padded, {("obs", "top"): before, "action": after})


def test_fields_narrow_what_offsets_names(buffer):
    batch = buffer.sample(3, fields=[("obs", "wrist")], offsets={"obs": [-1, 0]})
    history, _ = shifted_ids(buffer, batch.ids, [-1, 0])
    assert_same(batch.obs, {"wrist": buffer.get(history).obs["wrist"]})


def test_out_is_filled_under_the_same_selection_only(buffer):
    options = {"fields": [("obs", "top")], "offsets": {"action": [0, 1]}}
    out = buffer.sample(5, **options)
    assert buffer.get(buffer.ids[:5], out=out, **options) is out
    fresh = buffer.get(buffer.ids[:5], **options)
    assert_batch(out, fresh)
    assert_same(out.padded, fresh.padded)
    with refused(buffer, ValueError, "out has a next_obs, but this call gives none"):
        buffer.sample(5, fields=["obs"], out=buffer.get(buffer.ids[:5]))
    with refused(buffer, ValueError, "out was read with offsets for"):
        buffer.sample(5, fields=[("obs", "top"), "action"], out=out)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fields": ["observation"]}, ValueError, "'observation', but a batch has only 'obs'"),
        ({"fields": ("obs", "wrist")}, ValueError, "'wrist'.* A path is a tuple"),
        ({"fields": [("obs", "side")]}, ValueError, "obs has only 'top', 'wrist', 'state'"),
        ({"fields": [("action", 0)]}, ValueError, "action has no parts"),
        ({"fields": [3]}, TypeError, "fields takes names"),
        ({"fields": 3}, TypeError, "fields must be a list"),
        ({"offsets": [0, 1]}, TypeError, "offsets must be a dict"),
        ({"offsets": {"obs": {"top": [0]}}}, TypeError, "named by a path"),
        ({"offsets": {"action": 16}}, TypeError, "must be a list of steps"),
        ({"offsets": {"action": [0.5]}}, TypeError, "must be an integer"),
        ({"offsets": {"action": []}}, ValueError, "from 1 to"),
        ({"offsets": {"action": range(10**15)}}, ValueError, "from 1 to"),
        ({"offsets": {"weight": [0]}}, ValueError, "of the drawn step alone"),
        ({"offsets": {"obs": [0], ("obs", "top"): [1]}}, ValueError, r"obs\['top'\] twice"),
        (
            {"offsets": {"reward": [0]}, "n_step": 2},
            ValueError,
            "only obs, next_obs, action and extras",
        ),
    ],
)
@one_class
def test_refusals(buffer, options, error, message):
    for read in buffer.sample, buffer.get, lambda *a, **k: next(buffer.batches(*a, **k)):
        with refused(buffer, error, message):
            read(buffer.ids[-1], **options)


def test_what_is_left_out_takes_no_memory():
    buffer, frame = ReplayBuffer(10), np.zeros((4096, 4096), np.uint8)
    buffer.add(frame, 7, 0, frame, True)
    batch = buffer.sample(100_000, fields=["action"])  # The frames would be 3 TB.
    assert each(np.unique, batch.action).tolist() == [7]
