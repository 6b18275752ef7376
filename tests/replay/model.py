"""The replay buffer in plain NumPy: the oracle for the property tests. It forgets nothing."""

import dataclasses
from typing import Any

import numpy as np


def each(function, *values):
    """Apply `function` to the arrays of nested dicts and tuples that have one structure."""
    first = values[0]
    if isinstance(first, dict):
        return {key: each(function, *(value[key] for value in values)) for key in first}
    if isinstance(first, tuple):
        return tuple(each(function, *parts) for parts in zip(*values, strict=True))
    return None if first is None else function(*values)


def stacked(rows):
    return each(lambda *arrays: np.array(arrays), *rows)


@dataclasses.dataclass(eq=False)
class Step:
    fields: dict[str, Any]
    priority: float
    before: "Step | None"  # its neighbours in the stream
    after: "Step | None" = None

    @property
    def follows(self):
        if self.before is None:
            return False
        before = self.before.fields
        if before["terminated"] or before["truncated"]:
            return False
        as_bytes = np.ndarray.tobytes
        return each(as_bytes, before["next_obs"]) == each(as_bytes, self.fields["obs"])


class Model:
    def __init__(self, capacity):
        self.capacity = capacity
        self.steps = []  # by id
        self.oldest = 0
        self.newest_of = {}  # by stream
        self.largest_priority = 1.0

    @property
    def ids(self):
        return range(self.oldest, len(self.steps))

    def add(self, stream=0, priority=None, evict=True, **fields):
        fields = each(np.array, {"extras": None, **fields, "ids": np.int64(len(self.steps))})
        fields["reward"] = fields["reward"].astype(np.float32)
        before = self.newest_of.get(stream)
        if before is not None and before.fields["ids"] < self.oldest:
            before = None
        step = Step(fields, self.largest_priority if priority is None else priority, before)
        if before is not None:
            before.after = step
        self.steps.append(step)
        self.newest_of[stream] = step
        self.largest_priority = max(self.largest_priority, step.priority)
        if evict:  # A batch evicts once, after its last row.
            self.evict()
        return len(self.steps) - 1

    def evict(self):
        self.oldest = max(self.oldest, len(self.steps) - self.capacity)

    def clear(self):
        self.oldest, self.largest_priority = len(self.steps), 1.0

    def update(self, id, **fields):
        if id in self.ids:
            self.steps[id].fields.update(each(np.array, fields))

    def update_priority(self, id, priority):
        if id in self.ids:
            self.steps[id].priority = priority
            self.largest_priority = max(self.largest_priority, priority)

    def run(self, id, limit, cross=False):
        """Up to `limit` steps from `id` on, within its episode or, with `cross`, its stream."""
        run = [self.steps[id]]
        while len(run) < limit and run[-1].after and (cross or run[-1].after.follows):
            run.append(run[-1].after)
        return run

    def transition(self, id, n_step, gamma):
        run = [step.fields for step in self.run(id, n_step)]
        first, last = run[0], run[-1]
        reward = sum(gamma**i * step["reward"].astype(np.float64) for i, step in enumerate(run))
        return {
            **first,
            **{name: last[name] for name in ("next_obs", "terminated", "truncated")},
            "reward": np.float32(reward),
            "discount": np.float32(0 if last["terminated"] else gamma ** len(run)),
        }

    def get(self, ids, n_step, gamma):
        return stacked([self.transition(id, n_step, gamma) for id in ids])

    def opens_episode(self, step):
        """Whether it is the oldest held step of its episode."""
        return not step.follows or step.before.fields["ids"] < self.oldest

    def episode_ids(self, id):
        step = self.steps[id]
        while not self.opens_episode(step):
            step = step.before
        return [int(step.fields["ids"]) for step in self.run(step.fields["ids"], self.capacity)]

    def can_start(self, id, length=1, boundary="stop"):
        whole = boundary == "pad" or len(self.run(id, length, boundary == "cross")) == length
        return id in self.ids and self.steps[id].priority > 0 and whole

    def sequence(self, id, length, boundary, gamma):
        rows = [
            {
                **self.transition(step.fields["ids"], 1, gamma),
                "is_first": not step.follows,
                "mask": True,
            }
            for step in self.run(id, length, boundary == "cross")
        ]
        padding = {**each(np.zeros_like, rows[0]), "ids": np.int64(-1)}
        return stacked(rows + [padding] * (length - len(rows)))

    def weights(self, ids, alpha, beta):
        weights = np.array([self.steps[id].priority for id in ids]) ** (-alpha * beta)
        return weights / weights.max()
