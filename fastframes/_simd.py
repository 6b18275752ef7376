"""Applies FASTFRAMES_SIMD. Each native module has its own copy of the kernels."""

import os

from fastframes._frames import _core as frames
from fastframes._replay import _core as replay


def select(level: str) -> None:
    for module in frames, replay:
        module.select_simd(level.encode(errors="replace"))


def select_from_environment() -> None:
    if level := os.environ.get("FASTFRAMES_SIMD", "").strip().lower():
        select(level)
