"""Where `batches()` decodes to, and how a finished batch gets to its device."""

import collections
import dataclasses
import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading.forms import Floats
from fastframes._replay.reading.selection import Arrays, Selection
from fastframes._replay.schema.slots import Shape
from fastframes._support import tensors

_WHITE = np.array([255], np.float32)


class Parcel:
    """One batch on its way. This kind stays on the host, or is copied when it is asked for."""

    def __init__(self, selection: Selection, device: Any) -> None:
        self.selection, self.device = selection, device
        self.out: Arrays | None = None  # where to decode, if not into new arrays
        self.pending: _core.Pending  # set by whoever draws it
        self.texts: dict[int, Any] = {}  # by their place among the arrays
        self.place: Any = None  # where its iterator was before it

    def hurry(self) -> None:
        """Do what can be done ahead of `open` without waiting."""

    def open(self) -> Batch[Any]:
        batch = self.selection.finish(self.pending.wait(), self.texts, None)
        return batch if self.device is None else batch.to_torch(self.device)


class Delivery:
    makes_floats = False  # whether it does the part of a transform that changes values

    def __init__(self, device: Any) -> None:
        self._device = device

    def parcel(self, selection: Selection, lead: Shape) -> Parcel:
        return Parcel(selection, self._device)


def delivery_to(device: Any) -> Delivery:
    if device is None:
        return Delivery(None)
    target = tensors.device_of(device, "batches(device=...)")
    return PinnedDelivery(CudaLink(target)) if target.type == "cuda" else Delivery(target)


class CudaLink:
    """All that is asked of CUDA. Tests put a stand-in in its place."""

    def __init__(self, device: Any) -> None:
        self._torch = torch = sys.modules["torch"]
        if not torch.cuda.is_available():
            raise ValueError(f"device is {str(device)!r}, but PyTorch finds no CUDA device")
        self._stream = torch.cuda.Stream(device)

    def pinned(self, size: int) -> Any:
        return self._torch.empty(size, dtype=self._torch.uint8, device="cpu", pin_memory=True)

    def send(self, block: Any) -> tuple[Any, Any]:
        """Start a copy on the side stream. Returns its target, and the event of its end."""
        with self._torch.cuda.stream(self._stream):
            return block.to(self._stream.device, non_blocking=True), self._stream.record_event()

    def hand_over(self, copy: Any, event: Any) -> None:
        """Make the caller's stream wait for the copy, and keep its memory for that stream."""
        stream = self._torch.cuda.current_stream(self._stream.device)
        stream.wait_event(event)
        copy.record_stream(stream)


@dataclasses.dataclass(slots=True)
class _Sent:
    block: Any
    event: Any


class PinnedDelivery(Delivery):
    """Each batch is decoded into one block of pinned memory. Blocks are used again.

    Each array is copied apart. Views of one copy would share a version, so that changing one in
    place would spoil `backward` for all, and `torch.save` refuses them if their dtypes differ.
    """

    MOST_IN_FLIGHT = 3
    makes_floats = True

    def __init__(self, link: CudaLink) -> None:
        self.link = link
        self.sent: collections.deque[_Sent] = collections.deque()  # oldest first
        self._numbers: dict[Any, Any] = {}  # means and deviations, on the device

    def parcel(self, selection: Selection, lead: Shape) -> Parcel:
        return _PinnedParcel(selection, lead, self)

    def as_floats(self, tensor: Any, floats: Floats) -> Any:
        """What the core would have made of these values."""
        torch = sys.modules["torch"]
        values = (tensor.view(torch.bfloat16) if floats.slot.is_bfloat16 else tensor).float()
        # CUDA divides by a Python number as a product, which differs in the last bit.
        if floats.slot.dtype == np.uint8:
            values.div_(self._on_device(_WHITE, values.device))
        if floats.mean is not None:
            values.sub_(self._on_device(floats.mean, values.device))
        if floats.std is not None:
            values.div_(self._on_device(floats.std, values.device))
        return values.to(getattr(torch, floats.dtype))

    def _on_device(self, numbers: NDArray[np.float32], device: Any) -> Any:
        key = numbers.shape, numbers.tobytes()
        if key not in self._numbers:
            self._numbers[key] = sys.modules["torch"].tensor(numbers, device=device)
        return self._numbers[key]

    def block_of(self, size: int) -> Any:
        """Pinned memory that no copy is reading."""
        if len(self.sent) >= self.MOST_IN_FLIGHT:
            self.sent[0].event.synchronize()
        if self.sent and self.sent[0].event.query():
            block = self.sent.popleft().block
            if len(block) >= size:
                return block
        return self.link.pinned(size)


class _PinnedParcel(Parcel):
    def __init__(self, selection: Selection, lead: Shape, delivery: PinnedDelivery) -> None:
        super().__init__(selection, None)
        self._delivery, self._size = delivery, 0
        self._spans: list[slice] = []
        slots = selection.slots(lead)
        for slot, shape in filter(None, slots):
            nbytes = math.prod(shape) * slot.dtype.itemsize
            self._spans.append(slice(self._size, self._size + nbytes))
            self._size += -(-nbytes // 256) * 256
        self._block = delivery.block_of(self._size)
        memory, spans = self._block.numpy(), iter(self._spans)
        self.out = tuple(s and memory[next(spans)].view(s[0].dtype).reshape(s[1]) for s in slots)
        self._arrays = list(self.out)  # the same memory, in the byte order that it has by now
        self._copies: list[tuple[Any, Any]] | None = None

    def hurry(self) -> None:
        if self._copies is None and self.pending.is_done():
            self._send()

    def open(self) -> Batch[Any]:
        copies = iter(self._copies or self._send())

        def take(place: int, array: Any) -> Any:
            copy, event = next(copies)
            self._delivery.link.hand_over(copy, event)
            dtype = getattr(sys.modules["torch"], array.dtype.name)
            tensor, floats = copy.view(dtype).view(array.shape).detach(), self.selection.floats
            return self._delivery.as_floats(tensor, floats[place]) if place in floats else tensor

        taken = tuple(a if a is None else take(place, a) for place, a in enumerate(self._arrays))
        return self.selection.finish(taken, self.texts, None)

    def _send(self) -> list[tuple[Any, Any]]:
        """It may be called again after a failure."""
        self.pending.wait()
        for place, array in enumerate(self._arrays):
            if array is not None and not array.dtype.isnative:
                self._arrays[place] = array.byteswap(inplace=True).view(array.dtype.newbyteorder())
        # A batch that is sent ahead in inference mode may be the one that the next update gets.
        with sys.modules["torch"].inference_mode(False):
            self._copies = [self._delivery.link.send(self._block[span]) for span in self._spans]
        self._delivery.sent.append(_Sent(self._block, self._copies[-1][1]))
        return self._copies
