"""Timing, checking that the answers agree, and printing ratios."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

CASES = {}
FIRST_CALLS = set()  # the cases whose first call in a new process is timed too
RATIOS = {}  # for each case that has run, against the peer with the target that is furthest off


@dataclass
class Race:
    """Each entrant returns numbers that must agree with lineal's."""

    lineal: Callable
    peers: dict[str, Callable]
    targets: dict[str, float]  # by peer; "fastest" is whichever peer wins
    tolerance: float = 1e-6
    floor: tuple[str, Callable] | None = None  # work that no entrant can avoid
    remark: Callable[[], str] = field(default=lambda: "")


@dataclass
class Timed:
    """An answer with the time that its own process measured for it."""

    seconds: float
    answer: list


def case(name, first_call=False):
    def register(build):
        CASES[name] = build
        if first_call:
            FIRST_CALLS.add(name)
        return build

    return register


def best_time(run, budget=1.0):
    """The least time of several calls after a first one, and the answer."""
    time.sleep(0.3)  # the last entrant's BLAS threads spin for a while
    start = time.perf_counter()
    answer = run()
    first = time.perf_counter() - start
    if isinstance(answer, Timed):
        return min(run().seconds for _ in range(4)), answer.answer
    times, stop = [first], time.perf_counter() + budget
    while len(times) < (2 if first > budget else 4) or time.perf_counter() < stop:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times), answer


# A child's peak memory would start from this large process's, so a small one launches it.
_LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def peak_mib(*command):
    output = process(sys.executable, "-c", _LAUNCHER, *command)
    return int(output.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def process(*command, env=None):
    arguments = list(map(str, command))
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def _shown(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def first_call(name):
    """The time of lineal's first call here. The benchmarks have imported the peers' libraries."""
    run = CASES[name]().lineal
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def run_case(name):
    """Returns whether every peer agreed."""
    race = CASES[name]()
    ours, answer = best_time(race.lineal)
    remark = race.remark()
    if name in FIRST_CALLS:
        first = float(process(sys.executable, "-m", "benchmarks", "--first-call", name))
        remark = f"first call {_shown(first)}  {remark}"
    print(f"\n{name}\n  {'lineal':<26}{_shown(ours):>10}  {remark}".rstrip(), flush=True)
    results = sorted(
        ((*best_time(run), peer) for peer, run in race.peers.items()), key=lambda r: r[0]
    )
    agreed = True
    for place, (seconds, theirs, peer) in enumerate(results):
        gap = np.max(np.abs(np.asarray(theirs, float) - answer)) / np.max(np.abs(answer))
        target = race.targets.get(peer) or (race.targets.get("fastest") if not place else None)
        verdict = (
            f"target {target:g}x {'met' if seconds / ours >= target else 'MISSED'}"
            if target
            else ""
        )
        if target:
            entry = seconds / ours / target, seconds / ours, target
            RATIOS[name] = min(RATIOS.get(name, entry), entry)
        if not gap <= race.tolerance:
            agreed, verdict = False, f"{verdict}  ANSWERS DIFFER by {gap:.1e}"
        print(
            f"  {peer:<26}{_shown(seconds):>10}{seconds / ours:>8.2f}x  {verdict}".rstrip(),
            flush=True,
        )
    if race.floor:
        seconds = best_time(race.floor[1])[0]
        print(f"  floor: {race.floor[0]}, {_shown(seconds)}; lineal takes {ours / seconds:.2f}x")
    return agreed


def print_worst_first():
    print("\nWorst first: ratio, target, case")
    for name in sorted(RATIOS, key=RATIOS.get):
        print(f"{RATIOS[name][1]:>8.2f}x{RATIOS[name][2]:>6g}x  {name}")
