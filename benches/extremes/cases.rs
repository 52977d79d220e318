//! The cases. Each prepares its input at a size, and returns the work that is timed, which checks its own answer.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use ashlar_cube::{Cube, CubeBuilder, Engine, EngineBuilder, Session, Table};
use serde_json::{Value as Json, json};

use crate::child::Outcome;

pub type Work = Box<dyn FnOnce() -> Outcome>;
/// It is given the size, and a folder for its files.
type Prepare = fn(usize, &Path) -> Outcome<Work>;

/// Each with its usual size.
pub const GROWTH: [(&str, usize, Prepare); 9] = [
    ("facts", 30_000_000, facts),
    ("members", 1_000_000, members),
    ("columns", 100, |size, folder| wide(size, folder, false)),
    ("levels", 100, |size, folder| wide(size, folder, true)),
    ("sql-columns", 100, sql_columns),
    ("files", 1_000, files),
    ("in-list", 10_000, |size, _| asking(numbers(1_000_000), count_where(&in_list(size)), size)),
    ("sql-in-list", 10_000, |size, _| {
        asking(numbers(1_000_000), sql(&format!("select count(*) from t where {}", in_list(size))), size)
    }),
    ("concurrent", 20, concurrent),
];

/// Each with the most that is allowed, and words of the refusal.
pub const LIMITS: [(&str, usize, &str, Prepare); 8] = [
    ("expression", 1 << 20, "1 MiB", |size, _| asking(numbers(10), count_where(&alternatives(size)), 10)),
    ("statement", 1 << 20, "1 MiB", |size, _| {
        let start = "select count(*) from t where ";
        asking(numbers(10), sql(&format!("{start}{}", alternatives(size - start.len()))), 10)
    }),
    ("nesting", 128, "128 levels", |size, _| {
        asking(numbers(10), count_where(&format!("{}id{} >= 0", "abs(".repeat(size - 1), ")".repeat(size - 1))), 10)
    }),
    ("groupings", 4_096, "4,096 groupings", groupings),
    ("retrievals", 10_000, "10,000 retrievals", |size, _| {
        // Each call is two retrievals, and the query has one of its own.
        let measures: Vec<_> = (0..(size - 1) / 2).map(|id| format!("at(count(*), id, {id}) as m{id}")).collect();
        asking(numbers(10_000), json!({"op": "query", "measures": measures}), 1)
    }),
    ("periods", 10_000_000, "10 million periods", periods),
    ("rules", 1_000_000, "1,000,000 rules", rules),
    ("request", 256 << 20, "256 MiB", request),
];

/// Requests whose results need many gigabytes.
pub const TOO_LARGE: [(&str, &str); 10] = [
    ("many-measures", r#"{"op": "query", "by": ["id"], "measures": ["MEASURES"]}"#),
    ("long-measure", r#"{"op": "query", "by": ["id"], "measures": ["repeat('x', 900) || count(*)"]}"#),
    ("long-states", r#"{"op": "query", "by": ["id"], "measures": ["array_agg(range(id % 1000))"]}"#),
    ("one-call", r#"{"op": "query", "measures": ["array_length(range(2000000000))"]}"#),
    ("cross-join", r#"{"op": "sql", "text": "select * from t a, t b"}"#),
    ("sort", r#"{"op": "sql", "text": "select a.id * b.id from t a, t b order by 1"}"#),
    ("distinct", r#"{"op": "sql", "text": "select distinct a.id, b.id from t a, t b"}"#),
    ("unnest", r#"{"op": "sql", "text": "select id, unnest(range(8000)) from t"}"#),
    ("padding", r#"{"op": "sql", "text": "select lpad('', 1000000 + id) from t"}"#),
    (
        "doubling",
        r#"{"op": "sql", "text": "with recursive r(s) as (select 'x' union all select s || s from r) select length(s) from r"}"#,
    ),
];

/// The pool is what the engine would choose in a cgroup of `cap_bytes`. The refusal stands if the next query works.
pub fn too_large(request: &str, cap_bytes: u64) -> Outcome<Work> {
    const ROWS: usize = 2_000_000;
    let mut session = numbers(ROWS)?.with_memory_pool(cap_bytes / 2).open()?.session();
    let request = request.replace("MEASURES", &joined(0..500, r#"", ""#, |n| format!("sum(id) * {n}")));
    Ok(Box::new(move || {
        let outcome = ask(&mut session, &request, 0);
        ask(&mut session, &count_where("id >= 0").to_string(), ROWS).map_err(|_| "the next query failed")?;
        outcome
    }))
}

/// Loads narrow facts, and groups them. The batches share their memory, so that the peak is the engine's.
fn facts(size: usize, _: &Path) -> Outcome<Work> {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut column = |end| ints(std::iter::repeat_with(|| random.usize(..end)).take(1_000_000));
    let batch = RecordBatch::try_from_iter([("store", column(100)), ("day", column(365)), ("units", column(50))])?;
    let builder =
        model(vec![batch; size / 1_000_000], Cube::builder("t").with_single_level_dimensions(["store", "day"]))?;
    let query =
        json!({"op": "query", "by": ["store"], "measures": ["sum(units)", "count(distinct day) as days"], "show": 1});
    Ok(opening(builder, query, 365))
}

/// Loads a level of text with a fact for each member, and groups by it.
fn members(size: usize, _: &Path) -> Outcome<Work> {
    let names = StringArray::from_iter_values((0..size).map(|row| format!("customer {}", row * 7919 % size)));
    let batch = RecordBatch::try_from_iter([("name", Arc::new(names) as ArrayRef)])?;
    let builder = model(vec![batch], Cube::builder("t").with_single_level_dimensions(["name"]))?;
    Ok(opening(builder, json!({"op": "query", "by": ["name"], "measures": ["count(*)"], "show": 1}), 1))
}

const WIDE_ROWS: usize = 10_000;

fn wide_file(columns: usize, folder: &Path) -> Outcome<Table> {
    let row = |row: usize| joined(0..columns, ",", |column| ((row + column) % 2 * 2).to_string());
    let header = joined(0..columns, ",", |column| format!("c{column}"));
    fs::write(folder.join("t.csv"), format!("{header}\n{}", joined(0..WIDE_ROWS, "\n", row)))?;
    Ok(Table::from_source("t", folder.join("t.csv")))
}

/// Loads a wide CSV file, and sums each column. With `as_levels`, each is a level too, and the query groups by all.
fn wide(size: usize, folder: &Path, as_levels: bool) -> Outcome<Work> {
    let levels: Vec<_> = (0..size).filter(|_| as_levels).map(|column| format!("c{column}")).collect();
    let cube = Cube::builder("t").with_single_level_dimensions(levels.clone());
    let cube = (0..size).fold(cube, |cube, column| cube.with_measure(format!("m{column}"), format!("sum(c{column})")));
    let measures: Vec<_> = (0..size).map(|column| format!("m{column}")).collect();
    let builder = Engine::builder().with_table(wide_file(size, folder)?).with_cube(cube.build()?);
    Ok(opening(builder, json!({"op": "query", "by": levels, "measures": measures}), WIDE_ROWS))
}

fn sql_columns(size: usize, folder: &Path) -> Outcome<Work> {
    let sums = joined(0..size, ", ", |column| format!("sum(c{column})"));
    asking(Ok(Engine::builder().with_table(wide_file(size, folder)?)), sql(&format!("select {sums} from t")), WIDE_ROWS)
}

/// Loads CSV files of 100 rows each.
fn files(size: usize, folder: &Path) -> Outcome<Work> {
    for file in 0..size {
        let rows = joined(0..100, "\n", |row| format!("{},item {row}", 100 * file + row));
        fs::write(folder.join(format!("{file}.csv")), format!("id,item\n{rows}"))?;
    }
    let builder = Engine::builder().with_table(Table::from_source("t", folder)).with_cube(Cube::builder("t").build()?);
    Ok(opening(builder, count_where("id >= 0"), 100 * size))
}

/// As many threads as the size each run ten queries, all at once.
fn concurrent(size: usize, _: &Path) -> Outcome<Work> {
    let engine = numbers(3_000_000)?.open()?;
    let query = json!({"op": "query", "by": ["class"], "measures": ["sum(id)", "count(*)"], "show": 1}).to_string();
    Ok(Box::new(move || {
        let start = std::sync::Barrier::new(size);
        let client = || {
            start.wait();
            (0..10).try_for_each(|_| ask(&mut engine.session(), &query, 3_000)).map_err(|error| error.to_string())
        };
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..size).map(|_| scope.spawn(client)).collect();
            clients.into_iter().try_for_each(|client| Ok(client.join().map_err(|_| "a client panicked")??))
        })
    }))
}

fn groupings(size: usize, folder: &Path) -> Outcome<Work> {
    let set =
        |bits: usize| joined((0..13).filter(|column| bits >> column & 1 == 1), ", ", |column| format!("c{column}"));
    let sets = joined(0..size, ", ", |bits| format!("({})", set(bits)));
    let statement = format!("select max(n) from (select count(*) as n from t group by grouping sets ({sets}))");
    asking(Ok(Engine::builder().with_table(wide_file(13, folder)?)), sql(&statement), WIDE_ROWS)
}

/// Steps from the last of so many hours to the first.
fn periods(size: usize, folder: &Path) -> Outcome<Work> {
    let model = r#"tables.t = { source = "t.csv", columns.at = "to_timestamp_seconds(3600 * hours)" }
                   cubes.t.dimensions.time.clock = { date = "at", levels = ["year", "month", "day", "hour"] }"#;
    fs::write(folder.join("t.csv"), format!("hours\n0\n{}", size - 1))?;
    fs::write(folder.join("model.toml"), model)?;
    let query = json!({"op": "query", "by": ["hour"], "measures": [format!("shift(count(*), hour, {})", size - 1)]});
    asking(Ok(Engine::builder().with_file(folder.join("model.toml"))), query, 1)
}

/// Loads so many rules, and finds the last.
fn rules(size: usize, folder: &Path) -> Outcome<Work> {
    let rules = joined(0..size, "\n", |rule| format!("{},[{rule}..{}),{rule}", rule % 1000, rule + 1));
    fs::write(folder.join("rules.csv"), format!("a,b,c\n{rules}"))?;
    let model = r#"decisions.d = { source = "rules.csv", inputs = { a = "int", b = "int" }, outputs.c = "int" }"#;
    fs::write(folder.join("model.toml"), model)?;
    let last = size - 1;
    Ok(opening(
        Engine::builder().with_file(folder.join("model.toml")),
        sql(&format!("select d({}, {last})", last % 1000)),
        last,
    ))
}

/// Commits a request of so many bytes, nearly all of them rows.
fn request(size: usize, _: &Path) -> Outcome<Work> {
    const ROW: &str = r#"{"id": 1234567, "class": 123}, "#;
    let (mut session, rows) = (numbers(1)?.open()?.session(), (size - 100) / ROW.len());
    let mut request =
        format!(r#"{{"op": "commit", "changes": [{{"append": "t", "rows": [{}{{}}]}}]}}"#, ROW.repeat(rows));
    request += &" ".repeat(size - request.len());
    Ok(Box::new(move || {
        answer(&mut session, &request)?;
        ask(&mut session, &count_where("id = 1234567").to_string(), rows)
    }))
}

/// Facts whose level `id` counts from 0, in 1,000 classes.
fn numbers(rows: usize) -> Outcome<EngineBuilder> {
    let batch = RecordBatch::try_from_iter([("id", ints(0..rows)), ("class", ints((0..rows).map(|id| id % 1000)))])?;
    model(vec![batch], Cube::builder("t").with_single_level_dimensions(["class", "id"]))
}

fn model(batches: Vec<RecordBatch>, cube: CubeBuilder) -> Outcome<EngineBuilder> {
    Ok(Engine::builder().with_table(Table::from_batches("t", batches)).with_cube(cube.build()?))
}

fn ints(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn joined(items: impl Iterator<Item = usize>, separator: &str, item: impl Fn(usize) -> String) -> String {
    items.map(item).collect::<Vec<_>>().join(separator)
}

fn in_list(values: usize) -> String {
    format!("id in ({})", joined(0..values, ",", |value| (7 * value).to_string()))
}

/// A chain of `OR` of just so many bytes.
fn alternatives(bytes: usize) -> String {
    let chain = joined(0..bytes / 16, " or ", |id| format!("id = {id:07}"));
    format!("{chain}{}", " ".repeat(bytes - chain.len()))
}

fn count_where(condition: &str) -> Json {
    json!({"op": "query", "measures": ["count(*)"], "where": condition})
}

fn sql(text: &str) -> Json {
    json!({"op": "sql", "text": text})
}

/// Work that opens an engine and asks it.
fn opening(builder: EngineBuilder, request: Json, expected: usize) -> Work {
    Box::new(move || ask(&mut builder.open()?.session(), &request.to_string(), expected))
}

/// Work that asks an engine which is open already.
fn asking(builder: Outcome<EngineBuilder>, request: Json, expected: usize) -> Outcome<Work> {
    let (mut session, request) = (builder?.open()?.session(), request.to_string());
    Ok(Box::new(move || ask(&mut session, &request, expected)))
}

/// Fails unless the first row of the answer ends with `expected`.
fn ask(session: &mut Session, request: &str, expected: usize) -> Outcome {
    match answer(session, request)?["rows"][0].as_array().and_then(|row| row.last()) {
        Some(last) if *last == json!(expected) => Ok(()),
        other => Err(format!("the answer is {other:?}, not {expected}").into()),
    }
}

fn answer(session: &mut Session, request: &str) -> Outcome<Json> {
    let mut line = Vec::new();
    session.answer(request, &mut line)?;
    let answer: Json = serde_json::from_slice(&line)?;
    if answer["error"].is_null() { Ok(answer) } else { Err(answer["error"].to_string().into()) }
}
