"""TPC-H's tables and queries, which the `tpchgen` crate supplies. These are not official TPC-H results."""

import re
import subprocess
from pathlib import Path

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]

# The values for each template's `:1`, `:2` and so on.
ARGUMENTS = {
    1: "90",
    2: "15, BRASS, EUROPE",
    3: "BUILDING, 1995-03-15",
    4: "1993-07-01",
    5: "ASIA, 1994-01-01",
    6: "1994-01-01, 0.06, 24",
    7: "FRANCE, GERMANY",
    8: "BRAZIL, AMERICA, ECONOMY ANODIZED STEEL",
    9: "green",
    10: "1993-10-01",
    11: "GERMANY, 0.0001",
    12: "MAIL, SHIP, 1994-01-01",
    13: "special, requests",
    14: "1995-09-01",
    15: "1996-01-01",
    16: "Brand#45, MEDIUM POLISHED, 49, 14, 23, 45, 19, 3, 36, 9",
    17: "Brand#23, MED BOX",
    18: "300",
    19: "Brand#12, Brand#23, Brand#34, 1, 10, 20",
    20: "forest, 1994-01-01, CANADA",
    21: "SAUDI ARABIA",
    22: "13, 31, 23, 29, 30, 18, 17",
}

REWRITES = [
    # Neither engine takes a precision after an interval's unit.
    (r"day \(3\)", "day"),
    # A statement can't create a view, so it becomes a CTE.
    (r"(?s)create view (.*?) as(.*?);(.*?);.*", r"with \1 as (\2) \3"),
    (r"revenue:s", "revenue0"),
]


def prepare(scale: float, cache: Path) -> Path:
    """Gives the folder with the tables, their model and the templates, generating them once."""
    folder = cache.absolute() / f"tpch-{scale:g}"
    if not (folder / f"{max(ARGUMENTS)}.sql").exists():
        command = ["cargo", "bench", "--bench", "tpch", "--", str(folder), str(scale)]
        subprocess.run(command, cwd=Path(__file__).absolute().parents[2], check=True)
    (folder / "model.toml").write_text("".join(f'tables.{table}.source = "{table}.parquet"\n' for table in TABLES))
    return folder


def statement(folder: Path, number: int) -> str:
    """One text that both engines run."""
    arguments = ARGUMENTS[number].split(", ")
    text = re.sub(r":(\d+)", lambda place: arguments[int(place[1]) - 1], (folder / f"{number}.sql").read_text())
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    return text
