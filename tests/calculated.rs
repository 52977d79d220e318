//! Calculated tables: what a refresh reads and why, what stops one, and what a state folder keeps of them.

use std::{fs, thread};

use ashlar_cube::{CalculatedTable, Change, Derivation, Engine, Error, RunMode, Session};
use serde_json::{Value as Json, json};

use crate::check::{Folder, assert_error, refusal};
use crate::derived::lines;
use crate::live::commit;
use crate::probe::{Probe, eventually, numbers};

const TABLES: &str = "
    tables.readings = { types = { id = 'int', site = 'text', ts = 'timestamp', n = 'int' }, key = ['id'], time = 'ts' }
    tables.sites = { types = { site = 'text', town = 'text' }, key = ['site'] }
    tables.notes.types = { site = 'text' }
";
const PER_SITE: &str = "select site, sum(n) as n from readings group by site";

/// A model with the calculated table `t`. `more` is further keys of it.
fn model(sql: &str, more: &str) -> String {
    format!("{TABLES}[calculated.t]\nsql = \"{sql}\"\n{more}")
}

/// Rows, each an id, a site, an hour and a number.
fn rows(verb: &str, rows: &[(i64, &str, u8, i64)]) -> Json {
    let row = |&(id, site, hour, n): &(i64, &str, u8, i64)| json!({"id": id, "site": site, "ts": format!("2035-06-01T{hour:02}:00:00Z"), "n": n});
    json!([{verb: "readings", "rows": rows.iter().map(row).collect::<Vec<_>>()}])
}

fn delete(condition: &str) -> Json {
    json!([{"delete": "readings", "where": condition}])
}

/// A state folder, in which `t` has been refreshed over four rows in two sites.
struct Meters {
    session: Option<Session>,
    folder: Folder,
}

impl Meters {
    fn new(sql: &str, more: &str) -> Self {
        let mut meters = Self { session: None, folder: Folder::new("", &[]) };
        meters.reopen(&model(sql, more));
        meters.commit(rows("append", &[(1, "a", 8, 1), (2, "b", 8, 2), (3, "a", 9, 4), (4, "b", 9, 8)]));
        meters.session().refresh("t").unwrap();
        meters
    }

    fn reopen(&mut self, model: &str) {
        self.session = None;
        fs::write(self.folder.path("model.toml"), model).unwrap();
        self.session = Some(self.folder.builder().with_state(self.folder.path("state")).open().unwrap().session());
    }

    fn session(&self) -> &Session {
        self.session.as_ref().unwrap()
    }

    fn commit(&mut self, changes: Json) {
        commit(self.session.as_mut().unwrap(), &changes);
    }

    #[track_caller]
    fn check(&self, run: &str, table: &[&str]) {
        assert_eq!(self.session().refresh("t").unwrap().pop().unwrap().to_string(), format!("t: {run}"));
        assert_eq!(lines(self.session(), "select * from t"), table);
    }
}

#[test]
fn check_names_the_step_that_is_not_incremental() {
    use RunMode::*;
    for (sql, mode, step) in [
        (PER_SITE, Incremental, None),
        ("select distinct site from readings order by 1", Incremental, None),
        ("select town, n from sites join readings on sites.site = readings.site", Incremental, None),
        ("select site, median(n) as m from readings group by site", Repair, Some("`median`")),
        ("select count(distinct site) as n from readings", Repair, Some("`count(distinct …)`")),
        ("select median(n) as m from readings group by rollup (site)", Full, Some("`median`")),
        ("select id from readings limit 1", Full, Some("`LIMIT`")),
        ("select rank() over (order by n) as r from readings", Full, Some("a window function")),
        ("select ts < now() as past from readings", Full, Some("`now()`")),
        (
            "select n from readings r left join notes on r.site = notes.site",
            Full,
            Some("a join to `notes`, which has no key"),
        ),
        ("select a.n from readings a join readings b on a.n = b.id", Full, Some("a join of `readings` to itself")),
        ("select n from readings r full join sites s on r.site = s.site", Full, Some("a `FULL JOIN`")),
        (
            "select max(n) as m from (select sum(n) as n from readings group by site)",
            Full,
            Some("a grouping of groups"),
        ),
        ("select id from readings where site in (select site from sites)", Full, Some("a subquery in an expression")),
        ("select id from readings union all select 1", Full, Some("rows that come from no table")),
    ] {
        let engine = Folder::new(&model(sql, ""), &[]).builder().open().unwrap();
        let wanted = Derivation::Calculated { mode, because: step.map(String::from), schedule: None };
        assert_eq!(engine.describe().unwrap().tables.pop().unwrap().derivation, Some(wanted), "{sql}");
    }
}

#[test]
fn a_faulty_table_is_refused_with_its_line() {
    for (sql, more, words) in [
        ("select nothing from readings", "", &["calculated.t.sql", "nothing", "line 6"][..]),
        ("select * from nowhere", "", &["there is no table `nowhere`"]),
        ("select * from cubes.readings", "", &["not `cubes.readings`"]),
        ("select * from u", "[calculated.u]\nsql = 'select * from t'", &["cycle", "t > u > t"]),
        ("select make_array(n) as list from readings", "", &["`list`", "no column can hold"]),
        ("select r.site, s.site from readings r, sites s", "", &["two columns are called `site`"]),
        ("delete from readings", "", &["calculated.t.sql"]),
        (PER_SITE, "key = ['town']", &["calculated.t.key", "town", "line 7"]),
        (PER_SITE, "time = 'n'", &["calculated.t.time"]),
        (PER_SITE, "every = 'often'", &["no interval"]),
        (PER_SITE, "[calculated.Sites]\nsql = 'select 1 as n'", &["another table has this name"]),
    ] {
        assert_error(&refusal(Folder::new(&model(sql, more), &[]).builder()), "model", words);
    }
}

#[test]
fn a_repair_reads_only_the_touched_groups_whatever_their_keys() {
    let mut meters = Meters::new(
        "select upper(site) as s, date_part('hour', ts) as h, median(n) as m from readings group by 1, 2",
        "",
    );
    meters.commit(rows("append", &[(5, "a", 8, 3), (6, "b", 9, 10)]));
    meters.check("repair (unsupported, late_rows), 4 rows read, 1 late", &["A 8 2.0", "A 9 4.0", "B 8 2.0", "B 9 9.0"]);
}

#[test]
fn a_key_need_not_work_on_rows_that_a_join_drops() {
    let sql =
        "select cast(r.site as int) as s, sum(n) as n from readings r join sites on r.site = sites.site group by 1";
    let mut meters = Meters::new(sql, "");
    meters.commit(json!([{"append": "sites", "rows": [{"site": "7"}]}]));
    meters.commit(rows("append", &[(5, "7", 10, 16), (6, "7", 10, 32)]));
    meters.session().refresh("t").unwrap();
    meters.commit(delete("id = 5"));
    meters.session().refresh("t").unwrap();
    assert_eq!(lines(meters.session(), "select * from t"), ["7 32"]);
}

#[test]
fn an_aggregate_of_null_can_be_read_again() {
    let meters =
        Meters::new("select site, max(null) as m from readings group by 1 having max(null) is null limit 5", "");
    assert_eq!(lines(meters.session(), "select * from t"), ["a null", "b null"]);
}

#[test]
fn durations_and_times_of_day_are_grouped_like_other_values() {
    let longest = "cast(extract(epoch from max(ts - date_trunc('day', ts))) as bigint)";
    let mut meters = Meters::new(&format!("select site, {longest} as seconds from readings group by site"), "");
    meters.commit(rows("append", &[(5, "a", 10, 16)]));
    meters.check("incremental, 1 row read", &["a 36000", "b 32400"]);

    let mut meters = Meters::new("select sum(n) as n from readings group by cast(ts as time)", "");
    meters.commit(delete("id = 1"));
    meters.check("repair (modified), 1 row read", &["12", "2"]);
}

#[test]
fn the_side_that_is_joined_by_its_key_is_the_one_looked_up() {
    for from in ["sites s join readings r using (site)", "sites s, readings r where r.site = s.site"] {
        let mut meters = Meters::new(&format!("select count(*) as n from {from}"), "");
        meters.commit(json!([{"append": "sites", "rows": [{"site": "a"}]}]));
        meters.check("full (unsupported), 5 rows read", &["2"]);
        meters.commit(rows("append", &[(5, "a", 10, 1)]));
        meters.check("incremental, 2 rows read", &["3"]);
    }
}

#[test]
fn removed_rows_outlast_merges_until_they_are_repaired() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.commit(delete("n in (1, 2, 8)"));
    meters.session().engine().compact().unwrap();
    assert_eq!(meters.session().engine().metrics().removed_rows, 0);
    meters.reopen(&model(PER_SITE, ""));
    meters.check("repair (modified), 1 row read", &["a 4"]);
    meters.check("incremental, 0 rows read", &["a 4"]);
}

#[test]
fn deleting_a_row_dated_far_ahead_makes_later_rows_punctual_again() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.commit(rows("append", &[(5, "a", 23, 16)]));
    meters.check("incremental, 1 row read", &["a 21", "b 10"]);
    meters.commit(delete("id = 5"));
    meters.check("repair (modified), 2 rows read", &["a 5", "b 10"]);
    meters.commit(rows("append", &[(6, "b", 10, 16)]));
    meters.check("incremental, 1 row read", &["a 5", "b 26"]);
}

#[test]
fn rows_removed_under_a_model_without_the_table_are_noticed() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.reopen(TABLES);
    meters.commit(delete("id = 1"));
    meters.reopen(&model(PER_SITE, ""));
    meters.check("full (modified), 3 rows read", &["a 4", "b 10"]);
}

#[test]
fn a_definition_that_changes_and_changes_back_is_rebuilt() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.reopen(&model("select id from readings", ""));
    meters.reopen(&model(PER_SITE, ""));
    meters.check("full (definition), 4 rows read", &["a 5", "b 10"]);
}

#[test]
fn a_source_column_counts_only_if_it_is_used() {
    let with = |columns: &str| {
        model("select sum(twice) as n from readings", "").replace("time = 'ts'", &format!("columns = {{ {columns} }}"))
    };
    let mut meters = Meters::new(PER_SITE, "");
    meters.reopen(&with("once = 'n', twice = 'once * 2'"));
    meters.check("full (definition), 4 rows read", &["30"]);
    meters.reopen(&with("other = 'id', once = 'n', twice = 'once * 2'"));
    meters.check("incremental, 0 rows read", &["30"]);
    meters.reopen(&with("once = 'n + 1', twice = 'once * 2'"));
    meters.check("full (definition), 4 rows read", &["38"]);
}

#[test]
fn a_stored_table_does_not_lose_its_rows_to_a_calculated_one() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.session = None;
    fs::write(meters.folder.path("model.toml"), "calculated.readings.sql = 'select 1 as n'").unwrap();
    assert_error(
        &refusal(meters.folder.builder().with_state(meters.folder.path("state"))),
        "model",
        &["calculated.readings"],
    );
}

#[test]
fn rows_committed_to_a_table_that_was_once_calculated_are_not_lost() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.reopen(&format!("{TABLES}tables.t.types = {{ site = 'text', n = 'int' }}"));
    meters.commit(json!([{"append": "t", "rows": [{"site": "c", "n": 1}]}]));
    meters.session = None;
    fs::write(meters.folder.path("model.toml"), model(PER_SITE, "")).unwrap();
    assert_error(&refusal(meters.folder.builder().with_state(meters.folder.path("state"))), "model", &["calculated.t"]);
}

#[test]
fn an_analytic_that_takes_the_name_of_a_calculated_table_starts_afresh() {
    let mut meters = Meters::new(PER_SITE, "every = '1h'");
    meters.session().run_due().unwrap();
    meters.reopen(&format!("{TABLES}recurring.t = {{ source = 'readings', sql = '{PER_SITE}', every = '1h' }}"));
    assert!(lines(meters.session(), "select * from t").is_empty());
    assert_eq!(meters.session().run_due().unwrap()[0].window.unwrap().start, None);
    assert_eq!(lines(meters.session(), "select * from t"), ["a 5", "b 10"]);
}

#[test]
fn if_supported_takes_no_key_twice_however_long_it_was_away() {
    let mut meters = Meters::new(PER_SITE, "incremental = 'if_supported'");
    meters.commit(delete("id = 1"));
    meters.check("incremental, 0 rows read", &["a 5", "b 10"]);
    meters.commit(rows("append", &[(1, "a", 10, 100), (5, "b", 10, 16)]));
    meters.check("incremental, 1 row read", &["a 5", "b 26"]);
}

#[test]
fn if_supported_rebuilds_if_a_new_column_fails_on_a_removed_row() {
    let setting = "incremental = 'if_supported'";
    let mut meters = Meters::new(PER_SITE, setting);
    meters.commit(delete("true"));
    meters.reopen(&model(PER_SITE, setting).replace("time = 'ts'", "columns = { code = 'cast(site as int)' }"));
    meters.commit(rows("append", &[(5, "7", 10, 16)]));
    meters.check("full (unsupported), 1 row read", &["7 16"]);
}

#[test]
fn a_sum_fails_only_if_its_final_value_overflows() {
    let mut meters = Meters::new(PER_SITE, "");
    meters.commit(rows("append", &[(5, "a", 10, -i64::MAX)]));
    meters.session().refresh("t").unwrap();
    meters.commit(rows("append", &[(6, "a", 10, i64::MAX), (7, "a", 10, 2)]));
    meters.check("full (unsupported), 7 rows read", &["a 7", "b 10"]);
    meters.commit(rows("append", &[(8, "a", 10, i64::MAX)]));
    assert_error(&meters.session().refresh("t").unwrap_err(), "overflow", &["refreshing `t`"]);
}

#[test]
fn a_failed_refresh_changes_nothing_and_is_recorded() {
    let mut meters = Meters::new("select n from readings", "key = ['n']");
    meters.commit(rows("append", &[(5, "a", 10, 16), (6, "a", 10, 1)]));
    let (session, version) = (meters.session(), meters.session().engine().metrics().version);
    assert_error(&session.refresh("t").unwrap_err(), "data", &["two rows with the key n = 1"]);
    assert_eq!(session.engine().metrics().version, version);
    assert_eq!(session.history("t").unwrap()[1].error.as_ref().unwrap().kind, "data");
    meters.commit(delete("id = 6"));
    meters.check("incremental, 1 row read", &["1", "16", "2", "4", "8"]);
}

#[test]
fn a_group_that_comes_out_the_same_is_no_news_downstream() {
    let mut meters = Meters::new(
        "select * from peaks",
        "[calculated.peaks]\nsql = 'select site, max(n) as n from readings group by 1'",
    );
    meters.commit(rows("append", &[(5, "a", 10, 3), (6, "c", 10, 1)]));
    meters.check("incremental, 1 row read", &["a 4", "b 8", "c 1"]);
}

#[test]
fn only_a_session_that_may_commit_may_refresh() {
    let meters = Meters::new(PER_SITE, "");
    assert_error(&meters.session().commit([Change::delete("t", "true")]).unwrap_err(), "query", &["`t`", "calculated"]);
    assert_error(&meters.session().what_if([]).unwrap().refresh_all().unwrap_err(), "query", &["what_if"]);
    assert_error(&meters.session().refresh("sites").unwrap_err(), "query", &["no calculated table `sites`"]);
    let mut session = meters.session().clone();
    session.forbid_changes();
    assert_eq!((session.run_due().unwrap_err().kind(), session.history("t").unwrap().len()), ("forbidden", 1));
    session.restrict("true");
    assert_eq!(session.history("t").unwrap_err().kind(), "forbidden");
}

#[test]
fn commits_go_on_during_a_refresh_which_can_be_cancelled() {
    for is_cancelled in [false, true] {
        let probe = Probe::blocking();
        let table = CalculatedTable::new("t", "select digit, max(probe(amount)) as most from numbers group by digit");
        let engine = probe.attach(numbers(100)).with_calculated(table).open().unwrap();
        let session = engine.session();
        let outcome = thread::scope(|scope| {
            let refresh = scope.spawn(|| session.refresh("t"));
            eventually(|| probe.rows() > 0);
            engine.session().commit([Change::delete("numbers", "id = 99")]).unwrap();
            assert!(!is_cancelled || session.canceller().cancel());
            probe.release();
            refresh.join().unwrap()
        });
        assert_eq!(matches!(outcome, Err(Error::Cancelled)), is_cancelled);
        let next = if is_cancelled { "t: full (first_run), 99 rows read" } else { "t: repair (modified), 9 rows read" };
        assert_eq!(session.refresh("t").unwrap()[0].to_string(), next);
        assert_eq!(lines(&session, "select most from t where digit = 9"), ["89"]);
    }
}

#[test]
fn a_refresh_is_held_to_the_memory_pool() {
    let table = CalculatedTable::new("t", "select id, sum(amount) as total from numbers group by id");
    let engine: Engine = numbers(70_000).with_calculated(table).with_memory_pool(200_000).open().unwrap();
    assert_error(&engine.session().refresh("t").unwrap_err(), "memory_limit", &[]);
    assert_eq!((engine.metrics().query_bytes, engine.describe().unwrap().tables[1].rows), (0, 0));
}
