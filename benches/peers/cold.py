"""Times whole commands, from start to answer: Ashlar's and DuckDB's on a file of 100 MB, and the README's example."""

import argparse
import csv
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from compare import HERE, command_line, prepare, read_workload, same
from datasets import connect
from sql import median_ms

# The program itself, without the Python script that its package wraps it in.
DUCKDB = Path(sysconfig.get_path("purelib")) / "duckdb_cli" / "duckdb"
# So many facts of the `mixed` workload make about 100 MB.
FILES = {"orders.csv": 1_050_000, "orders.parquet": 2_900_000}
QUESTIONS = {
    "a sum by text": "select country, sum(amount) from {} group by 1 order by 1 nulls last",
    "a filter and three measures": """select yr, count(*), avg(price), max(quantity) from {}
        where channel = 'web' group by 1 order by 1""",
    "the top 10 of many": "select product, sum(quantity) as n from {} group by 1 order by n desc, product limit 10",
}
EXAMPLE = "query docs/examples/shop/model.toml --by city --pivot year -m revenue --subtotals"


def run(command: list[str]) -> str:
    return subprocess.run(command, cwd=HERE.parents[1], check=True, capture_output=True, text=True).stdout


def cells(table: str) -> list[float | str]:
    """The values under the header of some CSV."""
    rows = list(csv.reader(table.splitlines()))[1:]
    return [float(cell) if cell[:1].isdigit() else cell for row in rows for cell in row]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--ashlar", type=command_line, default=[str(HERE.parents[1] / "target/release/ashlar")], help="its command")
    add("--repeats", type=int, default=11, help="timed runs after the checked one (default: 11)")
    add("--cache", type=Path, default=Path(tempfile.gettempdir()) / "ashlar-bench", help="where the data is kept")
    options = parser.parse_args()
    data, _ = read_workload("mixed")
    folder = prepare(data["name"], data, 5, options.cache)

    print("| File | Question | Ashlar, ms | DuckDB, ms |\n|---|---|--:|--:|")
    for name, rows in FILES.items():
        if not (file := folder / name).exists():
            connect().sql(f"copy (from '{folder}/facts.parquet' limit {rows}) to '{file}'")
        for question, text in QUESTIONS.items():
            ours = partial(run, [*options.ashlar, "sql", str(file), text.format("orders"), "--format", "csv"])
            theirs = partial(run, [str(DUCKDB), "-csv", "-nullvalue", "", "-c", text.format(f"'{file}'")])
            if not all(same(*pair) for pair in zip(cells(theirs()), cells(ours()), strict=True)):
                sys.exit(f"{name}, {question}: the answers differ")
            times = " | ".join(f"{ms:.0f}" for ms in median_ms([ours, theirs], options.repeats))
            print(f"| {file.suffix[1:]}, {file.stat().st_size / 1e6:.0f} MB | {question} | {times} |", flush=True)
    [example] = median_ms([partial(run, [*options.ashlar, *EXAMPLE.split()])], options.repeats)
    print(f"\nThe README's example takes {example:.0f} ms.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
