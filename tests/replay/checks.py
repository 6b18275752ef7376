import contextlib
import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import assert_same

FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "discount", "ids")
FIELDS += ("weight", "extras", "is_first", "mask")


def fields_of(batch):
    return {name: getattr(batch, name) for name in FIELDS}


def assert_batch(batch, expected):
    """`expected` is another batch, or some of the fields by name."""
    for name, value in (expected if isinstance(expected, dict) else fields_of(expected)).items():
        assert_same(getattr(batch, name), value, name)


def everything(buffer):
    return buffer.get(buffer.ids, n_step=1)


def assert_alike(buffer, other):
    """The same content now, and the same batches to come."""
    assert (type(buffer), buffer.ids, buffer.capacity) == (type(other), other.ids, other.capacity)
    assert buffer.stats()["fields"] == other.stats()["fields"]
    if len(buffer):
        assert_batch(everything(buffer), everything(other))
        assert_batch(buffer.sample(16), other.sample(16))


@contextlib.contextmanager
def refused(buffer, error, message=None):
    """The block must raise, and leave no trace in the buffer, its random state included."""
    before = copy.deepcopy(buffer)
    with pytest.raises(error, match=message):
        yield
    assert_alike(buffer, before)


@contextlib.contextmanager
def repeating(*tasks):
    """Run each task over and over, in its own thread, for as long as the block takes."""
    stop = threading.Event()

    def repeat(task):
        task()
        while not stop.is_set():
            task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(repeat, task) for task in tasks]
        try:
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()


def through_pickle(buffer, _path=None):
    return pickle.loads(pickle.dumps(buffer))


def through_file(buffer, path):
    buffer.save(path)
    return type(buffer).load(path)
