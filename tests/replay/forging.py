"""Files and packets with any content and valid checksums, as docs/file-format.md lays them out."""

import struct

import google_crc32c


def crc32c(data, crc=0):
    return google_crc32c.extend(crc, bytes(data))


def payload_of(content):
    """Of a preamble, one block and the empty one at the end."""
    return content[24:-8]


def with_checksums(like, payload, version=1):
    """`payload` in one block, under the magic number of `like`."""
    content = like[:8] + struct.pack("<I", version)
    content += struct.pack("<I", crc := crc32c(content))
    for block in (payload, b""):
        length = struct.pack("<I", len(block))
        content += length + struct.pack("<I", crc := crc32c(length + block, crc)) + block
    return content


def text(content):
    return struct.pack("<Q", len(content)) + content


def variations(value):
    """`value` with any one part replaced or left out."""
    yield from (None, -1, 2**63, 1e400, "O", [], [2**40, 2**40], {})
    if isinstance(value, dict):
        for key in value:
            yield {other: part for other, part in value.items() if other != key}
            yield from (value | {key: part} for part in variations(value[key]))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield value[:i] + value[i + 1 :]
            yield from ([*value[:i], part, *value[i + 1 :]] for part in variations(item))
