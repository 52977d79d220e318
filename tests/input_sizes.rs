//! Input up to a size limit works, and input past it is an error that names the limit. Neither overflows a stack.
//!
//! These limits bite before any row is read, so one engine is enough for most.

use ashlar_cube::{Engine, Error, Filter, GetAggregatesQuery, Value, column};

use crate::check::{Fixture, Folder, assert_error, by, refusal, rows, total};
use crate::rides::{FILES, MODEL, RIDES};

/// The grand total's measure `it`.
fn answer(query: GetAggregatesQuery) -> Result<Value, Error> {
    Ok(RIDES.engine().session().execute(&query)?.get(&[], "it").unwrap())
}

fn measure(expression: &str) -> Result<Value, Error> {
    answer(total([&format!("{expression} as it")]))
}

fn minutes_where(filter: impl Into<Filter>) -> Result<Value, Error> {
    answer(total(["ridden as it"]).filter(filter))
}

pub fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.into(), close.repeat(depth)].concat()
}

pub fn chain(terms: usize, separator: &str, term: impl Fn(usize) -> String) -> String {
    (0..terms).map(term).collect::<Vec<_>>().join(separator)
}

#[test]
fn an_expression_may_be_a_mebibyte_long() {
    let of_length = |bytes: usize| format!("rider <> '{}'", "x".repeat(bytes - "rider <> ''".len()));
    assert_eq!(minutes_where(of_length(1 << 20)).unwrap(), Value::Int(63));
    let error = minutes_where(of_length((1 << 20) + 1)).unwrap_err();
    assert_error(&error, "query", &["1 MiB"]);
    assert!(error.to_string().len() < 1_000, "the message repeats the expression");
}

#[test]
fn an_expression_may_nest_128_levels() {
    assert_eq!(measure(&format!("sum({})", nested("abs(", "minutes", ")", 126))).unwrap(), Value::Int(63));
    assert_eq!(measure(&nested("(1 + ", "trips", ")", 60)).unwrap(), Value::Int(66));
    assert_eq!(measure(&chain(120, " + ", |_| "trips".into())).unwrap(), Value::Int(720));
    assert_error(&measure(&nested("abs(", "trips", ")", 129)).unwrap_err(), "query", &["128"]);
}

#[test]
fn nesting_of_any_kind_and_depth_is_refused() {
    let kinds = [("(", ")"), ("abs(", ")"), ("- ", ""), ("not ", ""), ("case when true then ", " end"), ("", "::int")];
    for (open, close) in kinds {
        assert_error(&minutes_where(nested(open, "minutes", close, 20_000)).unwrap_err(), "query", &["128"]);
    }
}

#[test]
fn a_chain_of_plus_is_as_deep_as_it_is_long() {
    assert_error(&measure(&chain(100_000, "+", |_| "1".into())).unwrap_err(), "query", &["128"]);

    let model = MODEL.replace("minutes * 60", &chain(100_000, "+", |_| "id".into()));
    assert_error(&refusal(Folder::new(&model, FILES).builder()), "model", &["128"]);
}

#[test]
fn a_chain_of_or_or_of_and_is_one_level() {
    assert_eq!(minutes_where(chain(20_000, " or ", |n| format!("minutes = {}", n + 5))).unwrap(), Value::Int(56));
    assert_eq!(minutes_where(chain(2_000, " and ", |n| format!("minutes <> {}", n + 5))).unwrap(), Value::Int(7));
    let helpers = (5..2_000).map(|n| column("minutes").eq(n)).reduce(|all, next| all.or(next)).unwrap();
    assert_eq!(minutes_where(helpers).unwrap(), Value::Int(56));
}

#[test]
fn a_list_is_one_level() {
    assert_eq!(minutes_where(column("minutes").is_in(5..20_000)).unwrap(), Value::Int(56));
}

#[test]
fn measures_that_each_use_the_last_twice_do_not_explode() {
    let doubling = chain(40, "\n", |n| format!("measures.m{} = 'm{n} + m{n}'", n + 1));
    let engine = Folder::new(&format!("{MODEL}measures.m0 = 'trips'\n{doubling}"), FILES).builder().open().unwrap();
    assert_eq!(engine.session().execute(&total(["m40"])).unwrap().get(&[], "m40"), Some(Value::Int(6 << 40)));
}

/// The columns `c0` to `c63`, and `rows` rows in which `cell` gives the value for a row and a column.
fn wide_table(rows: usize, cell: impl Fn(usize, usize) -> usize) -> String {
    let line = |row| chain(64, ",", |column| cell(row, column).to_string());
    chain(64, ",", |column| format!("c{column}")) + "\n" + &chain(rows, "\n", line)
}

fn first_columns(count: usize) -> GetAggregatesQuery {
    total(["count(*) as n"]).by((0..count).map(|column| format!("c{column}")))
}

/// One fact, in a cube whose one hierarchy has the first `levels` columns.
fn one_wide_fact(levels: usize) -> Engine {
    let levels = chain(levels, ", ", |column| format!("'c{column}'"));
    let model = format!("tables.t.source = 't.csv'\ncubes.t.dimensions.deep.deep.levels = [{levels}]");
    Folder::new(&model, &[("t.csv", &wide_table(1, |_, column| column))]).builder().open().unwrap()
}

#[test]
fn a_query_may_have_4096_groupings() {
    let session = one_wide_fact(1).session();
    assert_eq!(session.execute(&first_columns(12).with_subtotals()).unwrap().row_count(), 4_096);
    for columns in [13, 40] {
        assert_error(&session.execute(&first_columns(columns).with_subtotals()).unwrap_err(), "query", &["4,096"]);
    }
}

#[test]
fn subtotals_may_span_63_columns() {
    let session = one_wide_fact(64).session();
    let cells = session.execute(&by(["c62"]).with_subtotals()).unwrap();
    assert_eq!((cells.row_count(), rows(&cells)[0].last()), (64, Some(&Value::Int(i64::MAX))));
    assert_error(&session.execute(&by(["c63"]).with_subtotals()).unwrap_err(), "query", &["63"]);
}

#[test]
fn without_subtotals_a_key_may_be_of_any_width() {
    // 64 columns of 8 values need 192 bits. The last row repeats the first.
    let cell = |row, column| (row + column) % 8;
    let counted = |(line, text)| format!("{text},{}\n", ["n", "2"].get(line).unwrap_or(&"1"));
    let answer: String = wide_table(8, cell).lines().enumerate().map(counted).collect();
    Fixture::flat("", &wide_table(9, cell)).check(first_columns(64), &answer);
}
