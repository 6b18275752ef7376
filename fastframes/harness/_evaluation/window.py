"""A window that shows frames as they come."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._animation import magnification
from fastframes._extras import require


class Window:
    """It reopens after `close`, unless the user has `dismissed` it."""

    def __init__(self, title: str) -> None:
        self._title, self.dismissed = title, False
        self._pygame = pygame = require("pygame", "eval", "Rendering to a window")
        self._clock: Any = pygame.time.Clock()
        try:
            pygame.display.init()
            # With no screen, SDL falls back on a driver that shows nothing.
            blind = pygame.display.get_driver() in ("dummy", "offscreen")
        except pygame.error:
            blind = None
        self.close()
        if blind is None or (blind and not os.environ.get("SDL_VIDEODRIVER")):
            raise OSError("there is no screen to open a window on: render to gif or html")

    def show(self, picture: NDArray[np.uint8], fps: float) -> None:
        pygame, (height, width) = self._pygame, picture.shape[:2]
        scale = magnification(picture)
        size = width * scale, height * scale
        pygame.display.init()
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption(self._title)
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        screen.blit(pygame.transform.scale(surface, size), (0, 0))
        pygame.display.flip()
        self._clock.tick(fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.dismissed = True
            self.close()

    def close(self) -> None:
        self._pygame.display.quit()
