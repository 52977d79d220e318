"""Checks and times Ashlar's SQL: TPC-H against DuckDB, and the star's workloads against the same as `query`."""

import argparse
import contextlib
import datetime
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import tpch
from compare import (
    CHECKED_ROWS,
    HERE,
    Ask,
    Query,
    batch,
    command_line,
    group_by,
    ordered,
    prepare,
    read_workload,
    request_of,
    same,
)
from datasets import connect

Rows = Sequence[Sequence[Any]]
WORKLOADS = ["tpch", "ssb", "pivot"]


def median_ms(ways: list[Callable[[], object]], repeats: int) -> list[float]:
    """The ways take turns, and turns at going first, so that the machine's drift falls on all alike."""
    samples: list[list[float]] = [[] for _ in ways]
    for turn in range(repeats):
        for run, times in list(zip(ways, samples, strict=True))[:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(times) for times in samples]


def equal(want: Any, got: Any) -> bool:
    """A decimal is exact in both engines, so it gets no tolerance."""
    return bool(float(want) == got) if isinstance(want, Decimal) else same(want, got)


def difference(want: Rows, got: Rows) -> str | None:
    """The first row that differs, if one does."""
    for ours, theirs in itertools.zip_longest(got, want, fillvalue=()):
        if len(ours) != len(theirs) or not all(map(equal, theirs, ours)):
            return f"wanted {theirs}, got {ours}"
    return None


def against_duckdb(options: argparse.Namespace) -> bool:
    folder = tpch.prepare(options.tpch_scale, options.cache)
    db = connect(threads=options.threads)
    for table in tpch.TABLES:
        db.read_parquet(str(folder / f"{table}.parquet")).create(table)

    def in_duckdb(text: str) -> object:
        return db.sql(text).to_arrow_table()

    print("\n## tpch\n\n| ms | rows | ashlar | duckdb | answer |\n|---|---|---|---|---|")
    agreed = 0
    with contextlib.chdir(folder), batch(options.ashlar, options.threads) as (ask, _):
        for number in tpch.ARGUMENTS:
            text = tpch.statement(folder, number)
            request = {"op": "sql", "text": text}
            rows = db.sql(text).fetchall()
            want = [[str(cell) if isinstance(cell, datetime.date) else cell for cell in row] for row in rows]
            fault = difference(want, ask(request, {})["rows"])
            agreed += not fault
            ours, theirs = median_ms([partial(ask, request, {"show": 0}), partial(in_duckdb, text)], options.repeats)
            print(f"| {number} | {len(want)} | {ours:.1f} | {theirs:.1f} | {fault or 'the same'} |", flush=True)
    print(f"\ntpch: {agreed} of {len(tpch.ARGUMENTS)} answers are DuckDB's (target: all)")
    return agreed == len(tpch.ARGUMENTS)


def in_sql(query: Query, ask: Ask) -> tuple[Query, str | None]:
    """The `sql` request that means the same as a workload's query, and how their rows differ if they do."""
    request = request_of(query)
    head = ask(request, {"show": 0})
    count, subtotals = head["row_count"], "paths" in query
    levels = head["columns"][: len(head["columns"]) - len(query["measures"]) - subtotals]
    text = group_by(query, levels, (f"grouping({', '.join(levels)})",) * subtotals, "cubes.lineorder")
    order = [f"{key} nulls last" for key in query.get("order_by", [])]
    timed = {"op": "sql", "text": ordered(text, order, query.get("top"))}
    if (found := ask(timed, {"show": 0})["row_count"]) != count:
        return timed, f"wanted {count} rows, got {found}"

    # The star has no null members, so a null is a total, and comes first.
    order += [f"{level} nulls first" for level in levels]
    for offset in [0, count // 2, count - CHECKED_ROWS] if count > CHECKED_ROWS else [0]:
        want = ask(request, {"offset": offset, "show": CHECKED_ROWS})["rows"]
        page = f"{ordered(text, order, len(want))} offset {offset}"
        if fault := difference(want, ask({"op": "sql", "text": page}, {})["rows"]):
            return timed, fault
    return timed, None


def against_query(workloads: list[str], options: argparse.Namespace) -> bool:
    """They are of one star, which is loaded once."""
    data, met = read_workload(workloads[0])[0], []
    folder = prepare(data["name"], data, options.scale, options.cache)
    with contextlib.chdir(folder), batch(options.ashlar, options.threads) as (ask, _):
        for workload in workloads:
            print(f"\n## {workload}\n\n| ms | query | sql | target | time | rows |\n|---|---|---|---|---|---|")
            for query in read_workload(workload)[1]:
                statement, fault = in_sql(query, ask)
                requests = [request_of(query), statement]
                direct, through_sql = median_ms([partial(ask, it, {"show": 0}) for it in requests], options.repeats)
                target = 1.1 * direct + 1
                met.append(through_sql <= target and not fault)
                times = (
                    f"{direct:.1f} | {through_sql:.1f} | {target:.1f} | {'met' if through_sql <= target else 'MISSED'}"
                )
                print(f"| {query['name']} | {times} | {fault or 'the same'} |", flush=True)
    print(f"\n{sum(met)} of {len(met)} have the same rows in SQL, at most 10% plus 1 ms later (target: all)")
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}; by default, all")
    add("--ashlar", type=command_line, default=[str(HERE.parents[1] / "target/release/ashlar")], help="its command")
    add("--scale", type=float, default=5, help="1 is 6 million facts in the star (default: 5)")
    add("--tpch-scale", type=float, default=0.1, help="(default: 0.1)")
    add("--threads", type=int, default=os.cpu_count())
    add("--repeats", type=int, default=11, help="timed runs after the checked ones (default: 11)")
    add("--cache", type=Path, default=Path(tempfile.gettempdir()) / "ashlar-bench", help="where the data is kept")
    options = parser.parse_args()
    chosen = options.workloads or WORKLOADS
    if unknown := [name for name in chosen if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; they are {', '.join(WORKLOADS)}")
    stars = [name for name in chosen if name != "tpch"]
    met = ["tpch" not in chosen or against_duckdb(options), not stars or against_query(stars, options)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
