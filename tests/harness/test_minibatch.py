import copy
import functools
import threading

import pytest
import torch
from torch import nn

from fastframes.harness._nn.minibatch import MinibatchGradient


def gradient_of(network, images, threads, rows):
    seen = set()

    def loss_of(part):
        seen.add(threading.get_ident())
        loss = network(images[part]).square().mean()
        return loss, {"loss": loss.item()}

    gradient = MinibatchGradient(threads, 256)
    with gradient.own_threads():
        metrics = gradient(loss_of, torch.arange(rows), network, 0.05)
    assert (threading.get_ident() in seen) == (threads == 1)
    return metrics


@pytest.mark.parametrize("rows", [256, 101, 1])
def test_parts_give_the_gradient_of_the_whole(rows):
    whole = nn.Conv2d(4, 8, 3, 2).to(memory_format=torch.channels_last)
    parted, images = copy.deepcopy(whole), torch.randn(rows, 4, 9, 9)
    expected = gradient_of(whole, images, 1, rows)
    assert gradient_of(parted, images, 3, rows) == pytest.approx(expected, rel=1e-4)
    for ours, theirs in zip(parted.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)
        assert ours.grad.stride() == ours.stride()


def test_pytorch_has_one_thread_during_the_updates_and_its_own_after(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    with MinibatchGradient(2, 256).own_threads():
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 3


def test_nan_in_one_part_raises():
    images = torch.randn(256, 4, 9, 9)
    images[200] = torch.nan
    with pytest.raises(FloatingPointError, match="NaN"):
        gradient_of(nn.Conv2d(4, 8, 3), images, 2, 256)
