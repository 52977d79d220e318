//! The state folder: whatever happens between two openings, the second gives the rows of the first or a clear error.

mod damage;
mod models;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Change, Cube, Engine, EngineBuilder, Table};
use serde_json::{Value as Json, json};

use crate::check::{Folder, assert_error, refusal};

const MODEL: &str = r#"
tables.stock = { types = { id = "int", item = "text", qty = "int" }, key = ["id"] }
cubes.stock.single_level_dimensions = ["id"]
"#;

fn stored(folder: &Folder) -> EngineBuilder {
    folder.builder().with_state(folder.path("state")).with_threads(2)
}

fn with_model(folder: &Folder, model: &str) -> EngineBuilder {
    fs::write(folder.path("model.toml"), model).unwrap();
    stored(folder)
}

fn ask(engine: &Engine, request: &str) -> Json {
    let mut answer = Vec::new();
    engine.session().answer(request, &mut answer).unwrap();
    serde_json::from_slice(&answer).unwrap()
}

fn try_commit(engine: &Engine, changes: &Json) -> Result<(), Json> {
    ask(engine, &json!({"op": "commit", "changes": changes}).to_string()).get("error").cloned().map_or(Ok(()), Err)
}

#[track_caller]
fn commit(engine: &Engine, changes: Json) {
    try_commit(engine, &changes).unwrap();
}

/// The distinct rows of some columns, each with its count.
#[track_caller]
fn rows(engine: &Engine, cube: &str, columns: &str) -> Json {
    let by: Vec<_> = columns.split(' ').collect();
    let answer =
        ask(engine, &json!({"op": "query", "cube": cube, "by": by, "measures": ["count(*) as n"]}).to_string());
    answer.get("rows").unwrap_or_else(|| panic!("{answer}")).clone()
}

/// The version, and every row of `MODEL`.
fn contents(engine: &Engine) -> (u64, Json) {
    (engine.metrics().version, rows(engine, "stock", "id item qty"))
}

/// Every file of the state folder.
fn files(folder: &Folder) -> BTreeMap<String, Vec<u8>> {
    let paths = fs::read_dir(folder.path("state")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_name().unwrap().to_str().unwrap().into(), fs::read(path).unwrap())).collect()
}

fn segment_files(folder: &Folder) -> usize {
    files(folder).keys().filter(|name| name.ends_with(".segment")).count()
}

fn write_seal(folder: &Folder, fields: &[u8]) {
    let mut crc = flate2::Crc::new();
    crc.update(fields);
    fs::write(folder.path("state/seal"), [fields, &crc.sum().to_le_bytes()].concat()).unwrap();
}

/// Adds a row so long that its segment gets a file.
fn long_row(id: usize) -> Json {
    json!({"upsert": "stock", "rows": [{"id": id, "item": "x".repeat(70_000)}]})
}

#[test]
fn any_history_reopens_as_an_engine_that_never_closed() {
    let (folder, mut random) = (Folder::new(MODEL, &[]), fastrand::Rng::with_seed(3));
    let twin = folder.builder().open().unwrap();
    for _ in 0..12 {
        let engine = stored(&folder).open().unwrap();
        assert_eq!(contents(&engine), contents(&twin));
        for _ in 0..random.usize(..12) {
            let id = random.usize(..40);
            let row = |id| json!({"id": id, "item": (id % 5 > 0).then(|| format!("item {}", id % 7)), "qty": id * id});
            let change = match random.u8(..6) {
                0 => json!({"delete": "stock", "where": format!("id % 9 = {}", id % 9)}),
                1 => json!({"update": "stock", "set": {"qty": "qty + 1"}, "where": format!("id < {id}")}),
                2 => long_row(id),
                _ => json!({"upsert": "stock", "rows": (id..id + random.usize(1..9)).map(row).collect::<Json>()}),
            };
            [&engine, &twin].into_iter().for_each(|engine| commit(engine, json!([change])));
        }
        if random.bool() {
            engine.compact().unwrap();
        }
    }
}

#[test]
fn given_rows_load_once_and_their_removals_span_pages() {
    let folder = Folder::new("", &[]);
    let open = |ids: std::ops::Range<i64>| {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef)]);
        let (table, cube) = (Table::from_batches("t", [batch.unwrap()]), Cube::builder("t").build().unwrap());
        Engine::builder().with_table(table).with_cube(cube).with_state(folder.path("state")).open().unwrap()
    };
    let sum = |engine: &Engine| ask(engine, r#"{"op": "query", "measures": ["sum(id) as ids"]}"#)["rows"][0][0].clone();
    let mut expected = (0..140_000).sum::<i64>();
    assert_eq!(sum(&open(0..140_000)), expected);
    for id in [139_999, 7, 65_535, 65_536] {
        open(0..1).session().commit([Change::delete("t", format!("id = {id}").as_str())]).unwrap();
        expected -= id;
        assert_eq!(sum(&open(0..1)), expected);
    }
}

#[test]
fn what_changes_nothing_writes_nothing() {
    let folder = Folder::new(MODEL, &[]);
    commit(&stored(&folder).open().unwrap(), json!([long_row(1)]));
    let engine = stored(&folder).with_disk_faults(|| panic!("nothing should be written")).open().unwrap();
    assert_eq!(engine.session().sync().unwrap(), 2);
}

#[test]
fn dropped_segments_and_orphans_are_deleted() {
    let folder = Folder::new(MODEL, &[]);
    commit(&stored(&folder).open().unwrap(), json!([long_row(1)]));
    fs::write(folder.path("state/99.segment"), "half written").unwrap();
    let engine = stored(&folder).open().unwrap();
    assert_eq!(segment_files(&folder), 1);
    commit(&engine, json!([{"delete": "stock", "where": "id = 1"}]));
    assert_eq!(segment_files(&folder), 0);
}

#[test]
fn a_folder_in_use_or_of_other_files_is_refused() {
    let folder = Folder::new(MODEL, &[]);
    let _engine = stored(&folder).open().unwrap();
    assert_error(&refusal(stored(&folder)), "storage", &["in use"]);
    assert_error(&refusal(folder.builder().with_state(folder.path(""))), "storage", &["not Ashlar's"]);
    assert_error(&refusal(folder.builder().with_state(folder.path("model.toml"))), "storage", &["model.toml"]);
    assert!(!folder.path("seal").exists());
}

#[test]
fn a_newer_format_is_refused() {
    let folder = Folder::new(MODEL, &[]);
    drop(stored(&folder).open().unwrap());
    write_seal(&folder, b"ashlar\0\0\x02\0\0\0whatever comes next");
    assert_error(&refusal(stored(&folder)), "storage", &["newer format 2"]);
}

/// The fixture is what `ashlar batch model.toml --state state < commits.jsonl` left, gzipped. It must never be written
/// anew. Its source file has moved since, which counts as a rename, so the row that was deleted from it stays away.
#[test]
fn a_folder_of_format_1_opens() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1");
    let text = |name| fs::read_to_string(fixture.join(name)).unwrap();
    let folder = Folder::new(&text("model.toml"), &[("shelves.csv", &text("shelves.csv"))]);
    fs::create_dir(folder.path("state")).unwrap();
    for path in fs::read_dir(fixture.join("state")).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(fs::File::open(&path).unwrap()).read_to_end(&mut bytes).unwrap();
        fs::write(folder.path("state").join(path.file_stem().unwrap()), bytes).unwrap();
    }
    assert_eq!(segment_files(&folder), 1);
    let (engine, twin) = (stored(&folder).open().unwrap(), folder.builder().open().unwrap());
    text("commits.jsonl").lines().for_each(|line| assert_eq!(ask(&twin, line).get("error"), None));
    let columns = "id note price vast ratio sold due seen letters";
    assert_eq!(rows(&engine, "things", columns), rows(&twin, "things", columns));
    assert_eq!(rows(&engine, "shelves", "shelf width"), json!([["top", 80, 1]]));
    assert_eq!(engine.metrics().version, 2);
}
