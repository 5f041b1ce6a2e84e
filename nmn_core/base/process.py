"""Settings of the interpreter and the allocator, whose defaults do not suit this work."""

import ctypes
import gc
import platform
from functools import cache

# Python's 700 has it scan all of torch's objects again and again while it imports or reads questions.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


@cache
def tune_process() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # glibc hands large blocks back to the kernel, so every step would fault its buffers in again.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
