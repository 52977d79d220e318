//! Recurring analytics: stamps, windows and schedules, under a clock that the test sets.

use std::sync::mpsc::channel;
use std::time::Duration;

use ashlar_cube::{
    Change, ColumnType, Engine, LateRows, RecurringAnalytic, Session, SourceFiles, Table, WriteMode, column,
};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use crate::check::{Folder, assert_error, refusal};
use crate::derived::{Clock, lines};
use crate::live::{answer, commit};

const FIVE_MINUTES: Duration = Duration::from_secs(300);

fn pings() -> Table {
    let table = Table::new("pings").with_type("id", ColumnType::Int).with_type("day", ColumnType::Date);
    table.with_stamp("seen").with_column("hour", "date_part('hour', seen)")
}

fn taken(sql: &str) -> RecurringAnalytic {
    RecurringAnalytic::new("taken", "pings", sql).with_timestamp("seen").with_interval(FIVE_MINUTES)
}

fn open(analytic: RecurringAnalytic, clock: &Clock) -> Session {
    clock.attach(Engine::builder()).with_table(pings()).with_recurring(analytic).open().unwrap().session()
}

fn append(session: &mut Session, rows: Json) {
    commit(session, &json!([{"append": "pings", "rows": rows}]));
}

fn run_due(session: &Session) -> Vec<String> {
    session.run_due().unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn the_stamp_is_the_engines_to_write() {
    let clock = Clock::default();
    let mut session = open(taken("select id from pings"), &clock);
    clock.set("2035-06-01T10:00:00Z");
    append(&mut session, json!([{"id": 1}, {"id": 2}]));
    clock.set("2035-06-01T11:00:00Z");
    session.commit([Change::update("pings", [("id", "3")], "id = 2")]).unwrap();
    assert_eq!(
        lines(&session, "select id, seen, hour from pings"),
        ["1 2035-06-01T10:00:00Z 10", "3 2035-06-01T11:00:00Z 11"]
    );
    assert_error(
        &session.commit([Change::update("pings", [("seen", "null")], "true")]).unwrap_err(),
        "query",
        &["seen"],
    );
    let given = json!({"op": "commit", "changes": [{"append": "pings", "rows": [{"seen": "2035-06-01T09:00:00Z"}]}]});
    assert_eq!(answer(&mut session, &given)["error"]["kind"], "data");
}

#[test]
fn a_stamp_never_goes_back_even_if_its_rows_are_gone() {
    let (clock, folder) = (Clock::default(), Folder::new("", &[]));
    let open = || {
        clock.attach(Engine::builder()).with_table(pings()).with_state(folder.path("state")).open().unwrap().session()
    };
    clock.set("2035-06-01T10:00:00Z");
    commit(&mut open(), &json!([{"append": "pings", "rows": [{"id": 1}]}, {"delete": "pings", "where": "true"}]));
    clock.set("2035-06-01T09:00:00Z");
    let mut session = open();
    append(&mut session, json!([{"id": 2}]));
    assert_eq!(lines(&session, "select seen from pings"), ["2035-06-01T10:00:00Z"]);
}

#[test]
fn the_first_start_is_a_null_timestamp() {
    let clock = Clock::default();
    let session = open(
        taken("select date_trunc('hour', $window_start) as since, $window_end - $window_start is null as first"),
        &clock,
    );
    for now in ["2035-06-01T10:05:00Z", "2035-06-01T10:10:00Z"] {
        clock.set(now);
        session.run_due().unwrap();
    }
    assert_eq!(lines(&session, "select * from taken"), ["2035-06-01T10:00:00Z false", "null true"]);
}

#[test]
fn a_date_belongs_to_the_window_that_holds_its_midnight() {
    let clock = Clock::default();
    let analytic = taken("select id from pings").with_timestamp("day").with_late(LateRows::Skip);
    let mut session = open(analytic.with_filter(column("id").ne(4)).with_write(WriteMode::Replace), &clock);
    append(&mut session, json!([{"id": 1, "day": "2035-06-01"}, {"id": 2, "day": "2035-06-02"}, {"id": 3}, {"id": 4}]));
    clock.set("2035-06-02T00:00:00Z");
    assert_eq!(run_due(&session), ["taken: until 2035-06-02T00:00:00Z, 1 row read, 1 late"]);
    clock.set("2035-06-02T00:05:00Z");
    assert_eq!(run_due(&session), ["taken: from 2035-06-02T00:00:00Z until 2035-06-02T00:05:00Z, 1 row read"]);
    assert_eq!(lines(&session, "select * from taken"), ["2"]);
}

#[test]
fn history_keeps_the_last_thousand_runs() {
    let clock = Clock::default();
    let session = open(taken("select 1 as n").with_write(WriteMode::Replace), &clock);
    for run in 1..=1_003 {
        clock.set_micros(run * 300_000_000);
        session.run_due().unwrap();
    }
    let ends =
        session.history("TAKEN").unwrap().into_iter().map(|run| run.window.unwrap().end.as_micros() / 300_000_000);
    assert!(ends.eq(4..=1_003));
}

/// The twin walks through the minutes. A fixed time fires when the wall clock first reaches or passes it.
#[test]
fn cron_times_agree_with_a_walk_through_each_change_of_the_clocks() {
    type Matches = fn(i8, i8) -> bool;
    let patterns: [(&str, Matches); 3] = [
        ("30 2 * * *", |hour, minute| (hour, minute) == (2, 30)),
        ("*/20 1-3 * * *", |hour, minute| (1..=3).contains(&hour) && minute % 20 == 0),
        ("45 * * * *", |_, minute| minute == 45),
    ];
    let nights = [
        ("Europe/Berlin", "2035-03-24T23:00:00Z"),
        ("Europe/Berlin", "2035-10-27T23:00:00Z"),
        ("Australia/Lord_Howe", "2035-03-31T13:00:00Z"),
        ("Australia/Lord_Howe", "2035-10-06T13:00:00Z"),
    ];
    for ((pattern, matches), (zone_name, start)) in patterns.into_iter().flat_map(|it| nights.map(|night| (it, night)))
    {
        let (clock, zone, start) =
            (Clock::default(), TimeZone::get(zone_name).unwrap(), start.parse::<Timestamp>().unwrap());
        let analytic =
            RecurringAnalytic::new("taken", "pings", "select 1 as n").with_cron(pattern).with_time_zone(zone_name);
        let (session, minute) = (open(analytic, &clock), SignedDuration::from_mins(1));
        clock.set_micros(start.as_microsecond());
        session.run_due().unwrap();
        let mut reached = zone.to_datetime(start);
        for now in (1..240).map(|minutes| start + minute * minutes) {
            let (shown, before) = (zone.to_datetime(now), reached);
            reached = reached.max(shown);
            let mut passed = (1..).map(|minutes| before + minute * minutes).take_while(|&time| time <= shown);
            let is_due = match pattern.contains(" * * * *") {
                true => matches(shown.hour(), shown.minute()),
                false => passed.any(|time| matches(time.hour(), time.minute())),
            };
            clock.set_micros(now.as_microsecond() + 500_000);
            let ends: Vec<_> =
                session.run_due().unwrap().iter().map(|run| run.window.unwrap().end.as_micros()).collect();
            assert_eq!(
                ends,
                Vec::from_iter(is_due.then(|| now.as_microsecond())),
                "`{pattern}` in {zone_name} at {now}"
            );
        }
    }
}

#[test]
fn a_faulty_analytic_is_refused() {
    for (settings, words) in [
        ("", &["recurring.taken.every", "needs `every` or `cron`"][..]),
        ("every = '0s'", &["recurring.taken.every"]),
        ("every = '1m'\ncron = '* * * * *'", &["not both"]),
        ("every = '1d'\ntime_zone = 'UTC'", &["only `cron` has a zone"]),
        ("cron = 'nightly'", &["no cron pattern"]),
        ("cron = '0 0 30 2 *'", &["no time matches"]),
        ("cron = '0 2 * * *'\ntime_zone = 'Mars/Tharsis'", &["no time zone"]),
        ("every = '1m'\nwrite = 'upsert'", &["needs a `key`"]),
        ("every = '1m'\nlate = 'skip'", &["no row is late"]),
        ("every = '1m'\ntimestamp = 'id'", &["recurring.taken.timestamp", "line 6"]),
        ("every = '1m'\nwhere = 'speed > 1'", &["recurring.taken.where", "speed"]),
    ] {
        let model = format!(
            "tables.pings.types.id = 'int'\n[recurring.taken]\nsource = 'pings'\nsql = 'select id from pings'\n{settings}"
        );
        assert_error(&refusal(Folder::new(&model, &[]).builder()), "model", words);
    }
    assert_error(&refusal(Engine::builder().with_table(pings().with_stamp("ID"))), "model", &["tables.pings.stamp"]);
}

#[test]
fn what_is_due_runs_in_the_order_of_the_file() {
    let model = "tables.pings.types.id = 'int'
                 [recurring.z]\nsource = 'pings'\nsql = 'select * from y'\nevery = '1h'
                 [calculated.y]\nsql = 'select * from pings'\nevery = '1h'
                 [recurring.x]\nsource = 'z'\nsql = 'select * from z'\nevery = '1h'";
    let runs = Folder::new(model, &[]).builder().open().unwrap().session().run_due().unwrap();
    assert_eq!(runs.iter().map(|run| run.name.as_str()).collect::<Vec<_>>(), ["z", "y", "x"]);
}

#[test]
fn the_scheduler_syncs_and_runs_until_it_is_dropped() {
    let model = "tables.pings.source = 'pings.csv'
                 recurring.taken = { source = 'pings', sql = 'select count(*) as n from pings', every = '1h' }";
    let (clock, folder) = (Clock::default(), Folder::new(model, &[("pings.csv", "id\n1")]));
    let (session, (sender, runs)) = (clock.attach(folder.builder()).open().unwrap().session(), channel());
    let scheduler = session.start_scheduler(SourceFiles::Synced, move |run| sender.send(run).unwrap()).unwrap();
    assert_eq!(runs.recv().unwrap().unwrap().rows_read, 1);
    std::fs::write(folder.path("pings.csv"), "id\n1\n2\n").unwrap();
    clock.set("1970-01-01T01:00:00Z");
    assert_eq!(runs.recv().unwrap().unwrap().rows_read, 2);
    drop(scheduler);
    assert!(runs.recv().is_err(), "the thread has ended");
}

#[test]
fn a_row_is_taken_once_though_its_time_moves() {
    let (clock, folder) = (Clock::default(), Folder::new("", &[]));
    let open = |timestamp: &str, now: &str| {
        clock.set(now);
        let builder = clock.attach(Engine::builder()).with_table(pings()).with_state(folder.path("state"));
        builder.with_recurring(taken("select id from pings").with_timestamp(timestamp)).open().unwrap().session()
    };
    let read = |session: Session| session.run_due().unwrap().remove(0);
    append(&mut open("seen", "2035-06-01T10:00:00Z"), json!([{"id": 1, "day": "2035-06-02"}]));
    assert_eq!(read(open("seen", "2035-06-01T11:00:00Z")).rows_read, 1);
    append(&mut open("day", "2035-06-01T12:00:00Z"), json!([{"id": 2, "day": "2035-06-04"}]));
    assert_eq!(read(open("day", "2035-06-03T00:00:00Z")).rows_read, 0);
    assert!(read(open("seen", "2035-06-03T01:00:00Z")).to_string().contains("rows were waiting"));
    assert_eq!(read(open("day", "2035-06-05T00:00:00Z")).rows_read, 1);
    assert_eq!(lines(&open("seen", "2035-06-05T00:00:00Z"), "select id from taken"), ["1", "2"]);
}

#[test]
fn a_full_refresh_gives_an_analytic_no_row_again() {
    let model = "tables.pings = { types.id = 'int', stamp = 'seen' }
                 calculated.copy = { sql = 'select * from pings', incremental = 'never' }
                 recurring.taken = { source = 'copy', timestamp = 'seen', sql = 'select id from copy', every = '1h' }";
    let (clock, folder) = (Clock::default(), Folder::new(model, &[]));
    let mut session = clock.attach(folder.builder()).open().unwrap().session();
    for id in 1..=2 {
        append(&mut session, json!([{"id": id}]));
        clock.advance(3_600_000_000);
        session.run_due().unwrap();
    }
    assert_eq!(lines(&session, "select id from taken"), ["1", "2"]);
}
