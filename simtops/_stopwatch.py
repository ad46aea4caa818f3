"""Timing one call under many launches, in turns, so that a drifting machine treats all alike."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from . import _native
from ._devices import Device, find_device
from ._launch import Explanation, Launch, explain

# Long enough for the pool's workers to wake, and for each core's cache to hold its share.
WARM_UP_SECONDS = 300e-6
TURN_SECONDS = 200e-6
# What ran before no longer matters to a call this long.
LONG_CALL_SECONDS = 2e-3
LEAST_ROUNDS, MOST_ROUNDS = 5, 200


class Kernel:
    """A call of a simtops operation. The extension times its kernels and nothing around them."""

    def __init__(self, call: Callable[..., object], cold: bool = False) -> None:
        self.call, self.cold = call, cold
        self.table_choice: Explanation = explain(call)
        self.device = find_device(self.table_choice.device)

    def resolve(self, launch: Launch) -> Launch:
        """What really runs: the table fills in fields, and the back end limits them."""
        return explain(self.call, launch=launch).launch

    def run(self, launch: Launch) -> tuple[object, float]:
        # An override reaches every stage of an operation, where the table treats each by its size.
        override = None if launch == self.table_choice.launch else launch
        result, _, seconds = _native.watch_call(
            partial(self.call, launch=override), True, self.cold
        )
        return result, seconds


@dataclass
class WholeCall:
    """A call of the user's own function, timed from start to end on the device's clock."""

    call: Callable[..., object]
    device: Device
    cold: bool

    def run(self, launch: Launch) -> tuple[object, float]:
        return _native.time_callable(partial(self.call, launch=launch), self.device.id, self.cold)


def seconds_waited() -> float:
    """How long this process's threads have been ready to run, but without a core. Linux only."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def keep_running(subject: Kernel | WholeCall, launch: Launch, seconds: float) -> float:
    end = perf_counter() + seconds
    times = [subject.run(launch)[1]]
    while perf_counter() < end:
        times.append(subject.run(launch)[1])
    return median(times)


def take_turns(
    subject: Kernel | WholeCall, launches: Sequence[Launch], seconds: float
) -> dict[Launch, list[float]]:
    """Samples of each launch's duration, one a round, for about `seconds` in all."""
    deadline = perf_counter() + seconds
    samples: dict[Launch, list[float]] = {launch: [] for launch in launches}
    fastest = dict.fromkeys(samples, float("inf"))
    shuffler = random.Random(0)
    for round_number in range(MOST_ROUNDS):
        if round_number >= LEAST_ROUNDS and perf_counter() > deadline:
            break
        due = list(samples)
        # Launches that are far behind would use most of the time, so they miss most rounds.
        if round_number > 1 and round_number % 4:
            limit = 2 * min(map(median, samples.values()))
            due = [launch for launch in due if fastest[launch] <= limit]
        shuffler.shuffle(due)
        for launch in due:
            is_long = samples[launch] and fastest[launch] > LONG_CALL_SECONDS
            if not (subject.cold or is_long):
                keep_running(subject, launch, WARM_UP_SECONDS)
            samples[launch].append(keep_running(subject, launch, TURN_SECONDS))
            fastest[launch] = min(fastest[launch], samples[launch][-1])
    return samples
