//! A rollup serves what it covers, is current at every commit, and changes no value and no verdict.

use ashlar_cube::{Change, GetAggregatesQuery, Value};
use serde_json::json;

use crate::check::{Folder, assert_error, by, refusal, total};
use crate::limits::{limited, verdict};
use crate::live::Live;

fn shop() -> Live {
    Live::shop(
        "rollups = [{ by = ['city', 'day'], measures = ['sold', 'max(units) as most', 'median(units) as mid'] }]",
    )
}

/// The answer is right, and both the plan and the counts say whether a rollup gave it.
#[track_caller]
fn check(shop: &Live, query: GetAggregatesQuery, served: bool, answer: &str) {
    shop.check(query.clone(), answer);
    for session in shop.sessions() {
        assert_eq!(session.explain(&query).unwrap().retrievals[0].rollup, served);
        let cells = session.execute(&query).unwrap();
        assert_eq!((cells.stats().retrievals[0].rollup, cells.stats().rows_scanned == Some(0)), (served, served));
    }
}

#[test]
fn a_rollup_serves_coarser_groupings_and_conditions_on_its_levels() {
    let shop = shop();
    check(&shop, by(["country"]).measures(["sold"]), true, "country, sold\n FR, 40\n PT, 30");
    check(&shop, by(["country"]), true, "country\n FR\n PT");
    check(&shop, total(["sold - max(units) as rest"]), true, "rest\n 30");
    check(&shop, total(["sold"]).filter("city = 'Lyon' or day < '2026-01-02'"), true, "sold\n 50");
    check(&shop, total(["sold"]).filter("country = 'ES'"), true, "sold\n null");
}

#[test]
fn the_facts_serve_the_rest() {
    let shop = shop();
    check(&shop, by(["store"]).measures(["sold"]), false, "store, sold\n 1, 30\n 2, 40");
    check(&shop, total(["sold"]).filter("units > 10"), false, "sold\n 60");
    check(&shop, total(["sold", "min(units) as least"]), false, "sold, least\n 70, 10");
    check(&shop, total(["median(units) as mid"]), false, "mid\n 20.0");
}

#[test]
fn a_maximum_and_a_location_go_with_their_rows() {
    let (shop, query) = (shop(), || by(["country"]).measures(["sold", "max(units) as most"]));
    let order = |id, units| json!({"id": id, "store": 1, "day": "2026-01-01", "units": units});
    shop.commit(json!([{"append": "orders", "rows": [order(4, 99), order(5, 1), order(6, 1), order(7, 1)]}]));
    check(&shop, query(), true, "country, sold, most\n FR, 40, 40\n PT, 132, 99");
    shop.commit(json!([{"delete": "orders", "where": "id in (3, 4)"}]));
    check(&shop, query(), true, "country, sold, most\n PT, 33, 20");
    shop.commit(json!([{"update": "stores", "set": {"country": "'ES'"}, "where": "store = 1"}]));
    check(&shop, query(), true, "country, sold, most\n ES, 33, 20");
}

#[test]
fn each_snapshot_gets_its_own_cells() {
    for mut pinned in shop().sessions() {
        pinned.pin();
        let (latest, supposed) = (pinned.engine().session(), pinned.what_if([Change::delete("orders", "id = 2")]));
        latest.commit([Change::delete("orders", "id = 1")]).unwrap();
        let readers = [(&latest, 60), (&pinned, 70), (supposed.as_ref().unwrap(), 50)];
        for (session, sold) in readers.repeat(2) {
            let cells = session.execute(&total(["sold"])).unwrap();
            assert_eq!((cells.get(&[], "sold"), cells.stats().retrievals[0].rollup), (Some(Value::Int(sold)), true));
        }
    }
}

#[test]
fn limits_count_the_locations_and_not_the_cells() {
    let query = by(["country"]).measures(["sold"]);
    for session in shop().sessions() {
        assert_eq!(verdict(&session, &limited(&query, 2, 2)), Ok(2));
        assert!(verdict(&session, &limited(&query, 1, 2)).is_err());
    }
}

#[test]
fn an_overflow_in_a_rollup_fails_only_the_queries_that_reach_it() {
    let shop = Live::shop("rollups = [{ by = ['city'], measures = ['sum(units * units) as squares'] }]");
    shop.commit(json!([{"append": "orders", "rows": [{"id": 4, "store": 2, "units": 1_i64 << 40}]}]));
    let squares = || total(["sum(units * units) as squares"]);
    shop.check(squares().filter("city = 'Porto'"), "squares\n 500");
    shop.check_error(squares(), "overflow", &[]);
}

#[test]
fn a_rollup_serves_again_once_the_row_that_it_failed_on_is_removed() {
    let shop = Live::shop("rollups = [{ by = ['city'], measures = ['sum(units * units) as squares'] }]");
    // One row in ten is too few to be reclaimed, so its segment stays.
    let rows: Vec<_> = (4..14).map(|id| json!({"id": id, "units": if id == 4 { 1_i64 << 40 } else { 1 }})).collect();
    shop.commit(json!([{"append": "orders", "rows": rows}]));
    let squares = || total(["sum(units * units) as squares"]);
    shop.check_error(squares(), "overflow", &[]);
    shop.commit(json!([{"delete": "orders", "where": "id = 4"}]));
    check(&shop, squares(), true, "squares\n 2109");
}

#[test]
fn an_aggregate_that_is_not_kept_leaves_the_others_served() {
    for other in ["min(city)", "count(distinct units)", "sum(distinct units)", "bit_or(units)", "sum(random())"] {
        let shop = Live::shop(&format!("rollups = [{{ by = ['city'], measures = ['sold', '{other} as other'] }}]"));
        check(&shop, total(["sold"]), true, "sold\n 70");
    }
}

#[test]
fn a_rollup_stays_within_a_slice() {
    let shop = Live::shop(
        "dimensions.time.days = { levels = ['day'], slicing = true }
         rollups = [{ by = ['country'], measures = ['sold'] }]",
    );
    check(&shop, total(["sold"]), true, "sold\n 40");
    shop.commit(json!([{"delete": "orders", "where": "id = 3"}]));
    check(&shop, total(["sold"]), true, "sold\n 20");
}

#[test]
fn a_rollup_of_unknown_names_is_a_model_error() {
    for rollup in ["by = ['nowhere']", "measures = ['nowhere']"] {
        let folder = Folder::new(&format!("tables.t.types.x = 'int'\ncubes.t.rollups = [{{ {rollup} }}]"), &[]);
        assert_error(&refusal(folder.builder()), "model", &["nowhere"]);
    }
}
