"""A world model's data loop on Crafter, in JAX: sample sequences, learn, and write latents back.

pip install fastframes crafter jax
python world_model_loop.py --steps 20000
"""

import argparse

import crafter
import jax
import jax.numpy as jnp
import numpy as np

from fastframes import StepBuffer, Transform

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--warm-up", type=int, default=200)
options = parser.parse_args()

LATENT, PATCHES = 64, 16 * 16 * 3
env, rng = crafter.Env(seed=0), np.random.default_rng(0)
buffer = StepBuffer(1_000_000, dtypes={"latent": "bfloat16"}, seed=0)
shapes = {
    "see": (PATCHES, LATENT),
    "carry": (LATENT, LATENT),
    "act": (17, LATENT),
    "draw": (LATENT, PATCHES),
}
weights = {name: rng.normal(0, 0.02, shape).astype(np.float32) for name, shape in shapes.items()}


def loss_of(weights, batch):
    """How badly each image is foreseen, starting from the latent that the first step has stored."""
    images = batch["image"].reshape(*batch["is_first"].shape, 16, 4, 16, 4, 3).mean((3, 5))
    images = images.reshape(*images.shape[:2], PATCHES)

    def advance(latent, step):
        image, action, is_first = step
        prior = jnp.tanh(latent @ weights["carry"] + weights["act"][action]) * ~is_first[:, None]
        latent = jnp.tanh(prior + image @ weights["see"])
        return latent, (latent, jnp.square(prior @ weights["draw"] - image).mean())

    steps = jax.tree.map(
        lambda x: x.swapaxes(0, 1)[1:], (images, batch["action"], batch["is_first"])
    )
    _, (latents, errors) = jax.lax.scan(advance, batch["latent"][:, 0].astype(jnp.float32), steps)
    return errors.mean(), latents.swapaxes(0, 1)


@jax.jit
def learn(weights, batch):
    (loss, latents), slopes = jax.value_and_grad(loss_of, has_aux=True)(weights, batch)
    return jax.tree.map(lambda w, slope: w - 0.5 * slope, weights, slopes), latents, loss


reading = {
    "keys": ["image", "action", "is_first", "latent"],
    "transform": Transform(dtype="float32"),
}
done, batches = True, None
for step in range(options.steps):
    is_first, action = done, 0 if done else int(rng.integers(17))
    image, reward, done = (env.reset(), 0, False) if is_first else env.step(action)[:3]
    flags = {"is_first": is_first, "is_last": done}
    latent = np.zeros(LATENT, np.float32)
    buffer.add(
        {"image": image, "action": action, "reward": np.float32(reward), "latent": latent, **flags}
    )
    if step >= options.warm_up and step % 16 == 0:
        batches = batches or buffer.batches(16, 64, **reading)
        batch = next(batches)
        ids = batch.pop("ids")
        weights, latents, loss = learn(weights, batch)
        buffer.update(ids[:, 1:], {"latent": latents})
        if step % 1024 == 0:
            print(f"step {step}: loss {loss:.4f}")

plain = len(buffer) * (image.nbytes + 2 * LATENT + 14)
print(f"memory: {buffer.nbytes:,} bytes; plain arrays: {plain:,}")
