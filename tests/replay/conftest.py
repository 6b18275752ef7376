import pytest

import fastframes


@pytest.fixture(params=["ReplayBuffer", "PrioritizedReplayBuffer"])
def either_class(request):
    return getattr(fastframes, request.param)


@pytest.fixture(params=["delta", "lz4", "none"])
def codec(request):
    return request.param
