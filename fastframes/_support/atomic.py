"""Replacing a file so that a kill or a full disk leaves the earlier one whole."""

import contextlib
import io
import os
import stat
from collections.abc import Callable, Iterator

from fastframes._paths import Pathlike, file_to_write


def _open_unnamed(folder: str) -> int | None:
    """A file that vanishes with the process unless it is linked, where the system has those."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def rename_new(source: str, target: str) -> None:
    """A file that is there already stays, and `FileExistsError` is raised."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and exFAT have no links.
        open(target, "xb").close()
        os.replace(source, target)
    else:
        os.unlink(source)


@contextlib.contextmanager
def replacing(
    path: Pathlike, rename: Callable[[str, str], None] = os.replace
) -> Iterator[io.BufferedIOBase]:
    """A new file, which `rename` puts in the place of `path` only once it is whole and on disk."""
    target = os.path.realpath(file_to_write(path))
    folder, name = os.path.split(target)
    mode = None
    with contextlib.suppress(FileNotFoundError):
        mode = os.stat(target).st_mode
    if mode is not None and not stat.S_ISREG(mode):
        kind = IsADirectoryError if stat.S_ISDIR(mode) else OSError
        raise kind(f"cannot save to {os.fsdecode(path)!r}: it exists and is not a regular file")
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        unnamed = _open_unnamed(folder)
        with open(temporary if unnamed is None else unnamed, "xb+") as file:
            if mode is not None:
                os.chmod(temporary if unnamed is None else unnamed, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed is not None:  # Only with a dir_fd does Python let `link` follow the symlink.
                os.link(f"/proc/self/fd/{unnamed}", temporary, src_dir_fd=unnamed)
        rename(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno is not None:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    sync_folder(folder)


def sync_folder(folder: Pathlike) -> None:
    """Put the names in a folder on disk."""
    with contextlib.suppress(OSError):  # Not every system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
