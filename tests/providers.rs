//! Tables from the program itself: DataFusion providers and record batches.

use std::sync::{Arc, Mutex};

use ashlar_cube::arrow::array::{
    ArrayRef, DictionaryArray, Float32Array, RecordBatch, TimestampSecondArray, UInt8Array,
};
use ashlar_cube::arrow::datatypes::Int8Type;
use ashlar_cube::datafusion::datasource::MemTable;
use ashlar_cube::datafusion::prelude::SessionContext;
use ashlar_cube::{Cube, Engine, EngineBuilder, Table};
use futures::executor::block_on;

use crate::check::{Fixture, assert_error, by, refusal, total};
use crate::probe::numbers;

/// A cube over a DataFusion view. Running one that groups spawns Tokio tasks.
pub fn view(sql: &str) -> EngineBuilder {
    let provider = block_on(SessionContext::new().sql(sql)).unwrap().into_view();
    cube_over(Table::from_provider("hives", provider))
}

fn cube_over(table: Table) -> EngineBuilder {
    Engine::builder().with_table(table).with_cube(Cube::builder("hives").build().unwrap())
}

/// Three hives, in Arrow types other than Ashlar's own.
fn hives() -> RecordBatch {
    let columns: [(_, ArrayRef); 4] = [
        ("site", Arc::new(DictionaryArray::<Int8Type>::from_iter([Some("moor"), None, Some("moor")]))),
        ("frames", Arc::new(UInt8Array::from(vec![200, 7, 100]))),
        ("kilos", Arc::new(Float32Array::from(vec![0.5, 2.0, 0.25]))),
        ("seen", Arc::new(TimestampSecondArray::from(vec![0, 60, 86_400]))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn batches_and_providers_of_any_arrow_types_give_the_same_cube() {
    let parts = || [hives().slice(0, 1), hives().slice(1, 0), hives().slice(1, 2)];
    let provider = Arc::new(MemTable::try_new(hives().schema(), parts().map(|part| vec![part]).into()).unwrap());
    let tables: [&dyn Fn() -> Table; 2] =
        [&|| Table::from_batches("hives", parts()), &|| Table::from_provider("hives", provider.clone())];
    for table in tables {
        Fixture::built(|| cube_over(table().with_column("cells", "frames * 1000"))).check(
            by(["site"]).measures(["sum(cells) as room", "sum(kilos) as honey", "max(seen) as latest"]),
            "site, room,   honey, latest
             moor, 300000, 0.75,  1970-01-02T00:00:00Z
             null, 7000,   2.0,   1970-01-01T00:01:00Z",
        );
    }
}

#[test]
fn a_provider_without_rows_still_has_its_columns() {
    let provider = Arc::new(MemTable::try_new(hives().schema(), vec![vec![]]).unwrap());
    Fixture::built(|| cube_over(Table::from_provider("hives", provider.clone())))
        .check(total(["count(*) as n", "sum(frames) as room"]), "n, room \n 0, null");
}

#[test]
fn a_view_is_run_to_its_end() {
    Fixture::built(|| view("select value % 3 as site, count(*) as bees from range(100) group by 1"))
        .check(by(["site"]).measures(["sum(bees) as swarm"]), "site, swarm \n 0, 34 \n 1, 33 \n 2, 33");
}

#[test]
fn a_provider_that_fails_names_its_table_and_the_cause() {
    let failing = view("select cast('wasp' || value as bigint) as bees from range(3)");
    assert_error(&refusal(failing), "data", &["hives", "wasp"]);
}

#[test]
fn batches_that_disagree_on_their_columns_are_refused() {
    let table = Table::from_batches("hives", [hives(), hives().project(&[0, 1]).unwrap()]);
    let error = refusal(cube_over(table));
    assert!(error.to_string().contains("hives"), "{error}");
}

#[test]
fn progress_names_the_table_and_reaches_its_row_count() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = reports.clone();
    numbers(3_000).with_progress(move |report| seen.lock().unwrap().push((report.table, report.rows))).open().unwrap();
    assert_eq!(reports.lock().unwrap().iter().max(), Some(&("numbers".into(), 3_000)));
}
