"""Measures one case on the CPU: checks simtops, enters its peers, and scores the result."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from . import machine
from .case import Array, Call, Case, Form, Job, Options, Problem
from .checking import as_numpy, check, peer_agrees
from .results import Row, format_ratio, format_seconds
from .timing import (
    LONG_CALL,
    Contender,
    after_pause,
    back_to_back,
    fastest_rival,
    take_turns,
    time_once,
)

SHOWN_ONLY = "numba"  # A hand-written loop is a yardstick, not a library.
COMPILED_ON_FIRST_CALL = ("numba", "numbagg")


def timed_jobs(cases: Iterable[Case], options: Options) -> list[Job]:
    return [Job(case.name, partial(measure, case, options)) for case in cases]


def measure(case: Case, options: Options) -> list[Row]:
    problem = case.build()
    expected = as_numpy(problem.expected())
    ours = enter_simtops("simtops", case, problem, expected)
    absences: list[str] = []
    contenders = [ours, *enter_peers(case, problem, expected, options, absences)]
    if case.baseline:
        other = case.baseline.case.build()
        baseline = enter_simtops("baseline", case.baseline.case, other, as_numpy(other.expected()))
        contenders.append(baseline)
    take_turns(contenders, after_pause if case.paused else back_to_back, options.budget)

    least_seconds = machine.bandwidth().least_seconds(*traffic(problem, expected))
    row = score(contenders, absences, case.reach, case.reach_against)
    row.bandwidth_share = least_seconds / ours.seconds
    if case.baseline:
        growth = ours.seconds / baseline.seconds
        row.note = f"{format_ratio(growth)} the time of {case.baseline.label}"
        row.judge(f"within {case.baseline.limit:g}x", growth <= case.baseline.limit)
    return [row]


def traffic(problem: Problem, expected: Array) -> tuple[int, int]:
    written = expected.nbytes if problem.bytes_written is None else problem.bytes_written
    return problem.bytes_read, written


def score(
    contenders: list[Contender], absences: list[str], reach: float | None, against: str | None
) -> Row:
    """The row for timed contenders, of which simtops is the first."""
    ours, leader = contenders[0], fastest_rival(contenders)
    row = Row(seconds=ours.seconds)
    times = {
        contender.label: f"{contender.label} {format_seconds(contender.seconds)}"
        for contender in sorted(contenders, key=lambda contender: contender.seconds)
    }
    row.contenders = "; ".join([*times.values(), *absences])
    row.note = "; ".join(text for label, text in times.items() if label.split()[0] == SHOWN_ONLY)
    if leader:
        row.peer, row.peer_seconds = leader.label, leader.seconds
    named = next((contender for contender in contenders if contender.label == against), None)
    if reach and named:
        ratio = named.seconds / ours.seconds
        row.judge(f"{reach:g}x {against} ({format_ratio(ratio)})", ratio >= reach)
    elif reach and row.ratio and not against:
        row.judge(f"{reach:g}x", row.ratio >= reach)
    return row


def absence(label: str, error: Exception) -> str:
    return f"{label} unable ({' '.join(str(error).split())[:60]})"


def enter_simtops(label: str, case: Case, problem: Problem, expected: Array) -> Contender:
    inputs: tuple[Any, ...] = problem.inputs
    if case.tensors:
        import torch

        inputs = tuple(torch.from_numpy(array) for array in inputs)
    contender = Contender(label, problem.bind(*inputs), rival=False, essential=True)
    check(contender.call(), expected, problem)
    return contender


def enter_peers(
    case: Case, problem: Problem, expected: Array, options: Options, absences: list[str]
) -> Iterator[Contender]:
    for library, peer in problem.peers.items():
        if library in options.without or not (case.libraries is None or library in case.libraries):
            continue
        try:
            forms = list(peer())
        except ModuleNotFoundError:
            continue
        except Exception as error:  # Most often a dtype or layout that the library lacks.
            absences.append(absence(library, error))
            continue
        for form in forms:
            try:
                yield enter_peer(library, form, case, problem, expected)
            except Exception as error:
                absences.append(absence(f"{library} {form.name}", error))


def enter_peer(
    library: str, form: Form, case: Case, problem: Problem, expected: Array
) -> Contender:
    label = f"{library} {form.name}"
    call = through_numpy(form.call, problem) if case.tensors and library != "torch" else form.call
    contender = Contender(label, call, library != SHOWN_ONLY, label == case.reach_against)
    problem.reset()
    seconds, result = time_once(form.call)
    if not peer_agrees(form.unpack(result), expected, problem):
        contender.label += " (inexact)"
    if seconds > LONG_CALL and library not in COMPILED_ON_FIRST_CALL:
        contender.record([seconds])  # For a slow peer, this is the only call it gets.
    return contender


def through_numpy(call: Call, problem: Problem) -> Call:
    """Adds what a NumPy-based library costs someone who holds tensors: a view in and one out."""
    import torch

    tensors = [torch.from_numpy(array) for array in problem.inputs]
    stand_in_result = problem.inputs[0]

    def converting_call() -> None:
        for tensor in tensors:
            tensor.numpy()
        call()
        torch.from_numpy(stand_in_result)

    return converting_call
