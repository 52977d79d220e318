//! With concurrent writers and runners, a clock that jumps both ways, and `kill -9` at random moments, an analytic's
//! runs take every row exactly once. The test starts itself again as the process to kill.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use ashlar_cube::{Engine, Session};
use fastrand::Rng;
use serde_json::json;

use crate::check::Folder;
use crate::derived::{Clock, lines};
use crate::live::commit;

const MODEL: &str = "
    tables.pings = { types = { id = 'int', sent = 'timestamp' }, key = ['id'], stamp = 'seen' }
    calculated.copied.sql = 'select id, seen from pings'
    [recurring.by_stamp]
    source = 'pings'
    timestamp = 'seen'
    every = '1m'
    sql = 'select id, seen, $window_start as since, $window_end as until from pings'
    [recurring.by_own_time]
    source = 'pings'
    timestamp = 'sent'
    every = '2m'
    sql = 'select id from pings'
    [recurring.by_copy]
    source = 'copied'
    timestamp = 'seen'
    every = '3m'
    late = 'skip'
    sql = 'select id from copied'
";
/// Holds the round and the folder, in the process that is to be killed.
const VICTIM: &str = "ASHLAR_TEST_VICTIM";
const KILLS: i64 = 12;
const MINUTE: i64 = 60_000_000;
const START: i64 = 30_000_000 * MINUTE;

#[test]
fn every_row_is_taken_once() {
    if let Some((round, folder)) = env::var(VICTIM).ok().as_deref().and_then(|it| it.split_once(' ')) {
        return work_until_killed(round.parse().unwrap(), Path::new(folder));
    }
    let (folder, mut rng, mut returned) = (Folder::new(MODEL, &[]), Rng::with_seed(1), Vec::new());
    for round in 0..KILLS {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "exactly_once::every_row_is_taken_once", "--nocapture"]).stdout(Stdio::piped());
        let mut child = command.env(VICTIM, format!("{round} {}", folder.path("").display())).spawn().unwrap();
        let mut said = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let id = |line: &str| Some(line.split_once("committed ")?.1.strip_suffix('.')?.to_string());
        for _ in 0..rng.usize(1..4) {
            let ran = said.by_ref().inspect(|line| returned.extend(id(line))).any(|line| line.ends_with("ran"));
            assert!(ran, "round {round} failed before it was killed");
        }
        thread::sleep(Duration::from_micros(rng.u64(..50_000)));
        child.kill().unwrap();
        returned.extend(said.filter_map(|line| id(&line)));
        child.wait().unwrap();
    }

    let clock = Clock::default();
    clock.set_micros(2 * START);
    let session = open(&folder.path(""), &clock);
    assert!(session.run_due().unwrap().iter().all(|run| run.error.is_none()));
    let ids = lines(&session, "select id from pings");
    assert!(!returned.is_empty() && returned.iter().all(|id| ids.binary_search(id).is_ok()), "a commit was lost");
    for table in ["by_stamp", "by_own_time", "by_copy"] {
        assert_eq!(lines(&session, &format!("select id from {table}")), ids, "{table}");
        let runs = session.history(table).unwrap();
        let windows: Vec<_> = runs.iter().map(|run| run.window.unwrap()).collect();
        assert!(windows.windows(2).all(|pair| pair[1].start == Some(pair[0].end)), "{table}: {windows:?}");
        assert_eq!(runs.iter().any(|run| run.late_rows > 0), table == "by_own_time", "{table}");
    }
    assert_eq!(lines(&session, "select count(*) from by_stamp where seen < since or seen >= until"), ["0"]);
}

fn open(folder: &Path, clock: &Clock) -> Session {
    let builder = Engine::builder().with_file(folder.join("model.toml")).with_state(folder.join("state"));
    clock.attach(builder).with_threads(2).open().unwrap().session()
}

fn work_until_killed(round: i64, folder: &Path) {
    // A failure in any thread ends the process, which the test then sees.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    let (clock, first) = (&Clock::default(), START + round * 30 * MINUTE);
    clock.set_micros(first);
    let session = &open(folder, clock);
    thread::scope(|scope| {
        for writer in 0..2 {
            scope.spawn(move || {
                let (mut session, mut rng) = (session.clone(), Rng::with_seed((2 * round + writer) as u64));
                for id in (0..100_000).map(|n| round * 1_000_000 + 2 * n + writer) {
                    clock.advance(rng.i64(-2 * MINUTE..3 * MINUTE));
                    let sent = jiff::Timestamp::from_microsecond(first + rng.i64(-30 * MINUTE..60 * MINUTE)).unwrap();
                    let sent = (rng.u8(..8) > 0).then(|| sent.to_string());
                    commit(&mut session, &json!([{"append": "pings", "rows": [{"id": id, "sent": sent}]}]));
                    println!("committed {id}.");
                    thread::sleep(Duration::from_millis(rng.u64(..8)));
                }
            });
            scope.spawn(move || {
                loop {
                    for run in session.run_due().unwrap() {
                        assert_eq!(run.error, None);
                        println!("ran");
                    }
                    thread::sleep(Duration::from_millis(1));
                }
            });
        }
    });
}
