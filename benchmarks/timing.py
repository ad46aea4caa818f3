"""Times contenders in turns, so that a drifting machine treats them all alike."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter
from typing import Any

from .case import Call

PAUSE = 0.008  # Outlasts KMP_BLOCKTIME, so the last contender's workers are asleep.
WARM_UP = 0.002
TURN = 0.008
LONG_CALL = 0.03  # Warming up no longer matters, and one sample says a lot.
MIN_TURNS = 3
# Within this factor either way, a few samples cannot tell who won, so the budget grows.
CLOSE, CLOSE_BUDGET = 1.3, 5


@dataclass
class Contender:
    label: str
    call: Call
    rival: bool = True  # Counts towards the fastest peer.
    essential: bool = False  # Timed to the end, however slow.
    samples: list[float] = field(default_factory=list)
    turns: int = 0

    @property
    def seconds(self) -> float:
        return median(self.samples)

    @property
    def is_long(self) -> bool:
        return bool(self.samples) and min(self.samples) > LONG_CALL

    def record(self, samples: list[float]) -> None:
        self.samples += samples
        self.turns += 1


Turn = Callable[[Contender], list[float]]


def time_once(call: Call) -> tuple[float, Any]:
    start = perf_counter()
    result = call()
    return perf_counter() - start, result


def time_batch(call: Call, repeats: int) -> float:
    """Seconds a call, freeing its result included."""
    calls = range(repeats)
    start = perf_counter()
    for _ in calls:
        call()
    return (perf_counter() - start) / repeats


def after_pause(contender: Contender) -> list[float]:
    time.sleep(PAUSE)
    return [time_batch(contender.call, 1)]


def back_to_back(contender: Contender) -> list[float]:
    if contender.is_long:
        return after_pause(contender)
    time.sleep(PAUSE)
    # Waking the workers also shows how many calls make a batch that the clock can resolve.
    warm_calls, end = 0, perf_counter() + WARM_UP
    while not warm_calls or perf_counter() < end:
        contender.call()
        warm_calls += 1
    samples: list[float] = []
    end = perf_counter() + TURN
    while not samples or perf_counter() < end:
        samples.append(time_batch(contender.call, max(1, warm_calls // 2)))
    return samples


def fastest_rival(contenders: list[Contender]) -> Contender | None:
    timed = [contender for contender in contenders if contender.rival and contender.samples]
    return min(timed, key=lambda contender: contender.seconds, default=None)


def is_beaten(contender: Contender, leader: Contender | None) -> bool:
    """Whether even its best sample is so far behind that more would change nothing."""
    if contender.essential or leader is None:
        return False
    if len(contender.samples) >= MIN_TURNS or (contender.is_long and contender.turns > 1):
        return min(contender.samples) > 1.5 * leader.seconds
    return contender.is_long and min(contender.samples) > 2.5 * leader.seconds


def is_close(ours: Contender, leader: Contender | None) -> bool:
    return bool(leader and ours.samples and 1 / CLOSE < leader.seconds / ours.seconds < CLOSE)


def take_turns(contenders: list[Contender], turn: Turn, budget: float) -> None:
    """Samples every contender until the budget is spent and each has had a few turns."""
    start = perf_counter()
    gc.disable()
    try:
        while True:
            leader = fastest_rival(contenders)
            factor = CLOSE_BUDGET if is_close(contenders[0], leader) else 1
            in_budget = perf_counter() - start < factor * budget
            due = [
                contender
                for contender in contenders
                if (in_budget or contender.turns < MIN_TURNS) and not is_beaten(contender, leader)
            ]
            if not due:
                return
            for contender in due:
                contender.record(turn(contender))
    finally:
        gc.enable()
