//! Small input that stands for something vast is refused before the memory is taken, and the engine goes on.

use ashlar_cube::{Engine, Result};

use crate::check::{assert_error, by, table, total};
use crate::probe::numbers;

/// 3,000 facts, and a pool of 32 MiB.
fn engine() -> Engine {
    numbers(3_000).with_threads(2).with_memory_pool(32 << 20).open().unwrap()
}

fn sql(engine: &Engine, statement: &str) -> Result<String> {
    engine.session().sql(statement).map(|cells| table(&cells))
}

#[test]
fn one_call_makes_no_more_than_the_pool_has_room_for() {
    let engine = engine();
    // Each gives 3 with `N` as 3, and far too much with a large one.
    for (call, large) in [
        ("length(repeat('x', N))", "2000000000"),
        ("length(lpad('x', N))", "2000000000"),
        ("length(rpad('x', N, 'é'))", "2000000000"),
        ("array_length(range(N))", "9000000000000"),
        ("array_length(generate_series(-1, -N, -1))", "9000000000"),
        ("array_length(range(date '2026-01-01', date '2026-01-01' + interval 'N day', interval '1 day'))", "9000000"),
        (
            "array_length(range(timestamp '2026-01-01', timestamp '2026-01-01' + interval 'N second', interval '1 second'))",
            "900000000",
        ),
        ("array_length(array_repeat('x', N))", "2000000000"),
        ("array_length(list_resize([1], N))", "2000000000"),
        ("length(replace(repeat('x', N), 'x', repeat('y', N))) / N", "40000"),
        ("length(regexp_replace(repeat('x', N), '.', repeat('y', N), 'g')) / N", "40000"),
        ("length(array_to_string(array_repeat('', N + 1), repeat('y', N))) / N", "40000"),
    ] {
        let call = |size| format!("cast({} as int) as n", call.replace('N', size));
        assert_eq!(sql(&engine, &format!("select {}", call("3"))).unwrap(), "n\n3\n", "{}", call("3"));
        assert_error(&sql(&engine, &format!("select {}", call(large))).unwrap_err(), "memory_limit", &["32 MiB"]);
        assert_error(&engine.session().execute(&total([&call(large)])).unwrap_err(), "memory_limit", &["32 MiB"]);
    }
}

#[test]
fn a_refusal_names_the_function() {
    let error = sql(&engine(), "select length(repeat('x', 5) || lpad('x', 2000000000))").unwrap_err();
    assert_error(&error, "memory_limit", &["`lpad`"]);
}

#[test]
fn a_few_replacements_in_long_texts_are_ordinary() {
    let engine = engine();
    for call in ["replace(TEXT, '&', repeat('y', 100))", "regexp_replace(TEXT, '&', repeat('y', 100))"] {
        let call = call.replace("TEXT", "repeat('x', 1000) || '&' || cast(digit as text)");
        assert_eq!(sql(&engine, &format!("select max(length({call})) as n from numbers")).unwrap(), "n\n1101\n");
    }
}

#[test]
fn many_rows_or_many_calls_add_up() {
    let engine = engine();
    let calls = |count| (0..count).map(|n| format!("repeat('{n}', 1000000)")).collect::<Vec<_>>().join(", ");
    for statement in [
        "select max(repeat('x', id * 1000)) from numbers".into(),
        "select id, unnest(range(8000)) from numbers".into(),
        format!("select '{}' from numbers", "x".repeat(900_000)),
        format!("select length(concat({}))", calls(100)),
        "with recursive r(s) as (select 'x' union all select s || s from r) select length(s) from r".into(),
    ] {
        assert_error(&sql(&engine, &statement).unwrap_err(), "memory_limit", &[]);
    }
    let long = format!("'{}' || count(*) as label", "x".repeat(900_000));
    assert_error(&engine.session().execute(&by(["id"]).measures([long])).unwrap_err(), "memory_limit", &[]);
    for _ in 0..5 {
        assert_eq!(sql(&engine, &format!("select length(concat({})) as n", calls(3))).unwrap(), "n\n3000000\n");
    }
}

#[test]
fn indexing_a_column_draws_on_the_pool() {
    let engine = numbers(100_000).with_memory_pool(2 << 20).open().unwrap();
    let query = by(["amount"]).filter("digit = 11");
    assert_error(&engine.session().execute(&query).unwrap_err(), "memory_limit", &["2 MiB"]);
    assert_eq!((engine.session().execute(&by(["digit"])).unwrap().row_count(), engine.metrics().query_bytes), (10, 0));
}

#[test]
fn a_statement_is_measured_before_it_is_planned() {
    let engine = engine();
    let nested = |depth| format!("{}select 1 as n{}", "select (".repeat(depth), ") as n".repeat(depth));
    let doubling = |steps: usize| {
        let ctes = (0..steps).map(|n| format!(", a{} as (select n from a{n} union all select n from a{n})", n + 1));
        format!("with a0 as (select 1 as n){} select max(n) as n from a{steps}", ctes.collect::<String>())
    };
    let cube = |keys| {
        let keys: Vec<_> = (0..keys).map(|n| format!("id + {n}")).collect();
        format!("select distinct 1 as n from numbers where id = 0 group by digit, cube({})", keys.join(", "))
    };
    for (allowed, refused, words) in
        [(nested(10), nested(11), "10 deep"), (doubling(4), doubling(60), "20,000"), (cube(2), cube(60), "4,096")]
    {
        assert_eq!(sql(&engine, &allowed).unwrap(), "n\n1\n");
        assert_error(&sql(&engine, &refused).unwrap_err(), "query", &[words]);
    }
}

#[test]
fn a_statement_has_the_limits_of_an_expression() {
    let engine = engine();
    let of_length = |bytes: usize| format!("select 1 as n{}--", " ".repeat(bytes - "select 1 as n--".len()));
    let nested = |depth| format!("select {}1{} as n", "(0 + ".repeat(depth), ")".repeat(depth));
    for (allowed, refused, words) in
        [(of_length(1 << 20), of_length((1 << 20) + 1), "1 MiB"), (nested(128), nested(129), "128 levels")]
    {
        assert_eq!(sql(&engine, &allowed).unwrap(), "n\n1\n");
        assert_error(&sql(&engine, &refused).unwrap_err(), "query", &[words]);
    }
}
