"""Times GoRules ZEN and DuckDB on the decision tables that `cargo bench --bench rules -- FOLDER` leaves.

Each peer's answers must be Ashlar's. A peer gets as many of the rows as it decides in about a second.
"""

import argparse
import csv
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import zen

INPUTS = ["a", "b", "c"]
Rule = dict[str, str]
# Decides rows, and gives the seconds that it took and each row's band.
Peer = Callable[[pa.Table], tuple[float, list[str]]]


def graph(rules: list[Rule]) -> dict[str, Any]:
    """The rules as a ZEN decision graph."""

    def cell(text: str) -> str:
        return "" if text == "-" else text if text.startswith("[") else json.dumps(text)

    def column(name: str) -> dict[str, str]:
        return {"id": name, "name": name, "field": name}

    table = {
        "hitPolicy": "first",
        "inputs": [column(name) for name in INPUTS],
        "outputs": [column("band")],
        "rules": [{"_id": rule["band"]} | {name: cell(text) for name, text in rule.items()} for rule in rules],
    }
    return {
        "nodes": [
            {"id": "in", "name": "in", "type": "inputNode"},
            {"id": "table", "name": "table", "type": "decisionTableNode", "content": table},
            {"id": "out", "name": "out", "type": "outputNode"},
        ],
        "edges": [{"id": a + b, "sourceId": a, "targetId": b} for a, b in [("in", "table"), ("table", "out")]],
    }


def zen_batch(rules: list[Rule]) -> Peer:
    engine = zen.ZenEngine({"loader": {"type": "static", "content": {"rules": graph(rules)}}})

    def decide(rows: pa.Table) -> tuple[float, list[str]]:
        requests = [{"key": "rules", "context": row} for row in rows.to_pylist()]
        start = time.perf_counter()
        results = engine.evaluate_batch(requests)
        return time.perf_counter() - start, [result["data"]["result"]["band"] for result in results]

    return decide


def zen_crate(program: Path, rules: list[Rule], rows: pa.Table) -> tuple[float, list[str]]:
    lines = f"{json.dumps(graph(rules))}\n{json.dumps(rows.to_pylist())}\n"
    answer = json.loads(subprocess.run([program], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout)
    return answer["seconds"], [result["band"] for result in answer["results"]]


def duckdb_case(rules: list[Rule]) -> Peer:
    def test(name: str, cell: str) -> str:
        if not cell.startswith("["):
            return "true" if cell == "-" else f"{name} = '{cell}'"
        low, high = cell[1:-1].split("..")
        return f"{name} >= {low} and {name} < {high}"

    arms = (f"when {' and '.join(test(name, rule[name]) for name in INPUTS)} then '{rule['band']}'" for rule in rules)
    query = f"select case {' '.join(arms)} end as band from facts"
    connection = duckdb.connect()

    def timed(rows: pa.Table) -> tuple[float, list[str]]:
        connection.register("given", rows)
        connection.execute("create or replace table facts as from given")
        start = time.perf_counter()
        result: pa.Table = connection.sql(query).to_arrow_table()
        return time.perf_counter() - start, result["band"].to_pylist()

    def decide(rows: pa.Table) -> tuple[float, list[str]]:
        # Planning so long a CASE takes a while, and is no part of the rate.
        planning, (seconds, bands) = timed(rows.slice(0, 1))[0], timed(rows)
        return max(seconds - planning, 1e-6), bands

    return decide


def rate(name: str, peer: Peer, answered: pa.Table, count: int) -> float:
    """A peer's rows a second, on `count` rows, or more if those take under half a second."""
    while True:
        rows = answered.slice(0, count)
        seconds, bands = peer(rows.select(INPUTS))
        if bands != rows["band"].to_pylist():
            raise SystemExit(f"{name} and Ashlar disagree")
        if seconds > 0.5 or count >= len(answered):
            return len(rows) / seconds
        count *= 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--zen-crate", type=Path, help="the program that benches/peers/zen builds")
    arguments = parser.parse_args()

    print("Rates are rows a second. Targets: 100x ZEN and 10x DuckDB at 1,000 rules; single rows at 2x ZEN's best.\n")
    print("| table | Ashlar | ZEN batch | ratio | DuckDB | ratio | Ashlar, single | ZEN crate | ratio to ZEN's best |")
    print("|---" + "|--:" * 8 + "|")
    for file in sorted(arguments.folder.glob("*.csv"), key=lambda file: file.stem):
        rules = list(csv.DictReader(file.read_text().splitlines()))
        answered = pq.read_table(file.with_suffix(".parquet"))
        own = json.loads(file.with_suffix(".json").read_text())
        batch = rate("ZEN", zen_batch(rules), answered, 250)
        # Two of DuckDB's row groups, so that it uses two cores.
        case = rate("DuckDB", duckdb_case(rules), answered, 2 * 122_880)
        crate = arguments.zen_crate and rate(
            "ZEN's crate", partial(zen_crate, arguments.zen_crate, rules), answered, 250
        )
        cells = [file.stem, f"{own['batch']:,.0f}"]
        for other in (batch, case):
            cells += [f"{other:,.0f}", f"{own['batch'] / other:,.0f}x"]
        cells += [f"{own['single']:,.0f}", f"{crate:,.0f}" if crate else "not run"]
        print("|", " | ".join([*cells, f"{own['single'] / max(batch, crate or 0):,.1f}x"]), "|", flush=True)


if __name__ == "__main__":
    main()
