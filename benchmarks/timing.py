"""Clocks and tables."""

import importlib
import multiprocessing
import time
import timeit
from itertools import takewhile

RATIOS = []
_columns = []


def best(*works, rounds=5):
    """The shortest time of each function, in seconds. They take turns, so that drift hits all alike."""
    timers = [timeit.Timer(work) for work in works]
    for timer in timers:
        timer.timeit(1)
    counts = [max(int(0.05 / timer.timeit(1)), 1) for timer in timers]
    turns = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]


def _timed(prepare, name, pipe):
    work = prepare(name)
    pipe.send(None)
    start = time.perf_counter()
    try:
        result = work()
    except Exception:
        result = None
    pipe.send((time.perf_counter() - start, result))


def cold(prepare, name, limit):
    """(seconds, result) of `prepare(name)()` in a new process, with empty caches; (limit, None) past it."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_timed, args=(prepare, name, theirs))
    process.start()
    theirs.close()
    ours.recv()
    outcome = ours.recv() if ours.poll(limit) else (limit, None)
    process.kill()
    process.join()
    return outcome


def _line(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def header(*cells):
    _columns[:] = cells
    _line(*cells)
    print("|---" * len(cells) + "|")


def row(*cells):
    """A number under a heading that starts with × is a peer's time over ours, and goes into `RATIOS` too."""
    _line(*cells)
    case = ", ".join(str(cell) for cell in takewhile(lambda cell: not isinstance(cell, float), cells[:2]))
    RATIOS.extend(
        (name, cell, case)
        for name, cell in zip(_columns, cells, strict=True)
        if name[0] == "×" and isinstance(cell, float)
    )


def ratios_of(section):
    importlib.import_module(f"benchmarks.{section}").main()
    return RATIOS
