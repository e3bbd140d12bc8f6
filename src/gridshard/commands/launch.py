"""Running Snakemake on the shipped workflow, with its output cut down to what a user needs."""

import argparse
import multiprocessing
import os
import re
import signal
import socket
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from gridshard.commands.progress import follow_progress
from gridshard.commands.quick_imports import hide_pandas
from gridshard.processes import end_with_parent

_FORK = multiprocessing.get_context("fork")
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
_SLURM_FAILURE = re.compile(r"SLURM-job .* failed.*|SLURM sbatch failed.*")
_AGAIN = "Run the same command again: finished work is kept."


@contextmanager
def warm_process(with_transforms: bool = True) -> Iterator[str]:
    """Yields the path of its socket, which lies in a folder that only this user can enter."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        with suppress(OSError):  # as for a very long TMPDIR; jobs then start by themselves
            listener.bind(f"{folder}/socket")
            listener.listen(socket.SOMAXCONN)
        process = _FORK.Process(target=_serve, args=[listener, with_transforms])
        process.start()
        listener.close()
        try:
            yield f"{folder}/socket"
        finally:
            process.kill()
            process.join()


def run_snakemake(
    arguments: argparse.Namespace, parser: argparse.ArgumentParser, say: Callable[[str], None] | None
) -> str | None:
    """Returns None if it ended well, and otherwise why it stopped.

    `say` gets each line of its standard output, and a bar stands for the rest. With None, it shows all.
    """
    last_lines: deque[str] = deque(maxlen=200)
    pipes = [os.pipe(), os.pipe()] if say else []
    sys.stdout.flush()
    process = _FORK.Process(target=_snakemake, args=[arguments, parser, [writer for _, writer in pipes]])
    process.start()
    with _passing_on_signals(process.pid) as interrupted, ExitStack() as stack:
        for _, writer in pipes:
            os.close(writer)
        if say:
            stdout, stderr = (stack.enter_context(open(reader, errors="replace")) for reader, _ in pipes)
            follower = threading.Thread(target=lambda: last_lines.extend(follow_progress(stderr)))
            follower.start()
            for line in stdout:
                say(line)
            follower.join()
        process.join()
    if interrupted.is_set() and process.exitcode:
        print(f"Stopped. {_AGAIN}", file=sys.stderr)
        raise KeyboardInterrupt
    return _why_it_stopped(process.exitcode, last_lines) if process.exitcode else None


def _serve(listener: socket.socket, with_transforms: bool) -> None:
    for descriptor in 1, 2:  # a job writes to those of its launcher
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    from gridshard.pipeline.warm import serve

    serve(listener, multiprocessing.parent_process().sentinel, with_transforms)  # type: ignore[union-attr]


def _snakemake(arguments: argparse.Namespace, parser: argparse.ArgumentParser, outputs: list[int]) -> None:
    from snakemake.cli import args_to_api

    from gridshard.commands.options import runs_other_code

    end_with_parent()
    if not runs_other_code(arguments):
        hide_pandas()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, pipe in enumerate(outputs, 1):
        os.dup2(pipe, descriptor)
    try:
        sys.exit(0 if args_to_api(arguments, parser) else 1)
    except Exception as error:  # in the options; it reports all later ones itself
        sys.exit(f"Error: {error}")


@contextmanager
def _passing_on_signals(child: int | None) -> Iterator[threading.Event]:
    interrupted = threading.Event()

    def stop(number: int, _: object) -> None:
        # Snakemake cancels its jobs on SIGINT, but waits for them on SIGTERM. Ctrl-C reaches it anyway.
        interrupted.set()
        if number == signal.SIGTERM and child:
            os.kill(child, signal.SIGINT)

    with ExitStack() as stack:
        for number in signal.SIGTERM, signal.SIGINT:
            stack.callback(signal.signal, number, signal.signal(number, stop))
        yield interrupted


def _why_it_stopped(status: int, last_lines: Iterable[str]) -> str:
    text = "".join(last_lines)
    if _NO_ROOM.search(text):
        return f"there is no room left on the disk. Free some, perhaps with `gridshard clean`. {_AGAIN}"
    if status < 0:
        return f"the run was ended by {signal.Signals(-status).name}. {_AGAIN}"
    if failures := _SLURM_FAILURE.findall(text):
        return f"{failures[-1]}\nSee .snakemake/slurm_logs, and work/logs in the output. {_AGAIN}"
    if own := re.search(r"^Error: (.*)", text, re.MULTILINE):
        return own[1]
    if unknown_target := re.search(r"No rule to produce (.*?) \(if you use", text):
        return (
            f"{unknown_target[1]} is no target. Name a manifest.json, a moments.json or the report.html, "
            "with its folder spelled as the config's `output` is."
        )
    shown = "\n".join(text.splitlines()[-25:]).rstrip()
    tail = f" The end of its output follows; --verbose shows all of it.\n{shown}" if shown else ""
    return f"Snakemake stopped with status {status}.{tail}"
