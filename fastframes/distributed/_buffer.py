"""`ShardedReplayBuffer`, the handle of a buffer in Ray actors."""

import contextlib
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike

from fastframes import Batch, PrioritizedReplayBuffer, ReplayBuffer
from fastframes._paths import expanded
from fastframes._replay import _core
from fastframes._replay.formats.packets import as_bytes, description_in, peek
from fastframes._replay.reading.arguments import DEFAULT_BETA, horizon_of, refuse_given, schedule_of
from fastframes._replay.reading.delivery import delivery_to
from fastframes._replay.reading.draws import mixed_seed
from fastframes._replay.reading.field_names import Fields, Offsets, field_names
from fastframes._replay.reading.forms import Transforms, transform_list
from fastframes._replay.reading.iterator import MAX_PREFETCH, Batches
from fastframes._replay.reading.resuming import Identity
from fastframes._replay.reading.selection import Wanted
from fastframes._replay.schema.slots import numeric_array
from fastframes._support.arguments import id_array, integer, random_state, real
from fastframes.distributed._cluster import connect, restarting
from fastframes.distributed._ids import MAX_SHARDS, Ids, require_whole, shard_of
from fastframes.distributed._link import Link, refresh
from fastframes.distributed._sampler import Request, Sampler
from fastframes.distributed._shard import Plan, Shard
from fastframes.distributed._source import ShardSamples, refuse_state

_ONLY_LOCAL = "needs a local buffer, since shards send only single transitions drawn at random"
_SETTABLE = ("n_step", "gamma")
_OPTIONS = (*_SETTABLE, "alpha")
_REMEMBERED_WRITERS = 4096
_LONGEST_SECONDS = 10**8  # Three years, which every clock and timer can hold.


class ShardedReplayBuffer:
    """A replay buffer in several Ray actors, which takes packets and samples like a local one.

    The object is a handle. Threads may share it, and Ray tasks and actors may be given it. The
    shards last until `close`, the end of a `with` block, or the end of the process that made them.

    The shards are spread over the nodes, and reserve no CPU. A step without a priority gets the
    largest that its own shard has seen. In `snapshots`, `~` is the home folder of the process that
    makes the buffer.

    Args:
        capacity: The most transitions to hold. It is split evenly, and each shard drops its oldest.
        shards: How many actors hold it, up to 1,024. Use no more than there are writers.
        alpha: Makes it prioritized, with this power of the priorities.
        n_step, gamma, seed: As for a `ReplayBuffer`. The first two are attributes that can be set.
        max_bytes: The most memory for the content. It is split evenly too.
        snapshots: A folder for this buffer alone, which all nodes share. Shards save themselves
            there, and a new buffer starts from what it holds.
        snapshot_every: The seconds between a shard's snapshots.
        prefetch: The most batches to fetch ahead. With 0, `sample` sees all that came before it.
        timeout: The seconds that a call waits for a shard.
        threads: The most threads to decode with, in the process that samples.
        resources: Ray's custom resources for each shard, to keep them on chosen nodes.
        address: Where Ray runs, as for `connect`.

    Raises:
        TimeoutError: A shard does not start in time.
        ValueError: An argument is out of range, a snapshot is damaged, or another buffer is using
            the folder.

    Example:
        >>> from fastframes import TransitionWriter
        >>> from fastframes.distributed import ShardedReplayBuffer
        >>> writer = TransitionWriter()
        >>> ids = writer.add_episode([5, 6, 7], [0, 1], [1, 1], terminated=True)
        >>> with ShardedReplayBuffer(1000, shards=1) as buffer:
        ...     ids = buffer.ingest(writer.flush())
        ...     len(buffer.sample(32))
        32
    """

    __module__ = "fastframes.distributed"

    def __init__(
        self,
        capacity: int,
        *,
        shards: int = 2,
        alpha: float | None = None,
        n_step: int = 1,
        gamma: float = 0.99,
        max_bytes: int | None = None,
        snapshots: str | os.PathLike[str] | None = None,
        snapshot_every: float = 60,
        prefetch: int = 16,
        timeout: float = 120,
        threads: int | None = None,
        seed: int | None = None,
        resources: Mapping[str, float] | None = None,
        address: str | None = None,
    ) -> None:
        def local(capacity: int, **options: Any) -> ReplayBuffer:
            if alpha is None:
                return ReplayBuffer(capacity, **options)
            return PrioritizedReplayBuffer(capacity, alpha=alpha, **options)

        # These check arguments as a local buffer does. Some checks need a transition.
        local(capacity, max_bytes=max_bytes, threads=threads)
        self._like = local(capacity, n_step=n_step, gamma=gamma, threads=1)
        self._like.add(0, 0, 0, 0, False)
        shards = integer("shards", shards, 1, min(MAX_SHARDS, self.capacity))
        prefetch = integer("prefetch", prefetch, 0, 1024)
        timeout, every = _seconds("timeout", timeout), _seconds("snapshot_every", snapshot_every)
        *seeds, own_seed = np.random.SeedSequence(random_state(seed)).generate_state(shards + 1)
        self._folder = None if snapshots is None else Path(expanded(snapshots)).absolute()
        self._places: dict[int, int] = {}
        self._agreed: bytes | None = None
        self._links: list[Link] = []
        self._closed = False

        actor = restarting(
            Shard,
            num_cpus=0,  # A shard must not wait for a CPU that a writer holds.
            memory=2**20,  # Ray spreads only actors that ask for something.
            resources=None if resources is None else dict(resources),
            scheduling_strategy="SPREAD",
        )
        connect(address)
        try:
            for index in range(shards):
                size = self.capacity // shards + (index < self.capacity % shards)
                limit = None if max_bytes is None else max(1, int(max_bytes) // shards)
                empty = local(size, max_bytes=limit, threads=1)
                plan = Plan(index, shards, empty, int(seeds[index]), self._folder, every)
                self._links.append(Link(actor.remote(plan), index, size, timeout))
            for link in self._links:
                link.result(link.insist("started"), timeout)
        except BaseException:
            self._end()
            raise
        self._sampler = Sampler(self._links, prefetch, threads, int(own_seed))

    def ingest(self, packet: bytes | bytearray | memoryview, *, shard: int | None = None) -> Ids:
        """Add a `TransitionWriter`'s packet, and wait until a shard has it.

        Args:
            packet: What the writer's `flush` returned.
            shard: The shard for it. By default writers are dealt out in turn, and keep their shard.

        Returns:
            The ids of the steps, which are opaque and good in every handle.

        Raises:
            TimeoutError: The shard did not answer. Sending the packet again is safe.
            ValueError: A local buffer would refuse the packet too.
        """
        links, data = self._open(), as_bytes("packet", packet)
        header = peek(data)
        shard = None if shard is None else integer("shard", shard, 0, len(links) - 1)
        fields = description_in(_core.packet_header(data)[-1])
        if header.steps and fields != self._agreed:
            for link in filter(Link.is_up, links):  # In order, so that the first settles a race.
                link.try_result(link.call("agree", fields), link.patience())
            self._agreed = fields
        ids: Ids = links[self._place(header.writer) if shard is None else shard].write(data)
        return ids

    def sample(
        self,
        batch_size: int,
        *,
        beta: float | None = None,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw from all shards that are up, as from one buffer that holds everything.

        Args:
            batch_size: How many transitions to draw.
            beta: With `alpha`, the exponent of the weights: 0.4 by default.
            n_step, gamma, transform, out: As in `ReplayBuffer.sample`.
            fields: What to decode. The rest still travels.
            offsets, among: Refused, since shards send only single, random transitions.

        Returns:
            A `Batch` of `batch_size` rows.

        Raises:
            TimeoutError: No shard answers.
            ValueError: The buffer is empty or closed.
        """
        refuse_given(_ONLY_LOCAL, offsets=offsets, among=among)
        wanted = Wanted(field_names(fields), transform=transform_list(transform))
        request = self._request(batch_size, n_step, gamma)
        if beta is not None:
            self._prioritized("beta is given")
            beta = real("beta", beta)
        elif isinstance(self._like, PrioritizedReplayBuffer):
            beta = DEFAULT_BETA
        return self._sampler.sample(request, beta, wanted, out)

    def batches(
        self,
        batch_size: int | None = None,
        *,
        sampler: None = None,
        epochs: int | None = None,
        length: int | None = None,
        prefetch: int = 2,
        device: Any = None,
        rank: int = 0,
        world_size: int = 1,
        seed: int | None = None,
        n_step: int | None = None,
        gamma: float | None = None,
        beta: float | Callable[[], float] | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
    ) -> Batches:
        """Iterate over samples without end, decoded ahead on other threads.

        Args:
            batch_size, prefetch, device, rank, world_size, n_step, gamma, beta, fields, transform:
                As in `ReplayBuffer.batches`.
            seed: Fixes the batches, for as long as the content stays the same.
            sampler, epochs, length, offsets, among: Refused, since shards send only single, random
                transitions.

        Returns:
            An iterator of `Batch` objects.

        Raises:
            ValueError: An argument is refused or out of range.
        """
        refuse_given(
            _ONLY_LOCAL, sampler=sampler, epochs=epochs, length=length, offsets=offsets, among=among
        )
        count, delivery = integer("batch_size", batch_size), delivery_to(device)
        self._request(count, n_step, gamma)
        if beta is not None:
            self._prioritized("beta is given")
        rank = integer("rank", rank, 0, integer("world_size", world_size) - 1)
        prefetch = integer("prefetch", prefetch, 0, MAX_PREFETCH)
        state = self._sampler.draw_seed() if seed is None else random_state(seed)
        source = ShardSamples(
            sampler=self._sampler.apart(mixed_seed(state, rank)),
            request=lambda: self._request(count, n_step, gamma),
            beta=schedule_of(beta) if isinstance(self._like, PrioritizedReplayBuffer) else None,
            wanted=Wanted(
                field_names(fields),
                transform=transform_list(transform),
                leaves_floats=delivery.makes_floats,
            ),
            delivery=delivery,
            feed=_core.Feed(prefetch > 0),
        )
        return Batches(source, prefetch, Identity(refuse_state, refuse_state))

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Check priorities and send them, without waiting for the shards.

        Args:
            ids: The transitions. Ids that are not held, or are from before a restart, are ignored.
            priorities: One for each id, or one for all.

        Raises:
            ValueError: The buffer has no `alpha`, a priority is negative or not finite, or the ids
                were cut to 32 bits.
        """
        links = self._open()
        self._prioritized("update_priorities is called").update_priorities(ids, priorities)
        wanted, given = id_array(ids).ravel(), numeric_array("priorities", priorities)
        values = np.broadcast_to(given.astype(np.float64).ravel(), wanted.shape)
        require_whole(wanted)
        owners = shard_of(wanted)
        for index in np.unique(owners[(owners >= 0) & (owners < len(links))]):
            links[index].update(wanted[owners == index], values[owners == index])

    def reset_priorities(self) -> None:
        """Give every transition the priority 1, and wait until every shard has done so.

        Raises:
            TimeoutError: A shard did not answer.
            ValueError: The buffer has no `alpha`.
        """
        self._prioritized("reset_priorities is called")
        for call in [link.insist("reset_priorities") for link in self._open()]:
            call.link.result(call, call.link.timeout)

    @property
    def capacity(self) -> int:
        """The most transitions that all shards hold together."""
        return self._like.capacity

    def __getattr__(self, name: str) -> Any:
        if name in _OPTIONS:
            return getattr(self._like, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        """`n_step` and `gamma` can be set, for this handle. Other options raise."""
        if name in _SETTABLE:
            setattr(self._like, name, value)
        elif name == "beta":
            raise AttributeError("beta cannot be set: pass it to sample or batches")
        elif name in _FIXED:
            raise AttributeError(f"{name} cannot be set: it is fixed when the buffer is made")
        else:
            super().__setattr__(name, value)

    def __len__(self) -> int:
        """The transitions in the shards that are up."""
        return sum(link.status.transitions for link in refresh(self._open()))

    def __repr__(self) -> str:
        state = ", closed" if self._closed else ""
        options = "".join(f", {k}={v}" for k, v in self._options().items() if v is not None)
        held = f"{len(self._links)} shards for {self.capacity:,}"
        return f"<ShardedReplayBuffer: {held}{options}{state}>"

    def stats(self) -> dict[str, Any]:
        """Ask the shards what they hold.

        Without snapshots, "lost" counts only the transitions that this handle had heard of.

        Returns:
            A dict with the totals "transitions", "nbytes", "restarts" and "lost", and the options
            "n_step", "gamma" and "alpha". "shards" lists each one's counts, and if it is "up".
        """
        live = refresh(self._open())
        shards = [
            {
                "up": link in live,
                "transitions": link.status.transitions if link in live else 0,
                "nbytes": link.status.nbytes if link in live else 0,
                "restarts": link.restarts,
                "lost": link.lost,
            }
            for link in self._links
        ]
        totals = {name: sum(shard[name] for shard in shards) for name in shards[0] if name != "up"}
        return {**totals, **self._options(), "shards": shards}

    def snapshot(self) -> None:
        """Save every shard now, and wait until they are on disk.

        Raises:
            ValueError: The buffer was made without `snapshots`.
        """
        links = self._open()
        if self._folder is None:
            raise ValueError("there is nowhere to save: make the buffer with snapshots=FOLDER")
        for call in [link.insist("snapshot") for link in links]:
            call.link.result(call, call.link.timeout)

    def close(self) -> None:
        """Take a last snapshot, if there is a folder, and end the shards for every handle."""
        if self._closed or not ray.is_initialized():
            return
        if self._folder is not None:  # If this fails, the shards still hold everything.
            with contextlib.suppress(ConnectionError):
                self.snapshot()
        self._end()

    def __enter__(self) -> "ShardedReplayBuffer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _end(self) -> None:
        self._closed = True
        for link in self._links:
            ray.kill(link.actor)

    def _open(self) -> list[Link]:
        # Any call of Ray's after its shutdown would start another, with Ray's own defaults.
        if self._closed or not ray.is_initialized():
            raise ValueError("the buffer is closed" if self._closed else "Ray has been shut down")
        return self._links

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self._like, name, None) for name in _OPTIONS}

    def _request(self, batch_size: int, n_step: int | None, gamma: float | None) -> Request:
        self._open()
        return Request(integer("batch_size", batch_size), *horizon_of(self._like, n_step, gamma))

    def _prioritized(self, what: str) -> PrioritizedReplayBuffer:
        if not isinstance(self._like, PrioritizedReplayBuffer):
            raise ValueError(f"{what}, but only a buffer made with alpha has priorities")
        return self._like

    def _place(self, writer: int) -> int:
        first, count = self._links[0], len(self._links)
        if (place := self._places.get(writer)) is None:
            if count > 1 and first.is_up():
                place = first.try_result(first.call("place", writer), first.patience())
            if len(self._places) >= _REMEMBERED_WRITERS:
                self._places = {}
            place = self._places.setdefault(writer, writer % count if place is None else place)
        return place


# A local buffer's options too, which would do as little here.
_FIXED = {
    *inspect.signature(ShardedReplayBuffer).parameters,
    *inspect.signature(ReplayBuffer).parameters,
}


def _seconds(name: str, value: float) -> float:
    if not (seconds := real(name, value)):
        raise ValueError(f"{name} must be more than 0 seconds, but is {value}")
    return min(seconds, _LONGEST_SECONDS)
