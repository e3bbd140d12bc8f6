"""The process that holds an output folder, as any node can see it.

`flock` is local to a node on GPFS, and on Lustre with `localflock`. So the holder also names itself in a
file, and touches that file for as long as it lives.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from gridshard.files import read_checked_json, write_checked_json

HEARTBEAT = 5.0  # seconds
SILENCE = 60.0  # seconds without a heartbeat, after which the folder is taken over


@dataclass(frozen=True)
class Process:
    host: str
    system: str  # tells apart machines, boots and containers that have one host name
    pid: int

    @classmethod
    def current(cls) -> Self:
        system = ""
        with suppress(OSError):
            system = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            system += os.readlink("/proc/self/ns/pid")
        return cls(socket.gethostname(), system, os.getpid())

    def is_known_dead(self) -> bool:
        """Only its own machine can know."""
        here = self.current()
        if (self.host, self.system) != (here.host, here.system):
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # it is another user's
            return False
        with suppress(OSError):  # it has ended, but its parent has not asked yet
            return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        return False


def live_holder(record: Path, now: float) -> Process | None:
    """Waits for its next heartbeat, if there is doubt. `now` is the time by the file system's clock."""
    if not (saved := read_checked_json(record)) or (holder := Process(**saved["process"])).is_known_dead():
        return None
    if (first := _last_beat(record)) is None:
        return None
    deadline = time.monotonic() + SILENCE - max(0, now - first)
    while (last := _last_beat(record)) == first and time.monotonic() < deadline:
        time.sleep(HEARTBEAT / 10)
    return None if last in (first, None) else holder


@contextmanager
def holding(record: Path, process: Process) -> Iterator[None]:
    with suppress(OSError):  # `clean` has to work on a full disk
        write_checked_json(record, {"process": asdict(process)})
    released = threading.Event()

    def beat() -> None:
        while not released.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(record)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        if (read_checked_json(record) or {}).get("process") == asdict(process):
            record.unlink(missing_ok=True)


def _last_beat(record: Path) -> float | None:
    with suppress(FileNotFoundError), record.open("rb") as file:  # NFS answers a plain `stat` from its cache
        return os.fstat(file.fileno()).st_mtime
    return None
