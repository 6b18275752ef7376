"""Clone demonstrations with chunks of actions, from a converted dataset, with a validation split.

    pip install "fastframes[convert]" torch
    python behaviour_cloning.py --source lift.hdf5 --camera agentview_image

Without a source, it records a scripted dot that moves to a goal, as .npz episodes.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import fastframes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--source", help="anything that `fastframes convert` takes")
parser.add_argument("--camera", help="the key of obs to learn from, if it is a dict")
parser.add_argument("--epochs", type=int, default=20)
options = parser.parse_args()
CHUNK = 8


def record(folder):
    rng = np.random.default_rng(0)
    for number in range(40):
        start, goal = rng.uniform(4, 56, (2, 2))
        path = start + (goal - start) * (1 - 0.9 ** np.arange(31))[:, None]
        images = np.zeros((31, 64, 64, 3), np.uint8)
        for image, here in zip(images, path, strict=True):
            for channel, (y, x) in enumerate(np.stack([here, goal]).astype(int)):
                image[y : y + 6, x : x + 6, channel] = 255
        action = np.diff(path, axis=0).astype(np.float32)  # Each leads from an image to the next.
        np.savez(folder / f"{number}.npz", observation=images, action=action)
    return folder


def loss_of(batch):
    images = batch.obs[options.camera] if options.camera else batch.obs
    errors = (policy(images).view_as(batch.action) - batch.action).abs()
    is_real = ~batch.padded["action"]  # Past an episode's end there is nothing to learn.
    return errors[is_real].mean()


with tempfile.TemporaryDirectory() as folder:
    source = options.source or record(Path(folder))
    dataset = fastframes.convert(source, Path(folder, "demos.ffrb"), resize=(64, 64))
    train, validation = dataset.split(0.9, seed=0)
    policy = nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, CHUNK * dataset[0].action.size)),
    )
    optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
    camera = ("obs", options.camera) if options.camera else "obs"
    reading = {
        "epochs": 1,
        "fields": [camera],
        "offsets": {"action": range(CHUNK)},
        "device": "cpu",
    }
    form = {"crop": 60, "channels_first": True, "dtype": "float32"}
    anywhere, centre = (fastframes.Transform(random=random, **form) for random in (True, False))
    for epoch in range(options.epochs):
        for batch in train.batches(64, seed=epoch, transform=anywhere, **reading):
            optimizer.zero_grad()
            loss_of(batch).backward()
            optimizer.step()
        with torch.no_grad():
            batches = validation.batches(256, transform=centre, **reading)
            losses = [loss_of(batch).item() for batch in batches]
        print(f"epoch {epoch}: validation loss {np.mean(losses):.3f}")

    stats = dataset.stats()
    print(f"memory: {stats['nbytes']:,} bytes; plain arrays: {stats['dense_nbytes']:,}")
