//! `ashlar refresh` and `ashlar run`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use super::{check, file, run, start};

/// A model over a file of two rows, with an empty state folder. All three are called `name`.
fn model(name: &str, derived: &str) -> PathBuf {
    let rows = file(&format!("{name}.csv"), "van\n7\nspare\n");
    let _ = fs::remove_dir_all(rows.with_file_name(name));
    file(&format!("{name}.toml"), &format!("tables.vans.source = '{name}.csv'\n{derived}"))
}

#[test]
fn refresh_goes_on_from_the_state_folder() {
    let model = model("refreshed", "calculated.counted.sql = 'select count(*) as n from vans'");
    check("refresh --state refreshed", &model, "\ncounted: full (first_run), 2 rows read\n");
    file("refreshed.csv", "van\n7\nspare\n8\n");
    check("refresh --state refreshed", &model, "\ncounted: incremental, 1 row read\n");
    for (command, word) in
        [("refresh", "--state"), ("run", "--watch"), ("run --watch", "nothing in the model has a schedule")]
    {
        let outcome = run(command, &model);
        assert!(outcome.status == 2 && outcome.err.contains(word), "{command}: {}", outcome.err);
    }
}

#[test]
fn run_exits_with_1_if_a_run_fails_and_makes_the_others() {
    let analytics = "recurring.bad = { source = 'vans', every = '1d', sql = 'select cast(van as int) as n from vans' }
                     recurring.good = { source = 'vans', every = '1d', sql = 'select van from vans' }";
    let outcome = run("run --state failing", model("failing", analytics));
    let lines: Vec<_> = outcome.out.lines().collect();
    assert!(matches!(lines[..], [bad, good] if bad.contains("spare") && good.ends_with("2 rows read")), "{lines:?}");
    assert_eq!((outcome.status, outcome.err.as_str()), (1, "error: 1 of 2 runs failed\n"));
}

#[test]
fn watch_syncs_before_each_run() {
    let analytic =
        "recurring.all = { source = 'vans', every = '1ms', sql = 'select van from vans', write = 'replace' }";
    let mut child = start("run --watch", model("watched", analytic));
    let mut runs = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = runs.next();
    file("watched.csv", "van\n7\nspare\n8\n");
    let is_synced = runs.take(100).any(|run| run.ends_with("3 rows read"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(first.is_some_and(|run| run.ends_with("2 rows read")) && is_synced);
}
