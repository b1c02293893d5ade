"""File locks that never wait silently, and never outlive a killed process."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from refgame_lib.runtime.errors import InputError, logger

LEASE_SECONDS = 20.0  # on a disk without flock, a lock that is not refreshed for this long is stale
NO_FLOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def hold_lock(path: Path, busy_message: str = "") -> Iterator[None]:
    """Hold the lock at `path`. If another process has it, wait, or raise an `InputError` with `busy_message`."""
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
    try:
        try:
            lock.acquire(timeout=0 if busy_message else LEASE_SECONDS)
        except OSError as error:
            if error.errno not in NO_FLOCK_ERRORS:
                raise
            lock = SoftFileLease(path.with_suffix(".lease"), lease_duration=LEASE_SECONDS)
            lock.acquire(timeout=1.5 * LEASE_SECONDS)
    except Timeout:
        if busy_message:
            raise InputError(busy_message) from None
        logger.warning(f"Waiting for another process, which holds {lock.lock_file}.")
        lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write in {path.parent}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
