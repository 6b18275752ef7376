import pytest

from fastframes._convert import slabs


@pytest.fixture(params=[1, 30_000, slabs.SLAB_BYTES], ids=["by one", "by a few", "whole"])
def any_slabs(request, monkeypatch):
    """Run the test with episodes that are read in many pieces, in some, and in one."""
    monkeypatch.setattr(slabs, "SLAB_BYTES", request.param)


@pytest.fixture
def write_minari(tmp_path, monkeypatch):
    """Has Minari record episodes of 3, 5 and 1 steps. Returns the folder, and what Minari reads."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    import gymnasium
    import minari

    class Sampler(gymnasium.Env):
        def __init__(self, space, info):
            self.observation_space, self.info = space, info
            self.action_space = gymnasium.spaces.Box(-1, 1, (2,), seed=0)
            self.lengths = iter([3, 5, 1])
            space.seed(0)

        def reset(self, *, seed=None, options=None):
            self.time, self.length = 0, next(self.lengths)
            return self.observation_space.sample(), self.info(0)

        def step(self, action):
            self.time += 1
            ends = self.time == self.length == 5, self.time == self.length != 5
            return self.observation_space.sample(), self.time / 4, *ends, self.info(self.time)

    def write(space, info=lambda time: {}, **options):
        env = minari.DataCollector(Sampler(space, info), record_infos=True, **options)
        for _ in range(3):
            env.reset()
            while not any(env.step(env.action_space.sample())[2:4]):
                pass
        with pytest.warns(UserWarning):  # Of each description that is left out.
            dataset = env.create_dataset("toy-v0")
        env.close()
        return tmp_path / "toy-v0", list(dataset.iterate_episodes())

    return write
