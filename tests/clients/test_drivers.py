"""psycopg, and SQLAlchemy on top of it."""

from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest
import sqlalchemy as sa

KINDS = [
    (
        1,
        0.1,
        Decimal("123456789012345678901234567890123456.78"),
        "<script>alert(1)</script>",
        True,
        date(2026, 2, 28),
        datetime(2026, 2, 28, 9, 30, 0, 250_000, UTC),
    ),
    (2, -2.5, Decimal("-0.05"), "=1+1", False, date(1999, 12, 31), datetime(1969, 12, 31, 23, 59, 59, 0, UTC)),
    (3, None, None, None, None, None, None),
]
NAMES = ["id", "weight", "amount", "label", "open", "day", "at"]


@pytest.fixture
def connection(login):
    with psycopg.connect(**login()) as connection:
        yield connection


@pytest.fixture
def engine(login):
    engine = sa.create_engine("postgresql+psycopg://", connect_args=login())
    yield engine
    engine.dispose()


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_comes_back(connection, binary):
    assert connection.execute("select * from kinds order by id", binary=binary).fetchall() == KINDS
    odd = "select null, cast('-inf' as float), make_array(1, 2), make_array('a b', null)"
    assert connection.execute(odd, binary=binary).fetchall() == [(None, float("-inf"), [1, 2], ["a b", None])]


@pytest.mark.parametrize("placeholder", ["%s", "%t", "%b"])
def test_every_type_goes_in(connection, placeholder):
    for row in KINDS[:2]:
        for name, value in zip(NAMES, row, strict=True):
            found = connection.execute(f'select id from kinds where "{name}" = {placeholder}', [value]).fetchall()
            assert found == [row[:1]], name


@pytest.mark.parametrize("binary", [False, True])
def test_an_array_keeps_every_digit(connection, binary):
    found = connection.execute("select make_array(amount, null) from kinds order by id", binary=binary).fetchall()
    assert found == [([row[2], None],) for row in KINDS]


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_a_decimal_with_an_exponent_stays_exact(connection, placeholder):
    for number in [Decimal("1E-7"), Decimal("-1.5E-9"), Decimal("1E+2"), Decimal("0E-10")]:
        (found,) = connection.execute(f"select {placeholder}", [number]).fetchone()
        assert (type(found), found) == (Decimal, number)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("value", ["arrow_cast(9000000000000000000, 'Duration(Second)')", "[arrow_cast(1, 'Int8')]"])
def test_a_type_without_a_counterpart_goes_as_text(connection, binary, value):
    assert isinstance(connection.execute(f"select {value}", binary=binary).fetchone()[0], str)


def test_text_stays_a_value(connection):
    text = "x' or '1' = '1"
    assert connection.execute("select %s, count(*) from kinds where label = %s", [text, text]).fetchall() == [(text, 0)]
    assert connection.execute("select relname from pg_class where relname = %s", [text]).fetchall() == []


def test_a_statement_is_prepared_once_and_outlives_errors(connection):
    for number in [1, 2, 3] * 3:
        assert connection.execute("select id from kinds where id = %s", [number], prepare=True).fetchone() == (number,)
        with pytest.raises(psycopg.errors.ProgramLimitExceeded), connection.transaction():
            connection.execute("set local intermediate_limit = 1; select distinct id from kinds")
        connection.rollback()
    assert len(connection.execute("select distinct id from kinds").fetchall()) == 3


def test_a_pipeline_stops_at_its_first_error(connection):
    with pytest.raises(psycopg.ProgrammingError, match="nothing"), connection.pipeline():
        connection.execute("select nothing from kinds")
        connection.execute("set intermediate_limit = 7")
    assert connection.execute("show intermediate_limit").fetchone() == ("unset",)


def test_an_option_may_hold_a_space(login):
    with psycopg.connect(**login(), options=r"-c application_name=my\ app  -c datestyle=ISO,\ MDY") as connection:
        assert connection.execute("show application_name").fetchone() == ("my app",)


def test_sqlalchemy_lists_schemas_and_tables(engine):
    inspector = sa.inspect(engine)
    assert inspector.get_schema_names() == ["cubes", "information_schema", "public"]
    assert sorted(inspector.get_table_names()) == ["kinds", "notes", "orders", "stores"]
    assert sorted(inspector.get_table_names("cubes")) == ["sales", "stores"]
    assert inspector.has_table("orders")
    assert not inspector.has_table("sales")
    assert [inspector.get_view_names(), inspector.get_domains(), inspector.get_enums()] == [[], [], []]


def test_sqlalchemy_reflects_tables_and_queries_them(engine):
    metadata = sa.MetaData()
    metadata.reflect(engine)
    metadata.reflect(engine, schema="cubes")
    kinds, sales = metadata.tables["kinds"], metadata.tables["cubes.sales"]
    types = ["BIGINT", "DOUBLE PRECISION", "NUMERIC(38, 2)", "TEXT", "BOOLEAN", "DATE", "TIMESTAMP"]
    assert [(column.name, str(column.type)) for column in kinds.columns] == list(zip(NAMES, types, strict=True))
    assert "land" in metadata.tables["cubes.stores"].columns
    assert "land" not in metadata.tables["stores"].columns

    revenue = sa.select(sales.c.city, sa.func.measure(sa.column("revenue"))).where(sales.c.country == "Portugal")
    with engine.connect() as connection:
        assert connection.execute(sa.select(kinds).order_by(kinds.c.id).limit(2)).all() == KINDS[:2]
        cities = connection.execute(revenue.group_by(sales.c.city).order_by(sales.c.city)).all()
    assert cities == [("Lisbon", Decimal("14628.62")), ("Porto", Decimal("7351.29"))]
