//! Readers see whole commits, writers lose none, and neither waits for the other.

use std::thread;

use ashlar_cube::{Change, GetAggregatesQuery, Session, Value};

use crate::check::{Folder, total};
use crate::probe::{Probe, eventually, numbers};

const ACCOUNTS: u64 = 40;
const MOVES: u64 = 60;

/// Each account has 100 in `current` and 100 in `savings`. The cube `current` reads both, through a join.
fn bank() -> Folder {
    let model = "tables.current = { source = 'accounts.csv', key = ['id'] }
                 tables.savings = { source = 'accounts.csv', key = ['id'] }
                 [cubes.current]
                 joins = [{ table = 'savings', on = ['id'] }]
                 measures = { own = 'sum(amount)', both = 'own + sum(savings.amount)' }
                 [cubes.savings]
                 measures.own = 'sum(amount)'
                 rollups = [{ by = ['id'], measures = ['own'] }]";
    let accounts: String = (0..ACCOUNTS).map(|id| format!("\n{id},100")).collect();
    Folder::new(model, &[("accounts.csv", &format!("id,amount{accounts}"))])
}

fn read(session: &Session, cube: &str, measure: &str) -> u64 {
    match session.execute(&GetAggregatesQuery::new(cube).measures([measure])).unwrap().get(&[], measure) {
        Some(Value::Int(amount)) => amount as u64,
        other => panic!("`{measure}` is {other:?}"),
    }
}

#[test]
fn readers_see_one_total_while_writers_move_amounts_between_tables() {
    let folder = bank();
    let engine = &folder.builder().with_threads(2).open().unwrap();
    let commits = engine.subscribe();
    let write = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..MOVES {
            let mut add =
                |table, sum| Change::update(table, [("amount", sum)], format!("id = {}", rng.u64(..ACCOUNTS)));
            engine.session().commit([add("current", "amount - 1"), add("savings", "amount + 1")]).unwrap();
        }
    };
    let across_a_join = || assert_eq!(read(&engine.session(), "current", "both"), 200 * ACCOUNTS);
    let across_cubes = || {
        let mut session = engine.session();
        let moved = session.pin() - 1;
        let amounts = ["current", "savings"].map(|cube| read(&session, cube, "own"));
        assert_eq!(amounts, [100 * ACCOUNTS - moved, 100 * ACCOUNTS + moved]);
    };
    let merge = || engine.compact().unwrap();
    thread::scope(|scope| {
        let writers = [1, 2].map(|seed| scope.spawn(move || write(seed)));
        let meanwhile = |act: &(dyn Fn() + Sync)| {
            while !writers.iter().all(|writer| writer.is_finished()) {
                act();
                thread::yield_now();
            }
            act();
        };
        thread::scope(|readers| {
            readers.spawn(|| meanwhile(&across_a_join));
            readers.spawn(|| meanwhile(&across_cubes));
            meanwhile(&merge);
        });
    });
    assert!(commits.try_iter().map(|commit| commit.version).eq(2..2 + 2 * MOVES));
}

#[test]
fn a_running_query_holds_up_no_commit_and_sees_none() {
    let probe = Probe::blocking();
    let engine = probe.attach(numbers(100)).open().unwrap();
    thread::scope(|scope| {
        let reader = scope.spawn(|| engine.session().execute(&total(["sum(probe(amount)) as n"])).unwrap());
        eventually(|| probe.is_reached());
        engine.session().commit([Change::delete("numbers", "id >= 10")]).unwrap();
        engine.compact().unwrap();
        assert!(!reader.is_finished());
        probe.release();
        assert_eq!(reader.join().unwrap().get(&[], "n"), Some(Value::Int(4_950)));
    });
}

#[test]
fn a_running_commit_holds_up_no_query_and_can_be_cancelled() {
    let probe = Probe::blocking();
    let engine = probe.attach(numbers(100)).open().unwrap();
    let (session, count) = (engine.session(), || read(&engine.session(), "numbers", "count(*)"));
    thread::scope(|scope| {
        let changes = [Change::delete("numbers", "id < 10"), Change::delete("numbers", "probe(amount) < 50")];
        let writer = scope.spawn(|| session.commit(changes));
        eventually(|| probe.is_reached());
        assert_eq!((count(), writer.is_finished(), session.canceller().cancel()), (100, false, true));
        probe.release();
        // A commit that had no check left to make goes through, and whole.
        let left = writer.join().unwrap().map_or(100, |_| 50);
        assert_eq!(count(), left);
    });
}
