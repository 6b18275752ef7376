"""Every write to a `Storage` is stored, or is an error that changes nothing."""

import copy
import io
import resource

import numpy as np
import pytest
import torch
from tensordict import TensorDict
from torchrl import data as rl
from torchrl.envs import ToTensorImage

from fastframes.compat.torchrl import Storage
from tests.support import in_subprocess, limited

from .torchrl_rows import assert_equal, assert_go_on_alike, content, empty, extend, filled, rows


def put(target, index, value):
    target[index] = value


def like(part):
    return rows(50, *part.shape)


def in_inference_mode(buffer):
    with torch.inference_mode():
        buffer[1:]["pixels"].transpose(-1, -2).reshape(-1).zero_()  # a copy
        buffer.storage[1]["pixels"][..., 2, :] = 3


WRITES = {
    "a row": lambda b: put(b.storage, 1, like(b.storage[1])),
    "rows by a list": lambda b: put(b.storage, [2, 0], like(b.storage[[2, 0]])),
    "a row from another": lambda b: put(b.storage, 0, b.storage[2]),
    "a new key of a row": lambda b: put(
        b.storage, 1, (r := like(b.storage[1])).set("new", r["map"])
    ),
    "update_": lambda b: b.update_(like(b.storage[:])),
    "update_ of one key": lambda b: b.update_(like(b.storage[:]), keys_to_update=["map"]),
    "update_ with a dict": lambda b: b.update_({"pixels": like(b.storage[:])["map"]}),
    "set_": lambda b: b.set_(("next", "pixels"), like(b.storage[:])["map"]),
    "set_ with another dtype": lambda b: b.set_("map", like(b.storage[:])["map"] / 2),
    "set_at_": lambda b: b.set_at_("pixels", like(b.storage[[0, 2]])["map"], [0, 2]),
    "set_at_ within images": lambda b: b.set_at_("pixels", 7, (slice(1, 3), ..., 4)),
    "update_at_": lambda b: b.storage[:].update_at_(like(b.storage[1]), 1),
    "zero_ of a row": lambda b: b.storage[1].zero_(),
    "update_ of a slice": lambda b: b[1:].update_(like(b[1:])),
    "copy_": lambda b: b[:].copy_(like(b[:])),
    "arithmetic on all keys": lambda b: b[:].mul_(2),
    "apply_": lambda b: b[1:].apply_(lambda x: x + 1),
    "masked_fill_": lambda b: b[:].masked_fill_(b["action"] > 2, 0),
    "chained indexes": lambda b: put(b["pixels"][1][..., 3, :], slice(1), 9),
    "a mask of pixels": lambda b: put(b["map"], b["map"] > 100, 0),
    "a mask of rows": lambda b: put(b["map"], b["action"] > 2, 5),
    "rows and pixels": lambda b: put(b["map"], ([0, 1], ..., [3, 4]), 1),
    "a flat view": lambda b: b.storage[:]["map"].view(-1)[200:900:3].fill_(1),
    "rows behind pixels": lambda b: b["map"].transpose(1, -1).add_(1),
    "a view as int16": lambda b: b.storage[1]["map"].view(torch.int16).add_(300),
    "a reshape, which may copy": lambda b: b[:].reshape(-1)[1:3].zero_(),
    "unbind": lambda b: torch._foreach_add_(b["map"].unbind(-1)[:3], 1),
    "out": lambda b: torch.add(b["pixels"], 3, out=b["map"]),
    "data": lambda b: b["map"].data.clamp_(5, 50),
    "accumulate": lambda b: b["map"].index_put_(
        (torch.tensor([1, 1]),), torch.tensor(2, dtype=torch.uint8), accumulate=True
    ),
    "flatten": lambda b: put(b.storage.flatten(), 3, rows(50)),
    "a copy": lambda b: b.storage[[0, 1]].zero_(),
    "inference mode": in_inference_mode,
}


@pytest.mark.parametrize(("count", "ndim"), [(12, 1), (6, 2)])
@pytest.mark.parametrize("write", WRITES)
def test_writes_do_what_torchrls_do(write, count, ndim):
    buffers = filled(count, ndim)
    for buffer in buffers:
        WRITES[write](buffer)
    assert_go_on_alike(*buffers)


@pytest.mark.parametrize("count", [6, 12])
@pytest.mark.parametrize(
    "index",
    [(0, 1), (-1, -1), (slice(None), 2), (..., 0), ([0, 1], [2, 0]), (1, slice(1, None))],
    ids=str,
)
def test_assigning_by_environment_and_time(index, count):
    buffers = filled(count, ndim=2)
    for buffer in buffers:
        buffer[index] = like(buffer[index])
        buffer[1, 0] = {"map": rows(77)["map"]}
        buffer[0, 2] = 3
    assert_go_on_alike(*buffers)


KEYS = {
    "new": lambda b: put(b, "new", b["action"] * 2),
    "nested": lambda b: put(b, ("next", "new"), b["map"] // 2),
    "a TensorDict": lambda b: put(b, "next", rows(50, 8)["next"]),
    "another dtype": lambda b: put(b, ("next", "reward"), b["next", "reward"].double() + 1),
    "an image": lambda b: put(b, "pixels", b["map"]),
    "an image's dtype": lambda b: put(b, "pixels", b["pixels"][..., None] / 255),
    "an image's shape": lambda b: put(b, "map", b["map"][..., :2, :2]),
    "swapped": lambda b: [put(b, *pair) for pair in (("pixels", b["map"]), ("map", b["pixels"]))],
    "set": lambda b: b[:].set("new", b["action"] * 2).set("map", b["pixels"] + 1),
    "set within": lambda b: b["next"].update({"reward": b["action"] / 3, "pixels": b["map"] + 1}),
    "renamed": lambda b: b[:].rename_key_("map", "plan"),
    "removed": lambda b: b[:].exclude("pixels", ("next", "pixels"), inplace=True),
}


@pytest.mark.parametrize("write", KEYS)
def test_keys_of_a_full_buffer_are_replaced_as_in_torchrl(write):
    ours, theirs = filled(12)
    for buffer in ours, theirs:
        KEYS[write](buffer)
        buffer.extend(content(buffer)[2:5])
    assert_equal(content(ours), content(theirs))
    assert_equal(content(copy.deepcopy(ours)), content(theirs))


@pytest.mark.parametrize("ndim", [1, 2])
def test_assignments_that_torchrl_loses_are_written(ndim):
    buffer = filled(12, ndim, transform=ToTensorImage(in_keys=["map"], from_int=True))[0]
    expected = content(buffer).transpose(0, ndim - 1).clone()
    for target in buffer, expected:
        target["new"], target["pixels"] = expected["action"] / 4, expected["pixels"] // 2
        if ndim == 2:
            target[0, 1] = rows(50).set("newer", torch.tensor(1))
    assert_equal(content(buffer).transpose(0, ndim - 1), expected)


def test_an_assigned_index_counts_the_rows_that_are_held():
    buffer = filled(6)[0]
    buffer[-1], buffer[3:-1] = rows(50), rows(60, 2)
    assert_equal(content(buffer), torch.cat([rows(0, 3), rows(60, 2), rows(50, 1)]))


def test_a_transform_does_not_write_to_the_storage():
    buffer = empty(transform=ToTensorImage(in_keys=["rgb"]))
    data = TensorDict({"rgb": rows(0, 8)["map"][..., None].expand(8, 16, 16, 3)}, [8])
    buffer.extend(data)
    assert torch.equal(buffer[:]["rgb"], data["rgb"].permute(0, 3, 1, 2) / 255)
    assert_equal(content(buffer), data)


def test_update_if_present_writes_images():
    buffers = [
        empty(storage=storage, writer=rl.RoundRobinWriter(track_generations=True))
        for storage in (Storage, rl.LazyTensorStorage)
    ]
    for buffer in buffers:
        index = buffer.extend(rows(0, 6))[2:4]
        generation = buffer.writer.generations_of(index)
        buffer.update_if_present(index=index, generation=generation, patch=rows(50, 2))
    assert content(buffers[0])["action"].tolist() == [0, 1, 50, 51, 4, 5]
    assert_go_on_alike(*buffers)


WRONG = ("next", "reward"), torch.ones(2).double()


def changed(key, value):
    return rows(50, 2).set(key, value)


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda b: put(b, "new", torch.zeros(6)), ValueError, r"only 6 are held. Use buffer.set_"),
        (lambda b: put(b, 6, rows(50)), IndexError, "out of bounds"),
        (lambda b: put(b, 0, rows(50).to_dict()), TypeError, "holds TensorDicts, but got dict"),
        (lambda b: put(b[0]["map"].numpy(), 0, 0), ValueError, "read-only"),
        (lambda b: b[0]["map"].resize_(3), ValueError, r"resize_ cannot .* clone\(\)"),
        (lambda b: b[0]["map"].share_memory_(), ValueError, r"share_memory_ cannot"),
        (lambda b: b.extend(rows(50, 2).select("action")), RuntimeError, "Missing keys"),
        (lambda b: b.extend(changed("map", torch.ones(2, 16, 16))), RuntimeError, "dtype mismatch"),
        (lambda b: b.add(rows(50).set("action", torch.ones(3))), RuntimeError, "shape mismatch"),
        (
            lambda b: put(b, [0, 1], changed(*WRONG)),
            RuntimeError,
            "dtypes match",
        ),
        (
            lambda b: b.extend(changed("new", torch.ones(2)).set("next", torch.ones(2, 5))),
            Exception,
            None,
        ),
    ],
)
def test_a_refused_write_changes_nothing(write, error, message):
    ours, theirs = filled(6)
    with pytest.raises(error, match=message):
        write(ours)
    assert ours.write_count == theirs.write_count
    assert_go_on_alike(ours, theirs)


def test_text_is_written_and_undone_with_its_row():
    buffers = filled(0)
    for buffer in buffers:
        buffer.extend(rows(0, 8).set_non_tensor("task", "lift"))
        buffer[1] = rows(50).set_non_tensor("task", "push")
        with pytest.raises(RuntimeError, match="dtypes match"):
            buffer[[2, 3]] = rows(50, 2).select().set_non_tensor("task", "drop").set(*WRONG)
    assert buffers[0][:4]["task"] == ["lift", "push", "lift", "lift"]
    assert torch.equal(content(buffers[0])["map"], content(buffers[1])["map"])


def test_a_refused_first_write_fixes_no_shape():
    ours, theirs = filled(0, ndim=2)
    with pytest.raises(IndexError):
        ours.storage.set(torch.tensor([99]), rows(0, 1, 3))
    for buffer in ours, theirs:
        extend(buffer, 0, 4)
    assert_go_on_alike(ours, theirs)


def fill_the_disk(folder):
    def noise():
        pixels = torch.randint(256, (100, 16, 16), dtype=torch.uint8)
        return TensorDict({"pixels": pixels, "action": pixels[:, 0, 0].long()}, [100])

    for size in 300, 5000:
        storages = Storage(size, spill=folder), rl.LazyTensorStorage(size)
        ours, theirs = (rl.ReplayBuffer(storage=storage) for storage in storages)
        with limited(resource.RLIMIT_FSIZE, 1000), pytest.raises(OSError, match="spill"):
            for _ in range(40):
                ours.extend(data := noise())
                theirs.extend(data)
        for _ in range(2):
            assert_equal(content(ours), content(theirs))
            ours.extend(data := noise())
            theirs.extend(data)


@pytest.mark.long
def test_a_full_spill_disk_leaves_no_blank_row(tmp_path):
    in_subprocess(fill_the_disk, str(tmp_path))


def test_a_row_that_was_never_written_is_not_returned():
    storage = Storage(8)
    storage.set(torch.tensor([0, 5]), rows(0, 2))  # TorchRL counts rows 0 and 1 as held.
    for read in lambda: storage[[0, 1]], lambda: storage[1]["map"].sum():
        with pytest.raises(ValueError, match="row 1 of the storage has no images"):
            read()


def test_a_view_follows_its_rows_and_outlasts_empty():
    ours, theirs = filled(8)
    views = []
    for buffer in ours, theirs:
        views.append(buffer[1:4])
        extend(buffer, 50, 2)
        buffer.empty()
    assert_equal(*views)
    ours.extend(views[0][1:].select("pixels", "map", ("next", "pixels")))
    assert torch.equal(content(ours)["map"], rows(2, 2)["map"])
    with pytest.raises(ValueError, match=r"clone\(\) rows that are to outlast empty"):
        views[0].clone()


def test_a_view_from_before_a_load_cannot_be_written():
    buffer = filled(6)[0]
    view = buffer["map"]
    buffer.load_state_dict(buffer.state_dict())
    with pytest.raises(ValueError, match="Index the buffer again"):
        view.zero_()


def test_one_tensor_may_be_given_under_both_keys():
    ours, theirs = filled(0)
    for buffer in ours, theirs:
        for first in 0, 2:
            buffer.extend((data := rows(first, 2)).set(("next", "pixels"), data["pixels"]))
    assert_go_on_alike(ours, theirs)


def saved_and_loaded(data):
    torch.save(data["map"], file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def through_a_network(data):
    weight = torch.ones(16, requires_grad=True)
    (data["map"] * weight).sum().backward()
    return weight.grad


@pytest.mark.parametrize(
    "use",
    [
        saved_and_loaded,
        through_a_network,
        lambda data: torch.tensor(np.asarray(data["map"])),
        lambda data: torch.from_dlpack(data["map"]),
        lambda data: torch.stack(list(data))["map"],
        lambda data: data["map"].unsqueeze_(0),
        lambda data: data["map"].expand(2, -1, -1, -1).permute(2, 0, 3, 1),
        lambda data: data["map"][:0, :, :0],
        lambda data: data.consolidate()["map"],
        lambda data: data.clone().memmap()["map"],
        lambda data: torch.vmap(torch.sum)(data["map"]),
    ],
)
def test_a_view_reads_as_any_tensor(use):
    ours, theirs = (use(buffer[1:4]) for buffer in filled(6))
    assert torch.equal(ours, theirs)
