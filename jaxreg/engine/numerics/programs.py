"""The compiled programs that the library keeps: only the most recently used.

Each holds some hundreds of memory maps. Linux allows a process 65,530, and XLA then crashes it.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax

MAX_PROGRAMS = 48
MAX_ENTRIES = 512  # those that were only traced, into a program of the user's, hold no maps
PREFIX = "jaxreg:"  # of a program's name


@dataclass
class _Entry:
    jitted: Any
    programs: int = 0  # each dtype, device and eager transform has its own


class _Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._just_compiled = 0
        jax.monitoring.register_event_duration_secs_listener(self._count)

    def call(self, key: Hashable, make_jitted: Callable[[], Any], *args: Any) -> Any:
        with self._lock:
            entry = self._entries.pop(key, None) or _Entry(make_jitted())
            self._entries[key] = entry
        result = entry.jitted(*args)
        if self._just_compiled or len(self._entries) > MAX_ENTRIES:
            self._make_room_beside(entry)
        return result

    def _count(self, event: str, duration_secs: float, **details: str | int) -> None:
        if event.endswith("backend_compile_duration") and PREFIX in str(details.get("fun_name")):
            self._just_compiled += 1

    def _make_room_beside(self, entry: _Entry) -> None:
        with self._lock:
            entry.programs += self._just_compiled
            self._just_compiled = 0
            programs = sum(kept.programs for kept in self._entries.values())
            while programs > MAX_PROGRAMS or len(self._entries) > MAX_ENTRIES:
                oldest = self._entries.popitem(last=False)[1]
                oldest.jitted.clear_cache()
                programs -= oldest.programs


cache = _Cache()
