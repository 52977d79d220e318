//! Kills `ashlar batch --state` in the midst of a stream of commits, again and again on the same folders.
//!
//! Commit `n` writes `n` to two tables, so the rows say which commits they hold, and whether those are whole.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::time::Instant;
use std::{fs, thread};

use serde_json::{Value as Json, json};

use super::{file, start};

const MODEL: &str = r#"
tables.log = { types = { n = "int", pad = "text" }, key = ["n"] }
tables.slots = { types = { slot = "int", n = "int" }, key = ["slot"] }
cubes.log = {}
cubes.slots = {}
"#;
const KILLS: usize = 200;
const FOLDERS: usize = 4;
/// The log keeps so many rows.
const KEPT: u64 = 20;
const SLOTS: u64 = 5;

/// Some rows are long enough for their segments to get files. Commits merge small segments as they go.
fn commit(n: u64) -> Json {
    let pad = if n.is_multiple_of(7) { "x".repeat(70_000) } else { String::new() };
    json!({"op": "commit", "changes": [
        {"append": "log", "rows": [{"n": n, "pad": pad}]},
        {"upsert": "slots", "rows": [{"slot": n % SLOTS, "n": n}]},
        {"delete": "log", "where": format!("n + {KEPT} <= {n}")},
    ]})
}

/// A table's rows after `commits`, if it keeps the latest `kept`.
fn expected(commits: u64, kept: u64) -> Json {
    (commits.saturating_sub(kept) + 1..=commits).map(|n| json!([n, 1])).collect()
}

fn kill_repeatedly(model: &Path, seed: u64) {
    let (state, mut random) = (format!("crash-{seed}"), fastrand::Rng::with_seed(seed));
    let _ = fs::remove_dir_all(model.with_file_name(&state));
    let mut returned = 0;
    for round in 0..=KILLS / FOLDERS {
        let mut child = start(&format!("batch --threads 2 --state {state}"), model);
        let (mut input, mut answers) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let mut ask = |request: Json| {
            input.write_all(format!("{request}\n").as_bytes()).unwrap();
            let answer: Json = serde_json::from_str(&answers.next().expect("the folder opens").unwrap()).unwrap();
            assert_eq!(answer.get("error"), None, "seed {seed}, round {round}");
            answer
        };
        let mut rows =
            |cube| ask(json!({"op": "query", "cube": cube, "by": ["n"], "measures": ["count(*) as c"]}))["rows"].take();
        let (log, slots) = (rows("log"), rows("slots"));
        let found = log.as_array().unwrap().last().map_or(0, |row| row[0].as_u64().unwrap());
        // One commit may have been saved, and not yet answered.
        assert!(
            (returned..=returned + 1).contains(&found),
            "seed {seed}, round {round}: {found} of {returned} commits"
        );
        assert_eq!((log, slots), (expected(found, KEPT), expected(found, SLOTS)), "seed {seed}, round {round}");

        // The first commit shows how long one takes on this machine, so that kills fall all over the next ones.
        let started = Instant::now();
        assert_eq!(ask(commit(found + 1))["version"], found + 2);
        let delay = started.elapsed().mul_f64(random.f64());
        thread::scope(|scope| {
            scope.spawn(move || (found + 2..).try_for_each(|n| input.write_all(format!("{}\n", commit(n)).as_bytes())));
            thread::sleep(delay);
            child.kill().unwrap();
        });
        child.wait().unwrap();
        let whole = answers.filter_map(|line| serde_json::from_str::<Json>(&line.unwrap()).ok());
        returned = whole.last().map_or(found + 1, |answer| answer["version"].as_u64().unwrap() - 1);
    }
}

#[test]
fn a_kill_leaves_every_commit_that_returned_and_no_part_of_another() {
    let model = &file("crash.toml", MODEL);
    thread::scope(|scope| (0..FOLDERS as u64).for_each(|seed| drop(scope.spawn(move || kill_repeatedly(model, seed)))));
}
