"""Comparing a replay buffer with what `Counter` environments logged."""

import numpy as np

from tests.wrappers.envs import assert_same, frame, window


def assert_recorded(buffer, logs, nested=False, stack=None):
    """The buffer must hold each log's transitions in order, as separate episodes, and no more."""
    assert len(buffer) == sum(map(len, logs))
    held = buffer.get(np.array(buffer.ids)).obs
    numbers = (held["image"] if nested else held)[..., 0, 0]
    id_of = dict(zip((numbers[:, -1] if stack else numbers).tolist(), buffer.ids, strict=True))
    for log in logs:
        obs, action, reward, next_obs, terminated, truncated = map(list, zip(*log, strict=True))
        ids = [id_of[number] for number in obs]
        assert ids == sorted(ids)
        batch = buffer.get(np.array(ids))
        for actual, shown in ((batch.obs, obs), (batch.next_obs, next_obs)):
            assert_same(
                actual, frame([window(n, stack) for n in shown] if stack else shown, nested)
            )
        assert batch.action.tolist() == action
        assert batch.reward.tolist() == reward
        assert batch.terminated.tolist() == terminated
        assert batch.truncated.tolist() == truncated
        for number in obs:
            episode = [id_of[other] for other in obs if other // 100 == number // 100]
            assert buffer.episode_ids(id_of[number]).tolist() == episode
