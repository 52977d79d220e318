//! `cumulative` and `moving` over one long series, and over one ten times as long.
//!
//! The time for each location should be about the same at both lengths, however wide the window is.

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Cube, Engine, GetAggregatesQuery, Session, Table};
use criterion::Criterion;
use fastrand::Rng;

use crate::queries::time;

pub fn bench(criterion: &mut Criterion) {
    for ticks in [20_000, 200_000] {
        let mut measures = Vec::new();
        for fold in ["sum", "max", "median"] {
            measures.push((format!("cumulative {fold}"), format!("cumulative({fold}(level), tick)")));
            measures.push((format!("narrow {fold}"), format!("moving({fold}(level), tick, 7)")));
            // It grows with the series, so that folding each window afresh would show as a square.
            measures.push((format!("wide {fold}"), format!("moving({fold}(level), tick, {})", ticks / 4)));
        }
        let query = |measure| GetAggregatesQuery::default().by(["tick"]).measures([measure]);
        let queries: Vec<_> = measures.iter().map(|(name, measure)| (name.as_str(), query(measure))).collect();
        time(criterion, &format!("windows of {ticks}"), &series(ticks), &queries);
    }
}

/// One random reading at each tick.
fn series(ticks: i64) -> Session {
    let mut rng = Rng::with_seed(1);
    let tick: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ticks));
    let reading: ArrayRef = Arc::new(Int64Array::from_iter_values((0..ticks).map(|_| rng.i64(0..1_000_000))));
    let rows =
        RecordBatch::try_from_iter([("tick", tick), ("reading", reading)]).expect("the columns are of one length");
    let cube = Cube::builder("series").with_single_level_dimensions(["tick"]).with_measure("level", "sum(reading)");
    let builder = Engine::builder().with_table(Table::from_batches("series", [rows]));
    builder.with_cube(cube.build().expect("the cube is sound")).open().expect("the series loads").session()
}
