"""Turns saved runs into Markdown tables and a chart: `python -m benchmarks.report --help`."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from .results import Row, format_ratio, format_seconds, format_share, grouped, read_csv, summary

COLUMNS: dict[str, Callable[[Row], str]] = {
    "Case": lambda row: f"`{row.case}`",
    "simtops": lambda row: format_seconds(row.seconds),
    "Fastest peer": lambda row: row.peer and f"{row.peer}, {format_seconds(row.peer_seconds)}",
    "Ratio": lambda row: format_ratio(row.ratio),
    "Bandwidth": lambda row: format_share(row.bandwidth_share),
    "Target": lambda row: row.target and f"{row.target}: {row.verdict.lower()}",
    "Note": lambda row: row.error or row.note,
}


def table(rows: list[Row]) -> Iterator[str]:
    columns = {title: cell for title, cell in COLUMNS.items() if any(map(cell, rows))}
    if columns:
        yield f"| {' | '.join(columns)} |"
        yield "|---" * len(columns) + "|"
    for row in rows:
        yield f"| {' | '.join(cell(row) for cell in columns.values())} |"


def markdown(rows: list[Row], setting: dict[str, str], below: float | None) -> Iterator[str]:
    yield f"`{setting['command']}` on {setting['hardware']}. {setting['versions']}.\n"
    for suite, members in grouped(rows, lambda row: row.suite).items():
        yield f"### {suite}\n\n{summary(members)}.\n"
        if below is not None:
            members = [row for row in members if row.error or (row.ratio and row.ratio < below)]
            members.sort(key=lambda row: row.ratio or 0)
        yield from table(members)
        yield ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report")
    add = parser.add_argument
    add("csv", nargs="+", type=Path, help="files written by python -m benchmarks --csv")
    add("--markdown", action="store_true", help="print tables (the default without --chart)")
    add("--below", type=float, metavar="RATIO", help="tabulate only the cases under this ratio")
    add("--chart", type=Path, metavar="FILE.png", help="draw the ratios, grouped by operation")
    arguments = parser.parse_args()
    try:
        runs = [read_csv(path) for path in arguments.csv]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if arguments.markdown or not arguments.chart:
        for rows, setting in runs:
            print(*markdown(rows, setting, arguments.below), sep="\n")
    if arguments.chart:
        from .chart import draw_ratios

        rated = [row for rows, _ in runs for row in rows if row.ratio]
        if not rated:
            parser.error("no case in these files has a peer, so there is no ratio to draw")
        machines = {setting["hardware"].partition(", read")[0] for _, setting in runs}
        draw_ratios(rated, " and ".join(sorted(machines)), arguments.chart)


if __name__ == "__main__":
    main()
