//! Measures decision tables: loading, batches, single rows, and reclassifying stored facts.
//!
//! Given a folder, it also leaves there the rules, the rows with its answers, and its rates, for `peers/decisions.py`.

mod tables;

use std::fs::{self, File};
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ashlar_cube::arrow::array::RecordBatch;
use ashlar_cube::arrow::compute::concat_batches;
use ashlar_cube::{Change, Cube, Decided, Engine, GetAggregatesQuery, Level, Table};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use tables::{INPUTS, Rules, SHAPES, Shape, batch};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 1_000_000;

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let folder = std::env::args().skip(1).map(PathBuf::from).find(|argument| argument.is_dir());
    println!(
        "Targets: 20 M rows/s in batches at 1,000 rules; the same for the first rules as for the last; 10,000 rules loaded in 1,000 ms.\n"
    );
    println!("| table | rules | load, ms | batch, M rows/s | first 1% of rules | last 1% | single rows, M/s |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, shape) in SHAPES {
        [100, 1_000, 10_000].into_iter().try_for_each(|count| decide(name, shape, count, folder.as_deref()))?;
    }
    let facts = std::env::var("ASHLAR_FACTS").map_or(Ok(30 * ROWS), |facts| facts.parse())?;
    println!(
        "\nTarget: 30 million facts reclassified in 2 s. This is a commit of 1,000 rules over {facts}, and a query.\n"
    );
    println!("| table | as a level, s | as a stored column, s |\n|---|--:|--:|");
    for (name, shape) in SHAPES {
        println!("| {name} | {:.2} | {:.2} |", reclassify(shape, facts, false)?, reclassify(shape, facts, true)?);
    }
    Ok(())
}

fn decide(name: &str, shape: Shape, count: usize, folder: Option<&Path>) -> Outcome {
    let rng = &mut Rng::with_seed(1);
    let rules = Rules::new(shape, count, rng);
    let (session, csv) = (Engine::builder().with_decision(rules.definition()).open()?.session(), rules.csv("r"));
    let load = seconds(|| session.commit([Change::rules("rules", &csv)]))?;
    let decider = session.decider("rules")?;
    let rate = |rows: &RecordBatch| seconds(|| decider.decide(rows)).map(|time| ROWS as f64 / time);

    let [first, last] = [0..count / 100, count - count / 100..count].map(|it| rate(&batch(&rules.rows(ROWS, it, rng))));
    let rows = rules.rows(ROWS, 0..count, rng);
    let (whole, some) = (batch(&rows), &rows[..ROWS / 10]);
    let batched = rate(&whole)?;
    let single = some.len() as f64
        / seconds(|| some.iter().try_for_each(|row| decider.decide_row(row).map(|it| drop(black_box(it)))))?;
    let [batches, first, last, singles] = [batched, first?, last?, single].map(|rate| rate / 1e6);
    println!("| {name} | {count} | {:.1} | {batches:.1} | {first:.1} | {last:.1} | {singles:.2} |", load * 1e3);

    let Some(stem) = folder.map(|folder| folder.join(format!("{name}-{count}"))) else { return Ok(()) };
    fs::write(stem.with_extension("csv"), csv)?;
    fs::write(stem.with_extension("json"), format!(r#"{{"batch": {batched}, "single": {single}}}"#))?;
    write_answers(&stem.with_extension("parquet"), &whole, &decider.decide(&whole)?)
}

fn write_answers(file: &Path, rows: &RecordBatch, Decided { batches, .. }: &Decided) -> Outcome {
    let answers = concat_batches(batches[0].schema_ref(), batches)?.column(0).clone();
    let columns = INPUTS.into_iter().zip(rows.columns().iter().cloned()).chain([("band", answers)]);
    let table = RecordBatch::try_from_iter(columns)?;
    let mut writer = ArrowWriter::try_new(File::create(file)?, table.schema(), None)?;
    writer.write(&table)?;
    Ok(writer.close().map(drop)?)
}

fn reclassify(shape: Shape, facts: usize, is_stored: bool) -> Outcome<f64> {
    const CALL: &str = "rules(a, b, c)";
    let rng = &mut Rng::with_seed(1);
    let rules = Rules::new(shape, 1_000, rng);
    let rows = batch(&rules.rows(ROWS, 0..1_000, rng));
    let table =
        Table::from_batches("facts", (0..facts).step_by(ROWS).map(|done| rows.slice(0, ROWS.min(facts - done))));
    let (table, level) = if is_stored { (table.with_column("stored", CALL), "stored") } else { (table, CALL) };
    let cube = Cube::builder("facts").with_dimension("class").with_hierarchy("class");
    let cube = cube.with_level(Level::new("band").with_expression(level)).build()?;
    let session =
        Engine::builder().with_decision(rules.definition()).with_table(table).with_cube(cube).open()?.session();
    let (query, mut version) = (GetAggregatesQuery::default().by(["band"]).measures(["count(*) as n"]), 0);
    seconds(|| {
        version += 1;
        session.commit([Change::rules("rules", rules.csv(&format!("v{version}r")))])?;
        session.execute(&query)
    })
}

/// The median of five runs.
fn seconds<T>(mut run: impl FnMut() -> ashlar_cube::Result<T>) -> Outcome<f64> {
    let mut times = [0.0; 5];
    for time in &mut times {
        let start = Instant::now();
        black_box(run()?);
        *time = start.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}
