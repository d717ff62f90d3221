"""The system calls that Python 3.9 does not offer."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator

MODIFY, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x40, 0x80, 0x100, 0x200
OVERFLOW, IS_FOLDER = 0x4000, 0x40000000
EVENT = struct.Struct("iIII")
FLAGS = os.O_CLOEXEC | os.O_NONBLOCK

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def eventfd() -> int:
    return _checked(_libc.eventfd(0, FLAGS))


def signals(descriptor: int) -> int:
    """How often an eventfd was signalled since it was last read."""
    try:
        return struct.unpack("Q", os.read(descriptor, 8))[0]
    except BlockingIOError:
        return 0


def lock_memory() -> None:
    """Keep each page in memory from its first use, so that reclaim cannot stall the watcher."""
    current, future, on_fault = 1, 2, 4
    _checked(_libc.mlockall(current | future | on_fault))


class Inotify:
    def __init__(self) -> None:
        self.descriptor = _checked(_libc.inotify_init1(FLAGS))

    def add(self, folder: str) -> int:
        mask = MODIFY | MOVED_FROM | MOVED_TO | CREATE | DELETE
        return _checked(_libc.inotify_add_watch(self.descriptor, os.fsencode(folder), mask))

    def remove(self, watch: int) -> None:
        _libc.inotify_rm_watch(self.descriptor, watch)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """One batch of (watch, mask, name)."""
        try:
            data = os.read(self.descriptor, 16384)
        except BlockingIOError:
            return
        offset = 0
        while offset < len(data):
            watch, mask, _cookie, length = EVENT.unpack_from(data, offset)
            offset += EVENT.size + length
            yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
