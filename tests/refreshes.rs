//! After any mix of appends, late rows, upserts, deletes, purges, rule edits, merges and restarts, a refreshed table
//! equals its statement run from scratch.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ashlar_cube::{Reason, RunMode, Session};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::check::{Folder, Setting};
use crate::derived::lines;
use crate::generate::{for_each_seed, pick};
use crate::live::commit;
use crate::properties::OnPanic;

const MODEL: &str = "
    [tables.readings]
    types = { id = 'int', site = 'text', ts = 'timestamp', kwh = 'float', units = 'int', cost = 'decimal(10,2)' }
    columns = { band = 'grade(units)' }
    key = ['id']
    time = 'ts'
    [tables.sites]
    types = { site = 'text', town = 'text' }
    key = ['site']
    [decisions.grade]
    source = 'grade.csv'
    inputs = { units = 'int' }
    outputs = { band = 'text' }
    hit = 'first'
    [cubes.readings]
    single_level_dimensions = ['site']
    [calculated.scaled]
    sql = 'select site, ts, units * 2 as twice from readings where units is distinct from 3'
    time = 'ts'
    [calculated.per_site]
    sql = 'select site, sum(units) as units, max(kwh) as peak from readings group by site'
";

/// Each with whether it is a projection or a grouping of one table, which must never need a full run for its rows.
const STATEMENTS: &[(&str, bool)] = &[
    (
        "select site, count(*) as n, count(kwh) as m, sum(cost) as c, min(ts) as a, max(site) as b from readings group by site",
        true,
    ),
    ("select site, units from readings where kwh > 1", true),
    (
        "select date_trunc('hour', ts) as h, site, avg(kwh) as a, stddev(kwh) as s, var_pop(units) as v from readings group by 1, 2",
        true,
    ),
    ("select t.town, sum(r.units) as u from readings r left join sites t on r.site = t.site group by t.town", false),
    ("select cast(ts as date) as d, median(units) as m, count(distinct site) as n from readings group by 1", true),
    ("select count(*) as n, sum(units) as u, avg(cost) as c, min(kwh) as k from readings", true),
    (
        "select band, units % 2 as odd, sum(kwh) filter (where kwh > 2) as k from readings group by 1, 2 having count(*) > 1",
        true,
    ),
    (
        "select site, 1 as n from readings where units = 1 union all select site, count(*) from readings group by site",
        false,
    ),
    ("select grade(units + 1) as g, count(*) as n from readings group by 1", true),
    ("select distinct site, kwh from readings", true),
    ("select date_bin(interval '90 minutes', ts) as b, sum(twice) as t from scaled group by 1", true),
    ("select count(*) as sites, sum(units) as units, min(peak) as least from per_site", true),
    ("select r.id, t.town from sites t join readings r on r.site = t.site", false),
    ("select site, units, count(*) as n, grouping(units) as g from readings group by rollup (site, units)", false),
    (
        "select d, var(k) as v from (select date_trunc('day', ts at time zone 'Asia/Kolkata') as d, kwh as k from readings) x group by d",
        true,
    ),
    ("select id, sum(units) over (partition by site) as u from readings", false),
    (
        "select g.n, t.town from (select site, count(*) as n from readings group by site) g join sites t on g.site = t.site",
        false,
    ),
    ("select id, unnest(make_array(units, 7)) as u, band from readings", true),
];
const PER_SEED: usize = 3;
const ROUNDS: usize = 9;

#[test]
fn a_refreshed_table_equals_its_statement_run_from_scratch() {
    let seen = RefCell::new(BTreeSet::new());
    for_each_seed(STATEMENTS.len() / PER_SEED, |seed, rng| {
        let chosen: Vec<_> = STATEMENTS.iter().cycle().skip(seed * PER_SEED).take(PER_SEED).zip(0..).collect();
        let tables = chosen.iter().map(|((sql, _), at)| format!("[calculated.t{at}]\nsql = \"{sql}\"\n"));
        let folder = Folder::new(
            &tables.fold(MODEL.to_string(), |model, it| model + &it),
            &[("grade.csv", "units,band\n< 2,low\n-,high")],
        );
        let setting = Setting::each_strategy(seed, &[None, Some(7)])[seed % 4];
        let open = || setting.open(folder.builder().with_state(folder.path("state"))).session();
        let (mut session, mut feed) = (open(), Feed::default());
        commit(&mut session, &json!([feed.append(rng, 40, false), feed.site(rng), feed.site(rng)]));
        for round in 0..ROUNDS {
            for ((sql, must_repair), at) in chosen.iter().filter(|_| round == 0 || rng.u8(..5) > 0) {
                let _note = OnPanic(format!("in round {round}, for {sql}"));
                let run = session.refresh(&format!("t{at}")).unwrap().pop().unwrap();
                assert_eq!(lines(&session, &format!("select * from t{at}")), lines(&session, sql), "{run}");
                let is_new = run.reasons.iter().any(|it| matches!(it, Reason::FirstRun | Reason::Definition));
                assert!(!must_repair || (run.mode == Some(RunMode::Full)) == is_new, "{run}");
                seen.borrow_mut().insert(run.mode.unwrap().to_string());
            }
            for _ in 0..rng.usize(1..4) {
                commit(&mut session, &json!([feed.change(rng)]));
            }
            match rng.u8(..6) {
                0 | 1 => session.engine().compact().unwrap(),
                2 => session = reopened(session, open),
                _ => {}
            }
        }
    });
    assert_eq!(seen.into_inner().len(), 3, "not every mode was run");
}

fn reopened(session: Session, open: impl Fn() -> Session) -> Session {
    drop(session);
    open()
}

/// Makes changes. Time goes on by about an hour a row.
#[derive(Default)]
struct Feed {
    next_id: i64,
    minutes: i64,
}

impl Feed {
    fn change(&mut self, rng: &mut Rng) -> Json {
        let (id, count) = (rng.i64(0..self.next_id), rng.usize(1..6));
        match rng.u8(..13) {
            0..4 => self.append(rng, count, false),
            4 => self.append(rng, count, true),
            5 | 6 => json!({"upsert": "readings", "rows": [self.row(rng, id, true)]}),
            7 => {
                json!({"update": "readings", "set": {"units": "units + 1", "site": "'a'"}, "where": format!("id % 9 = {count}")})
            }
            8 => json!({"delete": "readings", "where": format!("id between {id} and {id} + 2")}),
            9 => json!({"delete": "readings", "where": format!("site = '{}'", pick(rng, &["a", "b", "c"]))}),
            10 => json!({"purge": "readings", "before": time(rng.i64(0..=self.minutes / 2))}),
            11 => json!({"rules": "grade", "csv": format!("units,band\n< {},low\n-,high\n", rng.u8(2..4))}),
            _ => self.site(rng),
        }
    }

    fn append(&mut self, rng: &mut Rng, count: usize, is_late: bool) -> Json {
        let ids = self.next_id..self.next_id + count as i64;
        self.next_id = ids.end;
        json!({"append": "readings", "rows": ids.map(|id| self.row(rng, id, is_late)).collect::<Vec<_>>()})
    }

    fn site(&self, rng: &mut Rng) -> Json {
        json!({"upsert": "sites", "rows": [{"site": pick(rng, &["a", "b", "c"]), "town": pick(rng, &["Ely", "Rye"])}]})
    }

    fn row(&mut self, rng: &mut Rng, id: i64, is_late: bool) -> Json {
        self.minutes += rng.i64(0..5) * 30;
        let mut row = json!({
            "id": id,
            "site": pick(rng, &["a", "b", "c", ""]),
            "ts": time(if is_late { rng.i64(0..=self.minutes) } else { self.minutes }),
            "kwh": f64::from(rng.i8(-4..16)) / 4.0,
            "units": rng.u8(..5),
            "cost": f64::from(rng.u8(..)) / 4.0,
        });
        if let Some(column) = ["site", "ts", "kwh", "units", "cost"].get(rng.usize(..10)) {
            row[*column] = Json::Null;
        }
        row
    }
}

fn time(minutes: i64) -> String {
    jiff::Timestamp::from_second(2_000_000_400 + minutes * 60).unwrap().to_string()
}
