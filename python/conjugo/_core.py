"""The C library: its errors, options and callbacks."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ._native import ffi as ffi
from ._native import lib as lib

# cffi resolves a function on first use, which takes longer than a small solve.
for _name in dir(lib):
    getattr(lib, _name)

_MONITOR = ffi.typeof("conjugo_monitor *")
_ERRORS: dict[int, type[Exception]] = {
    lib.CONJUGO_ERROR_INVALID: ValueError,
    lib.CONJUGO_ERROR_OUT_OF_MEMORY: MemoryError,
}


def text(characters: Any) -> str:
    """A C string or a report's text field."""
    encoded: bytes = ffi.string(characters)
    return encoded.decode()


STATUS_NAMES = [text(lib.conjugo_status_name(code)) for code in range(lib.CONJUGO_STATIONARY + 1)]


class _Pending(threading.local):
    """The exception that made a callback stop this thread's call into the library."""

    error: BaseException | None = None


_pending = _Pending()


def _hold(_kind: object, error: BaseException, traceback: Any) -> None:
    _pending.error = error.with_traceback(traceback)


def c_callback(c_type: str) -> Callable[[Callable[..., int]], Any]:
    """Makes a module-level function callable from C. An exception in it returns the stop code, and
    `check` raises it again. cffi does the catching, since Ctrl-C can strike before any `try`."""
    return lambda function: ffi.callback(c_type, function, error=1, onerror=_hold)


def check(status: int) -> int:
    """Raises a callback's exception, or the library's error. Any other status is returned."""
    if _pending.error is not None:
        try:
            raise _pending.error
        finally:
            _pending.error = None
    if status < 0:
        raise _ERRORS.get(status, RuntimeError)(text(lib.conjugo_last_error()))
    return status


def channel_of(comm: Any) -> Any:
    """What stands for an mpi4py communicator, even once that is freed; None for None."""
    if comm is None:
        return None
    from . import _mpi

    return _mpi.channel_of(comm)


def _new_options(**values: object) -> Any:
    options = ffi.gc(lib.conjugo_options_new(), lib.conjugo_options_free)
    for name, value in values.items():
        if value is not None and name != "comm":
            check(lib.conjugo_options_set(options, name.encode(), str(value).encode()))
    return options


# Making options takes as long as a small solve. The library only reads them, so calls can share them.
_shared_options = lru_cache(maxsize=64, typed=True)(_new_options)


def make_options(values: Mapping[str, Any]) -> Any:
    """A read-only `conjugo_options *` with these options set by name. None keeps a default, and "comm"
    is an mpi4py communicator."""
    if values.get("comm") is None:
        try:
            return _shared_options(**values)
        except TypeError:
            # A value cannot be hashed.
            return _new_options(**values)
    options, channel = _new_options(**values), channel_of(values["comm"])
    check(lib.conjugo_options_set_communicator(options, channel.table))
    # The options keep the channel alive.
    return ffi.gc(options, lambda _, channel=channel: None)


class Preparing:
    """Surrounds the checks before a call into the library that all ranks of `comm` make. If they fail
    on one rank, that call fails on the others instead of waiting."""

    def __init__(self, comm: Any) -> None:
        self._options = None if comm is None else make_options({"comm": comm})

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None and self._options is not None:
            lib.conjugo_refuse_together(self._options, str(error).encode(errors="replace"))


@c_callback("conjugo_observe_fn")
def _observe(user: Any, progress: Any) -> int:
    try:
        if user:
            ffi.from_handle(user)(progress)
    except StopIteration:
        return 1
    return 0


# Python handles a signal only while it runs, so a long call looks in on it now and then.
_INTERRUPTIBLE = ffi.new(_MONITOR, {"observe": _observe, "interval_seconds": 0.1})


class Monitor:
    """Holds a `conjugo_monitor *` that lets Ctrl-C stop a run, and passes each iteration's
    `conjugo_progress` to `observe`, if given. That may raise StopIteration to stop the run."""

    def __init__(self, observe: Callable[[Any], object] | None = None) -> None:
        self.pointer = _INTERRUPTIBLE
        if observe is not None:
            self._user = ffi.new_handle(observe)
            self.pointer = ffi.new(_MONITOR, {"observe": _observe, "user": self._user})
