//! Source files are the truth about their own rows, and about no others.

use std::fs;

use serde_json::json;

use crate::check::by;
use crate::live::Live;

/// The rows 1 and 2 in `a.csv`, and 3 and 4 in `b.csv`. A commit has deleted 1, so it comes back only if it is read again.
fn two_files() -> Live {
    let files = [("a.csv", "id,units\n1,10\n2,20"), ("b.csv", "id,units\n3,30\n4,40")];
    let live = Live::new("tables.t = { source = '*.csv', key = ['id'] }\n[cubes.t]", &files);
    live.commit(json!([{"delete": "t", "where": "id = 1"}]));
    live
}

/// `rows` is each row's `id,units`, with spaces between rows.
#[track_caller]
fn assert_rows(live: &Live, rows: &str) {
    live.check_across_merge(by(["id", "units"]), &format!("id,units {rows}").replace(' ', "\n"));
}

fn rename(live: &Live, from: &str, to: &str) {
    fs::rename(live.folder.path(from), live.folder.path(to)).unwrap();
}

#[test]
fn a_file_written_again_with_the_same_bytes_makes_no_version() {
    let live = two_files();
    live.write("a.csv", "id,units\n1,10\n2,20\n");
    live.sync(2);
    assert_rows(&live, "2,20 3,30 4,40");
}

#[test]
fn a_file_that_grew_adds_only_its_new_rows() {
    let (live, mut text) = (two_files(), String::from("id,units\n1,10\n2,20\n"));
    let steps = [("5,50\n", 3, "5,50"), ("6,60", 4, "5,50 6,60"), ("\n", 4, "5,50 6,60"), ("7,7", 5, "5,50 6,60 7,7")];
    for (more, version, added) in steps.into_iter().chain([("\r\n8,80", 6, "5,50 6,60 7,7 8,80")]) {
        text += more;
        live.write("a.csv", &text);
        live.sync(version);
        assert_rows(&live, &format!("2,20 3,30 4,40 {added}"));
    }
}

#[test]
fn a_last_line_that_grew_is_a_changed_file() {
    let live = two_files();
    live.write("a.csv", "id,units\n1,10\n2,20\n5,5");
    live.sync(3);
    live.write("a.csv", "id,units\n1,10\n2,20\n5,55\n");
    live.sync(4);
    assert_rows(&live, "1,10 2,20 3,30 4,40 5,55");
}

#[test]
fn a_changed_file_replaces_its_rows_even_at_the_same_length() {
    let live = two_files();
    live.write("b.csv", "id,units\n3,31\n5,50\n");
    live.sync(3);
    assert_rows(&live, "2,20 3,31 5,50");
}

#[test]
fn a_removed_file_takes_its_rows_from_a_merged_segment() {
    let live = two_files();
    live.write("c.csv", "units,id\n50,5\n");
    live.sync(3);
    assert_rows(&live, "2,20 3,30 4,40 5,50");
    fs::remove_file(live.folder.path("b.csv")).unwrap();
    live.sync(4);
    assert_rows(&live, "2,20 5,50");
}

#[test]
fn renamed_and_swapped_files_change_no_row_and_keep_their_own() {
    let live = two_files();
    rename(&live, "a.csv", "c.csv");
    live.sync(2);
    [("c.csv", "spare"), ("b.csv", "c.csv"), ("spare", "b.csv")].iter().for_each(|(from, to)| rename(&live, from, to));
    live.sync(2);
    assert_rows(&live, "2,20 3,30 4,40");
    fs::remove_file(live.folder.path("c.csv")).unwrap();
    live.sync(3);
    assert_rows(&live, "2,20");
}

#[test]
fn a_rotated_file_keeps_its_rows_and_its_successor_adds_more() {
    let live = two_files();
    rename(&live, "a.csv", "a-1.csv");
    live.write("a.csv", "id,units\n5,50\n");
    live.sync(3);
    assert_rows(&live, "2,20 3,30 4,40 5,50");
}

#[test]
fn a_key_may_move_between_files() {
    let live = two_files();
    live.write("a.csv", "id,units\n1,10\n2,20\n4,41\n");
    live.write("b.csv", "id,units\n3,30\n");
    live.sync(3);
    assert_rows(&live, "2,20 3,30 4,41");
}

#[test]
fn committed_rows_stay_until_a_file_brings_their_key() {
    let live = two_files();
    let rows = json!([{"id": 2, "units": 0}, {"id": 3, "units": 0}, {"id": 5, "units": 0}, {"id": 6, "units": 0}]);
    live.commit(json!([{"upsert": "t", "rows": rows}]));
    live.write("a.csv", "id,units\n1,10\n2,20\n5,50\n");
    fs::remove_file(live.folder.path("b.csv")).unwrap();
    live.sync(4);
    assert_rows(&live, "2,0 3,0 5,50 6,0");
}

#[test]
fn a_bad_file_fails_the_whole_sync_until_it_is_mended() {
    let (live, sync) = (two_files(), || json!({"op": "sync"}));
    live.write("a.csv", "id,units\n1,10\n2,20\n5,50\n");
    live.write("c.csv", "id,units\n6,60\n7,7.5\n");
    live.refuse_request(sync(), "data", &["c.csv", "line 3", "units"]);
    live.write("c.csv", "id,units\n3,60\n");
    live.refuse_request(sync(), "data", &["id = 3"]);
    assert_rows(&live, "2,20 3,30 4,40");
    live.write("c.csv", "id,units\n6,60\n");
    live.sync(3);
    assert_rows(&live, "2,20 3,30 4,40 5,50 6,60");
}

#[test]
fn a_source_without_files_is_an_error_and_no_empty_table() {
    let live = two_files();
    ["a.csv", "b.csv"].iter().for_each(|name| fs::remove_file(live.folder.path(name)).unwrap());
    live.refuse_request(json!({"op": "sync"}), "data", &["*.csv"]);
    assert_rows(&live, "2,20 3,30 4,40");
}

#[test]
fn facts_and_joined_tables_change_in_one_version() {
    let shop = Live::shop("");
    shop.write("stores.csv", "store,country,city\n3,ES,Vigo\n");
    shop.write("orders.csv", "id,store,day,units\n1,3,2026-01-01,5\n");
    shop.sync(2);
    shop.check(by(["city"]).measures(["sold"]), "country, city, sold\n ES, Vigo, 5");
}
