"""Threads, pools and asyncio on one thread. A thread that was started runs when something waits for it."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .system import nothing, patch

_pending: deque[threading.Thread] = deque()


class Deadlock(BaseException):
    """Ends a thread that waits for what no other can bring about, such as a worker whose queue is empty."""

    def __str__(self) -> str:
        return "this would wait for ever: threads run one after another in this sandbox"


def _start(thread: threading.Thread) -> None:
    _pending.append(thread)


def _join(thread: threading.Thread, timeout: float | None = None) -> None:
    if thread in _pending:
        _pending.remove(thread)
        try:
            with contextlib.suppress(Deadlock, SystemExit):
                thread.run()
        except Exception:
            traceback.print_exc()


def _is_alive(thread: threading.Thread) -> bool:
    _join(thread)
    return False


def join_all() -> None:
    while waiting := [thread for thread in _pending if not thread.daemon]:
        _join(waiting[0])


def _wait(condition: Any, timeout: float | None = None) -> bool:
    notified = threading.Lock()
    notified.acquire()
    condition._waiters.append(notified)
    held = condition._release_save()
    try:
        while _pending and notified.locked():
            _join(_pending[0])
        if notified.locked():
            condition._waiters.remove(notified)
            if timeout is None:
                raise Deadlock
            time.sleep(max(timeout, 0))
        return not notified.locked()
    finally:
        condition._acquire_restore(held)


class _Pool(concurrent.futures.Executor):
    def __init__(self, max_workers: int | None = None, *args: object, **options: Any) -> None:
        self._max_workers = max_workers or 1
        (options.get("initializer") or nothing)(*options.get("initargs", ()))

    def submit(self, work: Callable[..., Any], /, *args: Any, **options: Any) -> concurrent.futures.Future[Any]:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(work(*args, **options))
        except Exception as error:
            future.set_exception(error)
        return future


class _Sleeper:
    def select(self, timeout: float | None) -> None:
        if timeout is None:
            raise Deadlock
        if timeout:
            time.sleep(timeout)


class _Loop(asyncio.BaseEventLoop):
    """It has timers and no sockets."""

    _selector = _Sleeper()
    _process_events = _write_to_self = nothing

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        pass


def install() -> None:
    patch(threading.Thread, start=_start, join=_join, is_alive=_is_alive)
    patch(threading.Condition, wait=_wait)
    patch(concurrent.futures, ThreadPoolExecutor=_Pool, ProcessPoolExecutor=_Pool)
    patch(import_module("asyncio.unix_events")._UnixDefaultEventLoopPolicy, _loop_factory=_Loop)
