"""Times DuckDB making tables from the readings of `benches/derived`, which runs this. Prints milliseconds, one a line.

Usage: hourly.py ROWS SENSORS MICROS_APART STATEMENT...
"""

import statistics
import sys
import time

from datasets import connect

REPEATS = 5


def main() -> None:
    rows, sensors, micros_apart = map(int, sys.argv[1:4])
    db = connect()
    db.sql(f"create type sensor as enum (select 's' || n from range({sensors}) t(n))")
    db.sql(f"""create table readings as select n as id, ('s' || n % {sensors})::sensor as sensor,
        make_timestamp(n * {micros_apart}) as taken, n * 7919 % 10007 / 10 as value from range({rows}) t(n)""")

    def milliseconds(statement: str) -> float:
        start = time.perf_counter()
        db.sql(f"create or replace table hourly as {statement}")
        return (time.perf_counter() - start) * 1e3

    for statement in sys.argv[4:]:
        milliseconds(statement)
        print(statistics.median(milliseconds(statement) for _ in range(REPEATS)))


if __name__ == "__main__":
    main()
