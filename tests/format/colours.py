"""The section "Video planes" of docs/file-format.md."""

import numpy as np

COLOURS = {
    1: (16, 9539, 13075, -3209, -6660, 16525),
    2: (16, 9539, 14686, -1747, -4366, 17305),
    3: (0, 8192, 11485, -2819, -5850, 14516),
}


def rgb_of(y, u, v, video):
    black, luma, red_v, green_u, green_v, blue_u = COLOURS[video]
    y = 8 * (y.astype(int) - black) * luma >> 16
    u, v = (8 * (each.astype(int) - 128).repeat(2, -2).repeat(2, -1) for each in (u, v))
    own = v * red_v >> 16, (u * green_u >> 16) + (v * green_v >> 16), u * blue_u >> 16
    return (y[..., None] + np.stack(own, -1)).clip(0, 255).astype(np.uint8)


def from_planes(frame, width, video):
    upper, lower, chroma = frame.reshape(3, -1, width)
    rows = max(4096 // width, min(12, 16384 // width))
    strips = [half[at : at + rows] for at in range(0, len(upper), rows) for half in (upper, lower)]
    return rgb_of(np.concatenate(strips), *np.split(chroma, 2, 1), video)
