"""An mpi4py communicator as the library's table of callbacks. Only distributed runs import this."""

import os
import weakref
from typing import Any

from mpi4py import MPI

from ._core import c_callback, ffi

# MPI waits by spinning, which starves the rank that it waits for if the two share a CPU.
_yield = getattr(os, "sched_yield", lambda: None)


class Channel:
    """A private duplicate of a communicator, with the messages that are on their way."""

    def __init__(self, comm: Any) -> None:
        self.comm = comm.Dup()
        weakref.finalize(self, _free, self.comm)
        self.outbox: list[Any] = []
        self.inbox = ffi.new("char[]", 0)
        self.status = MPI.Status()
        self._user = ffi.new_handle(self)
        fields = comm.rank, comm.size, _send, _receive, _flush, ffi.NULL, self._user
        self.table = ffi.new("conjugo_communicator *", fields)


def _free(comm: Any) -> None:
    if not MPI.Is_finalized():
        comm.Free()


@c_callback("conjugo_send_fn")
def _send(user: Any, to: int, start: Any, count: int) -> int:
    channel = ffi.from_handle(user)
    if len(channel.outbox) >= 16:
        channel.outbox = [request for request in channel.outbox if not request.Test()]
    # A request keeps its bytes alive.
    channel.outbox.append(channel.comm.Isend(ffi.buffer(start, count)[:], to))
    return 0


@c_callback("conjugo_receive_fn")
def _receive(user: Any, source: int, start: Any, count: Any) -> int:
    channel = ffi.from_handle(user)
    while (message := channel.comm.Improbe(source, status=channel.status)) is None:
        _yield()
    count[0] = size = channel.status.Get_count()
    if size > len(channel.inbox):
        channel.inbox = ffi.new("char[]", size)
    request = message.Irecv([ffi.buffer(channel.inbox), size, MPI.BYTE])
    while not request.Test():
        _yield()
    start[0] = channel.inbox
    return 0


@c_callback("conjugo_flush_fn")
def _flush(user: Any) -> int:
    channel = ffi.from_handle(user)
    while not MPI.Request.Testall(channel.outbox):
        _yield()
    channel.outbox.clear()
    return 0


_KEY = MPI.Comm.Create_keyval()


def channel_of(comm: Any) -> Channel:
    """The channel that `comm` carries as an attribute. All its ranks must make the first call together."""
    if isinstance(comm, Channel):
        return comm
    if not isinstance(comm, MPI.Intracomm):
        raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    channel = comm.Get_attr(_KEY)
    if not isinstance(channel, Channel):
        comm.Set_attr(_KEY, channel := Channel(comm))
    return channel
