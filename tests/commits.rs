//! What each change does, what a bad one doesn't, and which snapshot a session reads.

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, RecordBatch, StringArray};
use ashlar_cube::{Change, GetAggregatesQuery, Session, Value, column};
use serde_json::json;

use crate::check::{assert_error, by, total};
use crate::live::{Live, answer, commit};

fn sold_by_id() -> GetAggregatesQuery {
    by(["id"]).measures(["sold"])
}

fn sold(session: &Session) -> Value {
    session.execute(&total(["sold"])).unwrap().get(&[], "sold").unwrap()
}

#[test]
fn an_append_has_nulls_for_missing_columns_and_values_for_computed_ones() {
    let shop = Live::shop("");
    shop.commit(json!([{"append": "orders", "rows": [{"id": 4, "units": 1}, {"ID": 5, "store": 2}]}]));
    shop.check_across_merge(
        by(["city"]).measures(["count(*) as n", "sum(twice) as twice"]),
        "country, city,  n, twice
         FR,      Lyon,  2, 80
         PT,      Porto, 2, 60
         null,    null,  1, 2",
    );
}

#[test]
fn an_upsert_replaces_whole_rows_and_the_last_of_a_key_wins() {
    let shop = Live::shop("");
    let rows = json!([{"id": 1, "units": 1}, {"id": 4, "units": 2}, {"id": 1, "units": 3}, {"id": 4, "units": 4}]);
    shop.commit(json!([{"upsert": "orders", "rows": rows}]));
    shop.check_across_merge(
        by(["id"]).measures(["sold", "max(store) as shop"]),
        "id, sold, shop
         1,  3,    null
         2,  20,   1
         3,  40,   2
         4,  4,    null",
    );
}

#[test]
fn an_update_reads_the_old_values_and_may_move_keys() {
    let shop = Live::shop("");
    shop.commit(json!([{"update": "orders", "set": {"id": "id + 1", "units": "id"}, "where": "true"}]));
    shop.check_across_merge(by(["id"]).measures(["sum(twice) as twice"]), "id, twice\n 2, 2\n 3, 4\n 4, 6");
}

#[test]
fn a_change_sees_those_before_it() {
    let shop = Live::shop("");
    shop.commit(json!([
        {"delete": "orders", "where": "id = 1"},
        {"append": "orders", "rows": [{"id": 1, "units": 5}, {"id": 4, "units": 6}]},
        {"update": "orders", "set": {"units": "units + 1"}, "where": "units < 10"},
        {"delete": "orders", "where": "units = 7"},
    ]));
    shop.check_across_merge(sold_by_id(), "id, sold\n 1, 6\n 2, 20\n 3, 40");
}

#[test]
fn a_delete_by_key_means_what_any_condition_does() {
    let model = "tables.t = { source = 't.csv', key = KEY, types.price = 'decimal(4,2)' }\n[cubes.t]";
    let rows = "id, code, price, weight, day
                1,  a,    1.50,  0.0,    2026-01-01
                2,  b,    2.00,  0.5,    2026-01-02
                4,  c,    2.25,  2.0,    2026-01-03";
    let cases = [
        ("['id']", "id = 2", 5),
        ("['id']", "id in (4, 1, 4, 9, null, 12)", 2),
        ("['id']", "id = 1 or 2 = id", 4),
        ("['id']", "id = 1 and id = 2", 7),
        ("['id']", "id = 1 and code = 'b'", 7),
        ("['id']", "id not in (1, 5, 6, 7)", 1),
        ("['id']", "id = 1.5 or id = 2.0", 5),
        ("['id']", "id = null", 7),
        ("['code']", "code in ('a', 'C', 'x', 'y')", 6),
        ("['price']", "price = 1.5 or price = 2", 4),
        ("['price']", "price = 2.251", 7),
        ("['weight']", "weight = -0.0 or weight = 2", 2),
        ("['day']", "day = '2026-01-03'", 3),
        ("['id', 'code']", "code = 'b' and id = 2", 5),
        ("['id', 'code']", "id in (1, 2) and code in ('b', 'a')", 4),
        ("['id', 'code']", "id = 4", 3),
    ];
    for (key, condition, left) in cases {
        let folder = crate::check::Folder::new(&model.replace("KEY", key), &[("t.csv", rows)]);
        let session = folder.builder().open().unwrap().session();
        session.commit([Change::delete("t", condition)]).unwrap();
        let cells = session.execute(&total(["sum(id) as ids"])).unwrap();
        assert_eq!(cells.get(&[], "ids"), Some(Value::Int(left)), "key {key}, where {condition}");
    }
}

#[test]
fn a_purge_keeps_its_bound_and_rows_without_a_time() {
    let shop = Live::shop("");
    shop.commit(json!([
        {"append": "orders", "rows": [{"id": 4, "units": 1}]},
        {"purge": "orders", "before": "2026-01-02"},
    ]));
    shop.check_across_merge(sold_by_id(), "id, sold\n 2, 20\n 3, 40\n 4, 1");
}

#[test]
fn an_emptied_table_can_be_filled_again() {
    let shop = Live::shop("");
    shop.commit(json!([{"delete": "orders", "where": "true"}, {"delete": "stores", "where": "true"}]));
    shop.check_across_merge(by(["city"]).measures(["sold"]), "country, city, sold");
    shop.commit(json!([{"append": "orders", "rows": [{"id": 1, "store": 1, "units": 2}]}]));
    shop.check_across_merge(by(["city"]).measures(["sold"]), "country, city, sold\n null, null, 2");
}

#[test]
fn facts_follow_their_joined_rows() {
    let (shop, query) = (Live::shop(""), || by(["city"]).measures(["sold"]));
    shop.commit(json!([{"update": "stores", "set": {"country": "'FR'"}, "where": "store = 1"}]));
    shop.check(query(), "country, city, sold\n FR, Lyon, 40\n FR, Porto, 30");
    shop.commit(json!([{"delete": "stores", "where": "store = 2"}]));
    shop.check(query(), "country, city, sold\n FR, Porto, 30\n null, null, 40");
    shop.commit(json!([{"append": "stores", "rows": [{"store": 2, "country": "ES", "city": "Vigo"}]}]));
    shop.check_across_merge(query(), "country, city, sold\n ES, Vigo, 40\n FR, Porto, 30");
}

#[test]
fn a_bad_change_names_itself_and_undoes_those_before_it() {
    let shop = Live::shop("");
    let append = |rows| json!({"append": "orders", "rows": rows});
    let update = |set| json!({"update": "orders", "set": set, "where": "id = 2"});
    let cases: [(_, _, &[&str]); _] = [
        (append(json!([{"id": 4}, {"id": 5, "units": "many"}])), "data", &["row 2", "units", "many"]),
        (append(json!([{"id": 4}, {"id": 5, "units": 1.5}])), "data", &["row 2", "units"]),
        (append(json!([{"id": 4}, {"id": 5, "colour": "red"}])), "data", &["row 2", "colour"]),
        (append(json!([{"id": 4}, {"units": 1}])), "data", &["row 2", "`id` is null"]),
        (append(json!([{"id": 4}, {"id": 3}])), "data", &["id = 3"]),
        (append(json!([{"id": 4}, {"id": 4}])), "data", &["id = 4"]),
        (update(json!({"id": "3"})), "data", &["id = 3"]),
        (update(json!({"id": "null"})), "data", &["id = 2", "`id` is null"]),
        (update(json!({"units": "units / 3"})), "data", &["id = 2", "units"]),
        (update(json!({"units": "units * 9223372036854775807"})), "overflow", &["id = 2"]),
        (update(json!({"units": "9223372036854775807"})), "overflow", &["id = 2", "twice"]),
        (append(json!([{"id": 4}, {"id": 5, "units": i64::MAX}, {"id": 6}])), "overflow", &["row 2", "twice"]),
        (update(json!({"twice": "1"})), "query", &["twice"]),
        (json!({"upsert": "notes", "rows": []}), "query", &["key"]),
        (json!({"purge": "stores", "before": "2026-01-01"}), "query", &["time"]),
        (json!({"delete": "orders"}), "query", &["where"]),
        (json!({"delete": "orders", "where": "city = 'Porto'"}), "query", &["city"]),
        (json!({"truncate": "orders"}), "query", &["append"]),
    ];
    for (change, kind, words) in cases {
        shop.refuse(json!([{"delete": "orders", "where": "id = 1"}, change]), kind, &[words, &["change 2"]].concat());
    }
    shop.check(sold_by_id(), "id, sold\n 1, 10\n 2, 20\n 3, 40");
}

#[test]
fn a_required_join_is_checked_at_the_end_of_a_commit() {
    let model = "tables.orders.types = { store = 'int' }
                 tables.stores = { types = { store = 'int' }, key = ['store'] }
                 cubes.orders.joins = [{ table = 'stores', on = ['store'], required = true }]";
    let live = Live::new(model, &[]);
    let [order, store] =
        ["orders", "stores"].map(|table| json!({"append": table, "rows": [{"store": 7}, {"store": 8}]}));
    let [no_order, no_store] = ["orders", "stores"].map(|table| json!({"delete": table, "where": "store = 7"}));
    live.refuse(json!([order]), "data", &["store = 7"]);
    live.commit(json!([order, store]));
    live.refuse(json!([no_store]), "data", &["store = 7"]);
    live.commit(json!([no_store, no_order]));
    live.check_across_merge(by(["store"]), "store\n 8");
}

/// A level that fails on some values of `code`.
fn coded() -> Live {
    let model = "tables.t = { source = 't.csv', key = ['id'], types.code = 'text' }
                 cubes.t.dimensions.d.h.levels = [{ name = 'number', from = 'cast(code as int)' }]";
    Live::new(model, &[("t.csv", "id, code\n 1, 7")])
}

#[test]
fn a_row_on_which_a_level_fails_is_refused() {
    let live = coded();
    live.refuse(
        json!([{"append": "t", "rows": [{"id": 2, "code": "8"}, {"id": 3, "code": "x9"}]}]),
        "data",
        &["x9", "id = 3"],
    );
    live.check(by(["number"]), "number\n 7");
}

#[test]
fn a_level_need_not_work_on_a_row_that_the_commit_corrects() {
    let live = coded();
    live.commit(json!([
        {"append": "t", "rows": [{"id": 2, "code": "8"}, {"id": 3, "code": "x9"}]},
        {"update": "t", "set": {"code": "'9'"}, "where": "id = 3"},
    ]));
    live.check_across_merge(by(["number"]), "number\n 7\n 8\n 9");
}

#[test]
fn a_level_need_not_work_on_a_deleted_row_of_a_joined_table() {
    let model = "tables.t.types = { id = 'int' }
                 tables.codes = { types = { id = 'int', code = 'text' }, key = ['id'] }
                 cubes.t.joins = [{ table = 'codes', on = ['id'] }]
                 cubes.t.dimensions.d.h.levels = [{ name = 'number', from = 'cast(code as int)' }]";
    let live = Live::new(model, &[]);
    let rows: Vec<_> = (0..10).map(|id| json!({"id": id, "code": if id == 0 { "x" } else { "7" }})).collect();
    live.refuse(json!([{"append": "codes", "rows": rows}]), "data", &["`codes`", "id = 0"]);
    live.commit(json!([{"append": "codes", "rows": rows}, {"delete": "codes", "where": "id = 0"}]));
    live.commit(json!([{"append": "t", "rows": [{"id": 1}]}]));
    live.check_across_merge(by(["number"]), "number\n 7");
}

#[test]
fn a_level_need_not_work_on_a_corrected_row_among_enough_to_be_sorted() {
    let model = "tables.t.types = { code = 'text' }
                 cubes.t.dimensions.d.h.levels = [{ name = 'number', from = 'cast(code as int)' }]";
    let session = crate::check::Folder::new(model, &[]).builder().open().unwrap().session();
    let codes = StringArray::from_iter_values((0..70_000).map(|row| if row == 9 { "x" } else { "7" }));
    let append = Change::append("t", RecordBatch::try_from_iter([("code", Arc::new(codes) as ArrayRef)]).unwrap());
    assert_error(&session.commit([append.clone()]).unwrap_err(), "data", &["the row with code = x"]);
    session.commit([append, Change::delete("t", "code = 'x'")]).unwrap();
    assert_eq!(session.execute(&by(["number"])).unwrap().row_count(), 1);
}

#[test]
fn a_row_whose_computed_key_is_null_is_named() {
    let live =
        Live::new("tables.t = { source = 't.csv', columns.id = 'nullif(n, 0)', key = ['id'] }", &[("t.csv", "n\n1")]);
    for change in ["append", "upsert"] {
        live.refuse(json!([{change: "t", "rows": [{"n": 2}, {"n": 3}, {"n": 0}]}]), "data", &["row 3", "`id` is null"]);
    }
    live.refuse(json!([{"update": "t", "set": {"n": "0"}, "where": "true"}]), "data", &["id = 1", "`id` is null"]);
    live.write("t.csv", "n\n1\n0\n");
    live.refuse_request(json!({"op": "sync"}), "data", &["n = 0", "`id` is null"]);
}

#[test]
fn a_column_that_is_set_twice_is_refused() {
    let request =
        r#"{"op": "commit", "changes": [{"update": "orders", "set": {"id": "7", "id": "8"}, "where": "id = 1"}]}"#;
    for mut session in Live::shop("").sessions() {
        let mut line = Vec::new();
        session.answer(request, &mut line).unwrap();
        assert!(String::from_utf8(line).unwrap().contains("`id` is set twice"));
    }
}

/// Ten rows, of which the first is deleted. That is too few for a merge to reclaim.
fn less_its_first_row(first: &str, cube: &str) -> Live {
    let others: String = (2..=10).map(|id| format!("\n{id}, {}, {id}", id % 2 + 1)).collect();
    let model = format!("tables.t = {{ source = 't.csv', key = ['id'], types.code = 'text' }}\n[cubes.t]\n{cube}");
    let live = Live::new(&model, &[("t.csv", &format!("id, code, units\n1, {first}{others}"))]);
    live.commit(json!([{"delete": "t", "where": "id = 1"}]));
    live
}

#[test]
fn a_deleted_row_overflows_nothing() {
    let live = less_its_first_row("1, 9223372036854775807", "");
    live.check(total(["sum(units * 2) as n"]).filter("units + 1 > 0"), "n\n 108");
}

#[test]
fn a_deleted_row_fails_no_expression() {
    for cube in ["", "single_level_dimensions = ['code']"] {
        let live = less_its_first_row("x, 1", cube);
        live.check(total(["sum(cast(code as int)) as n"]).filter("cast(code as int) = 2"), "n\n 8");
        live.commit(json!([{"update": "t", "set": {"units": "cast(code as int)"}, "where": "cast(code as int) = 2"}]));
    }
}

#[test]
fn a_deleted_row_has_no_say_in_member_order() {
    let live = less_its_first_row("2, 0", "dimensions.d.h.levels = [{ name = 'code', sort_by = 'units' }]");
    live.check_across_merge(by(["code"]), "code\n 1\n 2");
}

#[test]
fn members_and_their_children_move_with_their_live_rows() {
    let live = Live::shop(
        "dimensions.ranked.by_store.levels = [
             { name = 'land', from = 'country', sort_by = 'stores.store' },
             { name = 'town', from = 'city' },
         ]
         rollups = [{ by = ['town'], measures = ['sold'] }]",
    );
    let query = || by(["town"]).measures(["sold"]);
    let stores: Vec<_> = (3..12).map(|store| json!({"store": store, "country": "PT", "city": "Faro"})).collect();
    live.commit(json!([{"append": "stores", "rows": stores}]));
    live.commit(json!([{"append": "orders", "rows": [{"id": 4, "store": 3, "units": 1}]}]));
    live.check_across_merge(query(), "land, town, sold\n PT, Faro, 1\n PT, Porto, 30\n FR, Lyon, 40");
    live.commit(json!([{"delete": "stores", "where": "store = 1"}]));
    live.check_across_merge(query(), "land, town, sold\n FR, Lyon, 40\n PT, Faro, 1\n null, null, 30");
    live.commit(json!([{"delete": "stores", "where": "store = 2"}]));
    live.commit(json!([{"append": "stores", "rows": [{"store": 20, "country": "FR", "city": "Nice"}]}]));
    live.commit(json!([{"update": "orders", "set": {"store": "20"}, "where": "id = 3"}]));
    live.check_across_merge(query(), "land, town, sold\n PT, Faro, 1\n FR, Nice, 40\n null, null, 30");
}

#[test]
fn a_deleted_fact_has_no_say_in_the_order_of_a_rollup() {
    let cube = "dimensions.d.h.levels = [{ name = 'code', sort_by = 'units' }, { name = 'low', from = 'id < 4' }]
                measures.n = 'sum(units)'
                rollups = [{ by = ['low'], measures = ['n'] }]";
    let live = less_its_first_row("2, 0", cube);
    live.check(by(["low"]).measures(["n"]), "code, low, n\n 1, false, 28\n 1, true, 2\n 2, false, 21\n 2, true, 3");
    live.check(
        by(["low"]).measures(["max(id) as id"]).filter("code = '2'"),
        "code, low, id\n 2, false, 9\n 2, true, 3",
    );
}

#[test]
fn a_deleted_row_is_no_default_slice() {
    let live = less_its_first_row("3, 1", "dimensions.d.h = { levels = ['code'], slicing = true }");
    live.check_across_merge(total(["sum(units) as n"]), "n\n 24");
}

#[test]
fn a_pinned_session_keeps_its_snapshot_through_commits_and_merges() {
    for mut session in Live::shop("").sessions() {
        assert_eq!(session.pin(), 1);
        let changes = json!([{"delete": "orders", "where": "id < 3"}, {"delete": "stores", "where": "store = 2"}]);
        assert_eq!(commit(&mut session, &changes), 2);
        session.engine().compact().unwrap();
        let lyon = session.execute(&total(["sold"]).filter("city = 'Lyon'")).unwrap();
        assert_eq!((lyon.version(), lyon.get(&[], "sold")), (1, Some(40.into())));
        assert_eq!((session.pin(), sold(&session)), (1, 70.into()));
        session.unpin();
        assert_eq!((session.pin(), sold(&session)), (2, 40.into()));
    }
}

#[test]
fn a_what_if_is_seen_by_its_own_session_alone() {
    for mut session in Live::shop("").sessions() {
        let without = |id: i64| [Change::delete("orders", column("id").eq(id))];
        let supposed = session.what_if(without(1)).unwrap();
        let further = supposed.what_if(without(2)).unwrap();
        assert_eq!([&session, &supposed, &further].map(sold), [70, 60, 40].map(Value::from));
        assert_error(&supposed.commit(without(2)).unwrap_err(), "query", &["what_if"]);

        let moved = json!([{"update": "stores", "set": {"country": "'FR'"}, "where": "true"}]);
        let asked = json!({"op": "query", "by": ["country"], "measures": ["sold"], "what_if": moved});
        assert_eq!(answer(&mut session, &asked)["rows"], json!([["FR", 70]]));
        let raised = json!([{"update": "orders", "set": {"units": "$to"}, "where": "id = $id"}]);
        let asked = json!({"op": "query", "measures": ["sold"], "params": {"id": 2, "to": 21}, "what_if": raised});
        assert_eq!(answer(&mut session, &asked)["rows"], json!([[71]]));

        assert_eq!(session.commit(without(3)).unwrap(), 2);
        assert_eq!([&session, &supposed].map(sold), [30, 60].map(Value::from));
    }
}
