import numpy as np
import pytest

from fastframes._convert.episodes import Columns, in_memory
from fastframes._convert.outcomes import with_outcomes


@pytest.mark.parametrize(
    ("early_ends", "terminated", "discount"),
    [
        ("each", [1, 3, 4], None),
        ("last of a run", [1, 4], [1, 1, 1, 0, 1]),
        ("none", [4], [1, 0, 1, 0, 1]),
    ],
)
def test_an_early_end_ends_the_episode_or_else_the_return(early_ends, terminated, discount):
    done = np.array([0, 1, 0, 1, 1])
    columns = with_outcomes(Columns(None, extras={"next.done": in_memory(done)}), 5, early_ends)
    assert np.flatnonzero(columns.terminated).tolist() == terminated
    np.testing.assert_equal(columns.discount, discount)
    assert columns.extras["next.done"].read(5).tolist() == done.tolist()


def test_what_has_no_meaning_stays_in_extras():
    arrays = {
        "next.reward": np.ones(2),
        "reward": np.zeros(2),
        "discount": np.array([20, 0]),
        "terminal": np.array(["A", "B"], object),
    }
    extras = {name: in_memory(array) for name, array in arrays.items()}
    columns = with_outcomes(Columns(None, extras=extras), 2, "each")
    assert columns.reward.read(2).tolist() == [1, 1]
    assert list(columns.extras) == ["reward", "discount", "terminal"]
    assert columns.discount is None and not columns.terminated.any()
