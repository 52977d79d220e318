//! Asks one question of engines that are tuned in different ways, and expects one answer from them all.
//!
//! Tables and answers are written as lines of comma-separated cells under a header, padded as the eye likes. In an
//! answer, a float has a point (`2.0`), a decimal has all of its places, and null is `null`.

use std::fs;
use std::path::PathBuf;

use ashlar_cube::arrow::array::{ArrayRef, AsArray};
use ashlar_cube::arrow::compute::cast;
use ashlar_cube::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use ashlar_cube::{Cells, Engine, EngineBuilder, Error, GetAggregatesQuery, Session, Strategy, Tuning, Value};
use jiff::Timestamp;
use jiff::tz::Offset;
use tempfile::TempDir;

/// Starts a query of the only cube, grouped by `levels`.
pub fn by<const N: usize>(levels: [&str; N]) -> GetAggregatesQuery {
    GetAggregatesQuery::default().by(levels)
}

/// Starts a query for the only cube's grand total.
pub fn total<const N: usize>(measures: [&str; N]) -> GetAggregatesQuery {
    GetAggregatesQuery::default().measures(measures)
}

/// The same model, open under every strategy with several thread counts and segment sizes.
pub struct Fixture {
    engines: Vec<(Setting, Engine)>,
}

impl Fixture {
    /// A model file, and the CSV files beside it.
    pub fn new(model: &str, files: &[(&str, &str)]) -> Self {
        let folder = Folder::new(model, files);
        Self::built(|| folder.builder())
    }

    /// A cube without levels over one table. `types` is the inside of that key's braces.
    pub fn flat(types: &str, rows: &str) -> Self {
        let model = format!("tables.facts = {{ source = 'facts.csv', types = {{ {types} }} }}\n[cubes.facts]");
        Self::new(&model, &[("facts.csv", rows)])
    }

    /// Whatever `builder` describes.
    pub fn built(builder: impl Fn() -> EngineBuilder) -> Self {
        let settings = [0, 1].into_iter().flat_map(|turn| Setting::each_strategy(turn, &[None, Some(2)]));
        Self { engines: settings.map(|setting| (setting, setting.open(builder()))).collect() }
    }

    /// Every engine gives exactly this table.
    #[track_caller]
    pub fn check(&self, query: GetAggregatesQuery, answer: &str) {
        for (setting, engine) in &self.engines {
            match engine.session().execute(&query) {
                Ok(cells) => {
                    let (got, wanted) = (table(&cells), unpadded(answer));
                    assert!(got == wanted, "under {setting:?}\nwanted:\n{wanted}got:\n{got}");
                }
                Err(error) => panic!("under {setting:?}: {error}"),
            }
        }
    }

    /// Every engine gives an error of this kind, whose message has all of `words`.
    #[track_caller]
    pub fn check_error(&self, query: GetAggregatesQuery, kind: &str, words: &[&str]) {
        for (setting, engine) in &self.engines {
            match engine.session().execute(&query) {
                Ok(cells) => panic!("under {setting:?}, wanted a `{kind}` error, got:\n{}", table(&cells)),
                Err(error) => assert_error(&error, kind, words),
            }
        }
    }

    /// A new session of each engine, for what a table can't say.
    pub fn sessions(&self) -> impl Iterator<Item = Session> {
        self.engines.iter().map(|(setting, engine)| {
            println!("under {setting:?}");
            engine.session()
        })
    }

    /// One of the engines, for what happens before a row is read.
    pub fn engine(&self) -> &Engine {
        &self.engines[0].1
    }
}

/// One way to tune an engine. None may change an answer or a verdict.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub threads: usize,
    strategy: Option<Strategy>,
    segment_rows: Option<usize>,
}

impl Setting {
    /// The planner's own choice and each forced strategy. `None` is the default segment size.
    ///
    /// Successive turns go through every combination with thread counts and segment sizes, provided that the number of
    /// sizes is no multiple of three.
    pub fn each_strategy(turn: usize, segment_rows: &[Option<usize>]) -> [Self; 4] {
        let strategies = [None, Some(Strategy::Array), Some(Strategy::Hash), Some(Strategy::Partitioned)];
        std::array::from_fn(|place| Self {
            threads: [1, 2, 4][(turn + place) % 3],
            strategy: strategies[place],
            segment_rows: segment_rows[turn % segment_rows.len()],
        })
    }

    pub fn open(self, builder: EngineBuilder) -> Engine {
        let segment_rows = self.segment_rows.unwrap_or(Tuning::default().segment_rows);
        let tuned = builder.with_threads(self.threads).with_tuning(Tuning { segment_rows, strategy: self.strategy });
        tuned.open().unwrap_or_else(|error| panic!("under {self:?}, the engine won't open: {error}"))
    }
}

/// A model file and its CSV files, on disk until dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(model: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("model.toml"), model).unwrap();
        for (name, rows) in files {
            fs::write(folder.path().join(name), unpadded(rows)).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn builder(&self) -> EngineBuilder {
        Engine::builder().with_file(self.path("model.toml"))
    }
}

/// Why an engine won't open.
#[track_caller]
pub fn refusal(builder: EngineBuilder) -> Error {
    builder.open().expect_err("the engine should not open")
}

/// The error is of this kind, and its message has all of `words`.
#[track_caller]
pub fn assert_error(error: &Error, kind: &str, words: &[&str]) {
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    for word in words {
        assert!(message.contains(word), "`{word}` is missing from: {message}");
    }
}

pub fn unpadded(table: &str) -> String {
    table.trim().lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>().join(",") + "\n").collect()
}

pub fn table(cells: &Cells) -> String {
    let lines = rows(cells).into_iter().map(|row| row.iter().map(text).collect());
    std::iter::once(header(cells)).chain(lines).map(|line: Vec<_>| line.join(",") + "\n").collect()
}

/// The names of a result's columns.
pub fn header(cells: &Cells) -> Vec<String> {
    cells.schema().fields().iter().map(|field| field.name().clone()).collect()
}

/// A result's rows, read from its Arrow batches.
pub fn rows(cells: &Cells) -> Vec<Vec<Value>> {
    let mut rows = Vec::new();
    for batch in cells.batches() {
        let mut columns: Vec<_> = batch.columns().iter().map(|column| values(column).into_iter()).collect();
        rows.extend((0..batch.num_rows()).map(|_| columns.iter_mut().flat_map(Iterator::next).collect()));
    }
    rows
}

pub fn values(column: &ArrayRef) -> Vec<Value> {
    fn all<T>(items: impl IntoIterator<Item = Option<T>>, value: impl Fn(T) -> Value) -> Vec<Value> {
        items.into_iter().map(|item| item.map_or(Value::Null, &value)).collect()
    }
    match *column.data_type() {
        DataType::Boolean => all(column.as_boolean(), Value::Bool),
        DataType::Int64 => all(column.as_primitive::<Int64Type>(), Value::Int),
        DataType::Float64 => all(column.as_primitive::<Float64Type>(), Value::Float),
        DataType::Decimal128(_, scale) => {
            all(column.as_primitive::<Decimal128Type>(), |digits| Value::Decimal { digits, scale })
        }
        DataType::Date32 => all(column.as_primitive::<Date32Type>(), Value::Date),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            all(column.as_primitive::<TimestampMicrosecondType>(), Value::Timestamp)
        }
        DataType::Utf8 => all(column.as_string::<i32>(), Value::from),
        DataType::Dictionary(..) => values(&cast(column, &DataType::Utf8).unwrap()),
        ref other => panic!("a result has a column of {other}, which is none of the seven types"),
    }
}

/// A value as an answer spells it. Floats keep 12 digits, since the order of a sum may move the last ones.
pub fn text(value: &Value) -> String {
    match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{:?}", format!("{number:.11e}").parse::<f64>().unwrap()),
        Value::Decimal { digits, scale: 0 } => digits.to_string(),
        Value::Decimal { digits, scale } => {
            let (sign, unit) = (if *digits < 0 { "-" } else { "" }, 10_i128.pow(*scale as u32));
            format!("{sign}{}.{:02$}", digits.abs() / unit, digits.abs() % unit, *scale as usize)
        }
        Value::Text(text) => text.clone(),
        Value::Date(days) => date(*days).to_string(),
        Value::Timestamp(micros) => Timestamp::from_microsecond(*micros).unwrap().to_string(),
        _ => "null".into(),
    }
}

/// The day that a [`Value::Date`] stands for.
pub fn date(days: i32) -> jiff::civil::Date {
    Offset::UTC.to_datetime(Timestamp::from_second(i64::from(days) * 86_400).unwrap()).date()
}
