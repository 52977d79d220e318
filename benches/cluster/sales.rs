//! Uniformly random sales, of which a node holds every second or third batch.

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Cube, Engine, Table};
use fastrand::Rng;

use crate::Outcome;

const BATCH_ROWS: usize = 10_000;
/// Each column, and how many values it takes.
const COLUMNS: [(&str, i64); 6] =
    [("month", 72), ("country", 25), ("channel", 4), ("customer", 1_000_000), ("quantity", 50), ("cents", 1_000_000)];

/// An engine of one thread, on that one of `shares` equal shares of the facts.
pub fn open(facts: usize, share: usize, shares: usize) -> Outcome<Engine> {
    let batch = |number: usize| {
        let mut rng = Rng::with_seed(number as u64);
        let mut draw =
            |end| Arc::new(Int64Array::from_iter_values((0..BATCH_ROWS).map(|_| rng.i64(0..end)))) as ArrayRef;
        RecordBatch::try_from_iter(COLUMNS.map(|(name, end)| (name, draw(end))))
    };
    let batches: Vec<_> = (share..facts / BATCH_ROWS).step_by(shares).map(batch).collect::<Result<_, _>>()?;
    let cube = Cube::builder("sales")
        .with_single_level_dimensions(["month", "country", "channel", "customer"])
        .with_measure("revenue", "sum(cents)");
    let builder = Engine::builder().with_table(Table::from_batches("sales", batches)).with_cube(cube.build()?);
    Ok(builder.with_threads(1).open()?)
}
