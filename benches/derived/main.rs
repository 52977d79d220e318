//! Measures refreshes and an analytic's runs on generated sensor readings, and sets each figure beside its target.
//!
//! A thousand sensors report in turn, a million readings a day. `peers/hourly.py` gives DuckDB the same rows.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use ashlar_cube::arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use ashlar_cube::{
    CalculatedTable, Change, ColumnType, Engine, Incremental, RecurringAnalytic, RunMode, RunRecord, Session, Table,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const SENSORS: i64 = 1_000;
const MICROS_APART: i64 = 86_400;
const CHANGED_ROWS: i64 = 100;
const REPEATS: usize = 5;
/// The aggregates of the two hourly tables.
const TABLES: [(&str, &str); 2] = [
    ("mean", "count(*) as n, avg(value) as mean, max(value) as peak"),
    ("median", "count(*) as n, median(value) as middle"),
];

fn main() -> Outcome {
    let rows: i64 = std::env::var("ASHLAR_FACTS").map_or(Ok(30_000_000), |text| text.parse())?;
    let appended = rows / 1_000;
    let (small, large) = (Times::of(rows / 10, appended)?, Times::of(rows, appended)?);
    let duckdb = duckdb_ms(rows).unwrap_or_else(|cause| {
        eprintln!("DuckDB is left out: {cause}. `benches/compare --help` installs it, or set ASHLAR_PYTHON.");
        vec![f64::NAN; TABLES.len()]
    });

    println!("| milliseconds | {} rows | {rows} rows | DuckDB |\n|---|---|---|---|", rows / 10);
    for (at, (name, _)) in TABLES.iter().enumerate() {
        println!("| {name}: full run | {:.1} | {:.1} | {:.1} |", small.full[at], large.full[at], duckdb[at]);
        println!("| {name}: {appended} rows appended | {:.2} | {:.2} | |", small.append[at], large.append[at]);
        println!(
            "| {name}: {CHANGED_ROWS} rows late or changed | {:.2} | {:.2} | |",
            small.repair[at], large.repair[at]
        );
    }
    println!("| analytic: a window of {appended} rows | {:.2} | {:.2} | |", small.window, large.window);

    println!("\n| ratio | measured | target |\n|---|---|---|");
    let ratios = [
        ("full run / refresh after an append", large.full[0] / large.append[0], "100 or more"),
        ("DuckDB / refresh after an append", duckdb[0] / large.append[0], "50 or more"),
        ("that refresh, with ten times the history", large.append[0] / small.append[0], "about 1"),
        ("full run / repair", large.full[0] / large.repair[0], "20 or more"),
        ("full run / repair, with a median", large.full[1] / large.repair[1], "20 or more"),
        ("full run / DuckDB", large.full[0] / duckdb[0], "1.5 or less"),
        ("full run / DuckDB, with a median", large.full[1] / duckdb[1], "1.5 or less"),
        ("an analytic's run, with ten times the history", large.window / small.window, "about 1"),
    ];
    ratios.iter().for_each(|(name, ratio, target)| println!("| {name} | {ratio:.2} | {target} |"));
    Ok(())
}

fn hourly(aggregates: &str) -> String {
    format!("select sensor, date_trunc('hour', taken) as hour, {aggregates} from readings group by 1, 2")
}

/// Median milliseconds. The lists have an entry for each of [`TABLES`].
struct Times {
    full: Vec<f64>,
    append: Vec<f64>,
    repair: Vec<f64>,
    window: f64,
}

impl Times {
    fn of(rows: i64, appended: i64) -> Outcome<Self> {
        let feed = Feed::new(rows)?;
        let each = |before: &dyn Fn() -> Outcome, suffix: &str, modes: [RunMode; 2]| -> Outcome<Vec<f64>> {
            let of_table = |((name, _), mode): (&(&str, &str), RunMode)| {
                let table = format!("{name}{suffix}");
                feed.session.refresh(&table)?;
                median_ms(before, || feed.session.refresh(&table), |run| run.mode == Some(mode))
            };
            TABLES.iter().zip(modes).map(of_table).collect()
        };
        let full = each(&|| Ok(()), "_rebuilt", [RunMode::Full; 2])?;
        let append = each(&|| feed.append(appended), "", [RunMode::Incremental, RunMode::Repair])?;
        let repair = each(&|| feed.disturb(), "", [RunMode::Repair; 2])?;
        feed.session.run_due()?;
        let window = median_ms(&|| feed.append(appended), || feed.session.run_due(), |run| run.rows_read > 0)?;
        Ok(Self { full, append, repair, window })
    }
}

/// Times `work`, each time after `before`, and checks that its run is the one that was meant.
fn median_ms(
    before: &dyn Fn() -> Outcome,
    work: impl Fn() -> ashlar_cube::Result<Vec<RunRecord>>,
    is_meant: impl Fn(&RunRecord) -> bool,
) -> Outcome<f64> {
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        before()?;
        let (start, runs) = (Instant::now(), work()?);
        times.push(start.elapsed().as_secs_f64() * 1e3);
        if !matches!(&runs[..], [run] if run.error.is_none() && is_meant(run)) {
            return Err(format!("that was not the run to measure: {runs:?}").into());
        }
    }
    times.sort_by(f64::total_cmp);
    Ok(times[REPEATS / 2])
}

/// An engine, whose clock shows the time of the next reading.
struct Feed {
    session: Session,
    next: Arc<AtomicI64>,
}

impl Feed {
    fn new(rows: i64) -> Outcome<Self> {
        let types = [
            ("id", ColumnType::Int),
            ("sensor", ColumnType::Text),
            ("taken", ColumnType::Timestamp),
            ("value", ColumnType::Float),
        ];
        let readings = types.into_iter().fold(Table::new("readings"), |table, (name, it)| table.with_type(name, it));
        let alerts =
            RecurringAnalytic::new("alerts", "readings", "select sensor, max(value) as peak from readings group by 1");
        let (next, tick) = (Arc::new(AtomicI64::new(0)), Duration::from_micros(MICROS_APART as u64));
        let clock = next.clone();
        let mut builder = Engine::builder()
            .with_table(readings.with_key(["id"]).with_time("taken"))
            .with_recurring(alerts.with_timestamp("taken").with_filter("value > 900").with_interval(tick))
            .with_clock(move || UNIX_EPOCH + tick * clock.load(Relaxed) as u32);
        for (name, aggregates) in TABLES {
            let rebuilt = CalculatedTable::new(format!("{name}_rebuilt"), hourly(aggregates));
            builder = builder.with_calculated(CalculatedTable::new(name, hourly(aggregates)));
            builder = builder.with_calculated(rebuilt.with_incremental(Incremental::Never));
        }
        let feed = Self { session: builder.open()?.session(), next };
        (0..30).try_for_each(|_| feed.add(rows / 30))?;
        feed.session.engine().compact()?;
        Ok(feed)
    }

    fn add(&self, count: i64) -> Outcome {
        let first = self.next.fetch_add(count, Relaxed);
        self.session.commit([Change::append("readings", batch((first..first + count).map(|n| (n, n)))?)])?;
        Ok(())
    }

    /// Adds rows, and lets merging finish, so that it takes no core from what is timed.
    fn append(&self, count: i64) -> Outcome {
        self.add(count)?;
        Ok(self.session.engine().compact()?)
    }

    /// Replaces some readings, and adds as many late ones, all over the history.
    fn disturb(&self) -> Outcome {
        let any = || fastrand::i64(0..self.next.load(Relaxed));
        let rows = (0..CHANGED_ROWS / 2).flat_map(|_| [any(), -1 - any()].map(|id| (id, id.abs())));
        self.session.commit([Change::upsert("readings", batch(rows.map(|(id, n)| (id, n + SENSORS * (id & 1))))?)])?;
        Ok(self.session.engine().compact()?)
    }
}

/// Rows, each given as its id and the number of the reading that it is.
fn batch(rows: impl Iterator<Item = (i64, i64)>) -> Outcome<RecordBatch> {
    let (ids, numbers): (Vec<_>, Vec<_>) = rows.unzip();
    let (each, names) = (|| numbers.iter(), (0..SENSORS).map(|n| format!("s{n}")).collect::<Vec<_>>());
    let times = TimestampMicrosecondArray::from_iter_values(each().map(|n| n * MICROS_APART)).with_timezone_utc();
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from(ids))),
        ("sensor", Arc::new(StringArray::from_iter_values(each().map(|n| &names[(n % SENSORS) as usize])))),
        ("taken", Arc::new(times)),
        ("value", Arc::new(Float64Array::from_iter_values(each().map(|n| (n * 7_919 % 10_007) as f64 / 10.0)))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// How long DuckDB takes to make each table anew.
fn duckdb_ms(rows: i64) -> Outcome<Vec<f64>> {
    let benches = env!("CARGO_MANIFEST_DIR");
    let mut python = Command::new(std::env::var("ASHLAR_PYTHON").unwrap_or(format!("{benches}/.venv/bin/python")));
    python.arg(format!("{benches}/peers/hourly.py")).args([rows, SENSORS, MICROS_APART].map(|it| it.to_string()));
    let output = python.args(TABLES.map(|(_, aggregates)| hourly(aggregates))).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<_, _>>()?)
}
