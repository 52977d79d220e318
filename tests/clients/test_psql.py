"""psql, with its backslash commands."""

import subprocess

import pytest
from psycopg.conninfo import make_conninfo


def psql(settings, *commands):
    """What it prints, a line a row with bars between the columns, and its errors."""
    flags = ["--no-psqlrc", "--no-password", "--no-align", "--tuples-only", "--set=VERBOSITY=sqlstate"]
    flags += [f"--command={command}" for command in commands]
    done = subprocess.run(["psql", *flags, make_conninfo(**settings)], capture_output=True, text=True, check=False)
    return done.stdout.splitlines(), done.stderr


def test_dt_lists_the_tables_and_the_cubes(login):
    tables = [f"public|{name}|table|ana" for name in ["kinds", "notes", "orders", "stores"]]
    assert psql(login(), r"\dt") == (tables, "")
    assert psql(login(), r"\d") == (tables, "")
    assert psql(login(), r"\dt cubes.*") == (["cubes|sales|table|ana", "cubes|stores|table|ana"], "")


@pytest.mark.parametrize("command", [r"\d kinds", r"\d+ kinds"])
def test_d_lists_the_columns(login, command):
    lines, errors = psql(login(), command)
    assert errors == ""
    assert [tuple(line.split("|")[:2]) for line in lines] == [
        ("id", "bigint"),
        ("weight", "double precision"),
        ("amount", "numeric(38,2)"),
        ("label", "text"),
        ("open", "boolean"),
        ("day", "date"),
        ("at", "timestamp with time zone"),
    ]


def test_d_tells_a_cube_from_the_table_of_its_name(login):
    assert "land|text|||" in psql(login(), r"\d cubes.stores")[0]
    assert "land|text|||" not in psql(login(), r"\d stores")[0]


@pytest.mark.parametrize("command", [r"\l", r"\dn", r"\dt+", r"\dv", r"\di", r"\du"])
def test_the_other_lists_work(login, command):
    assert "ERROR" not in psql(login(), command)[1]


def test_a_role_sees_only_its_cubes(login):
    assert psql(login("rui"), r"\dt *.*") == (["cubes|sales|table|rui"], "")


def test_a_limit_fails_one_statement(login):
    countries = "select distinct country from cubes.sales order by 1"
    lines, errors = psql(login(), "set intermediate_limit = 2", countries, "reset intermediate_limit", countries)
    assert (lines, errors) == (["SET", "RESET", "France", "Portugal", "Spain"], "ERROR:  54000\n")


def test_tls_is_required_and_bound_to_the_password(tls_login):
    assert psql(tls_login | {"channel_binding": "require"}, "select 1") == (["1"], "")
    assert psql(tls_login | {"channel_binding": "disable"}, "select 1") == (["1"], "")
    assert "needs TLS" in psql(tls_login | {"sslmode": "disable"}, "select 1")[1]
