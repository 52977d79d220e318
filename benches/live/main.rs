//! Measures live data on the comparison's star: what commits cost, and what they cost the queries after them.
//!
//! Each section opens its own engine, so none inherits another's history. The background merges as it always does.

mod star;
#[path = "../workload.rs"]
mod workload;

use std::path::Path;
use std::time::Instant;

use ashlar_cube::{Change, EngineBuilder, GetAggregatesQuery, Session, column};
use star::{FACTS, ROLLED_UP, Star};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Section = fn(&Path) -> Outcome;

const SECTIONS: &[(&str, Section)] =
    &[("commits", commits), ("churn", churn), ("joined", joined), ("rollup", rollup), ("state", state)];

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let Some((model, chosen)) = arguments.split_first().filter(|(path, _)| path.ends_with(".toml")) else {
        eprintln!("skipped; to measure live data, run: cargo bench --bench live -- MODEL [SECTION…]");
        return Ok(());
    };
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("`{unknown}` is no section; the sections are {}", names.join(", ")).into());
    }
    for (name, section) in SECTIONS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name)) {
        fastrand::seed(1);
        println!("### {name}\n");
        section(Path::new(model))?;
        println!();
    }
    Ok(())
}

/// One-row commits, and appends in batches, at two sizes of the table.
fn commits(model: &Path) -> Outcome {
    const COMMITS: usize = 5_000;
    const BATCHES: usize = 300;
    heading(&["facts", "append, µs", "p99", "upsert, µs", "p99", "delete, µs", "p99", "batches of 10,000, M rows/s"]);
    for shares in [10, 1] {
        let star = Star::new(model, shares)?;
        let mut feed = Feed::new(&star)?;
        print!("| {} ", star.facts);
        for change in Feed::ONE_ROW {
            let times = Times::of(COMMITS, || change(&mut feed).and_then(|change| feed.commit(change)))?;
            print!("| {:.0} | {:.0} ", times.quantile(0.5) * 1e3, times.quantile(0.99) * 1e3);
        }
        let first_id = feed.next_id;
        let times = Times::of(BATCHES, || feed.append(10_000).and_then(|change| feed.commit(change)))?;
        println!("| {:.1} |", (feed.next_id - first_id) as f64 / times.0.iter().sum::<f64>() / 1e3);
    }
    Ok(())
}

/// The comparison's queries on a fresh load, and straight after many small commits.
fn churn(model: &Path) -> Outcome {
    const COMMITS: usize = 100_000;
    let workloads = [("ssb", include_str!("../peers/ssb.toml")), ("pivot", include_str!("../peers/pivot.toml"))];
    let workloads = workloads.map(|(name, text)| (name, workload::queries(text)));
    let time_all = |session: &Session| -> Outcome<Vec<Vec<f64>>> {
        let time = |(_, query): &(String, _)| median_ms(session, query);
        workloads.iter().map(|(_, queries)| queries.iter().map(time).collect()).collect()
    };
    let star = Star::new(model, 1)?;
    let mut feed = Feed::new(&star)?;
    let fresh = time_all(&feed.session)?;
    let mut spent_ms = 0.0;
    for change in Feed::ONE_ROW.iter().cycle().take(COMMITS) {
        spent_ms += change(&mut feed).and_then(|change| feed.commit(change))?;
    }
    let left = feed.session.engine().metrics();
    let after = time_all(&feed.session)?;

    println!("{COMMITS} commits of one row took {:.1} s.", spent_ms / 1e3);
    println!("They left {} segments and {} removed rows.\n", left.segments, left.removed_rows);
    heading(&["query", "fresh, ms", "after, ms", "ratio"]);
    for ((workload, queries), (fresh, after)) in workloads.iter().zip(fresh.iter().zip(&after)) {
        let ratios: Vec<_> = after.iter().zip(fresh).map(|(after, fresh)| after / fresh).collect();
        for (at, (name, _)) in queries.iter().enumerate() {
            println!("| {workload} {name} | {:.2} | {:.2} | {:.2} |", fresh[at], after[at], ratios[at]);
        }
        let mean_log = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
        println!("| **{workload}, geometric mean** | | | **{:.2}** |", mean_log.exp());
        println!("| **{workload}, worst** | | | **{:.2}** |", ratios.into_iter().fold(0.0, f64::max));
    }
    Ok(())
}

/// Moves one customer abroad, really or supposedly, and asks a query that this changes.
fn joined(model: &Path) -> Outcome {
    let session = Star::new(model, 1)?.builder()?.open()?.session();
    let abroad = [("c_region", "'EUROPE'"), ("c_nation", "'FRANCE'"), ("c_city", "'FRANCE   1'")];
    let mut customer = 0;
    let mut change = || {
        customer += 1;
        [Change::update("customer", abroad, column("custkey").eq(customer))]
    };
    heading(&["query by", "query alone, ms", "commit alone, ms", "commit and query, ms", "what_if and query, ms"]);
    for level in ["c_nation", "c_city", "custkey"] {
        let query = GetAggregatesQuery::new(FACTS).by([level]).measures(["sum(revenue) as sales"]);
        let alone = median_ms(&session, &query)?;
        let commit = Times::of(REPEATS, || ms(|| session.commit(change())))?;
        let real = Times::of(REPEATS, || ms(|| session.commit(change()).and_then(|_| session.execute(&query))))?;
        let supposed = Times::of(REPEATS, || ms(|| session.what_if(change())?.execute(&query)))?;
        let [commit, real, supposed] = [commit, real, supposed].map(|times| times.quantile(0.5));
        println!("| {level} | {alone:.1} | {commit:.1} | {real:.1} | {supposed:.1} |");
    }
    Ok(())
}

/// The same queries of two cubes that differ only in a rollup.
fn rollup(model: &Path) -> Outcome {
    let measures = ["sum(revenue) as sales", "count(*) as n"];
    let rollup = toml::Table::from_iter([
        ("by".into(), vec!["d_month", "c_nation"].into()),
        ("measures".into(), measures.to_vec().into()),
    ]);
    let session = Star::new(model, 1)?.builder_with_rollup(rollup)?.open()?.session();
    heading(&["query by", "scan, ms", "rollup, ms", "times faster"]);
    for by in [&["d_year"][..], &["d_year", "c_nation"], &["d_month", "c_nation"]] {
        let [scanned, served] =
            [FACTS, ROLLED_UP].map(|cube| GetAggregatesQuery::new(cube).by(by.iter().copied()).measures(measures));
        if !session.execute(&served)?.stats().retrievals[0].rollup {
            return Err("the rollup didn't serve its query".into());
        }
        let (scan, rollup) = (median_ms(&session, &scanned)?, median_ms(&session, &served)?);
        println!("| {} | {scan:.2} | {rollup:.3} | {:.0} |", by.join(", "), scan / rollup);
    }
    Ok(())
}

/// Opening from the sources and from a state folder, each up to the answer of a first query.
fn state(model: &Path) -> Outcome {
    let star = Star::new(model, 1)?;
    let folder = tempfile::tempdir_in(model.parent().ok_or("the model is in no folder")?)?;
    let count = GetAggregatesQuery::new(FACTS).measures(["count(*) as n"]);
    let open = |builder: EngineBuilder| {
        ms(|| builder.open().and_then(|engine| Ok((engine.session().execute(&count)?, engine))))
    };
    let with_state = || open(star.builder()?.with_state(folder.path()));
    let (in_memory, first, again) = (open(star.builder()?)?, with_state()?, Times::of(3, with_state)?.quantile(0.5));
    heading(&["opening", "s", "times as long as reopening"]);
    for (name, ms) in [("in memory", in_memory), ("into a new folder", first), ("from that folder", again)] {
        println!("| {name} | {:.2} | {:.1} |", ms / 1e3, ms / again);
    }
    Ok(())
}

/// A session of a fresh engine, and changes to its facts.
struct Feed<'a> {
    star: &'a Star,
    session: Session,
    next_id: i64,
}

impl<'a> Feed<'a> {
    const ONE_ROW: [fn(&mut Self) -> Outcome<Change>; 3] = [
        |feed| feed.append(1),
        |feed| Ok(Change::upsert(FACTS, feed.star.rows(fastrand::i64(0..feed.next_id), 1)?)),
        |feed| Ok(Change::delete(FACTS, column("id").eq(fastrand::i64(0..feed.next_id)))),
    ];

    fn new(star: &'a Star) -> Outcome<Self> {
        Ok(Self { star, session: star.builder()?.open()?.session(), next_id: star.facts })
    }

    fn append(&mut self, count: usize) -> Outcome<Change> {
        let rows = self.star.rows(self.next_id, count)?;
        self.next_id += rows.num_rows() as i64;
        Ok(Change::append(FACTS, rows))
    }

    /// Commits one change, and says how many milliseconds that took.
    fn commit(&self, change: Change) -> Outcome<f64> {
        ms(|| self.session.commit([change]))
    }
}

const REPEATS: usize = 5;

/// Milliseconds, from the least up.
struct Times(Vec<f64>);

impl Times {
    fn of(count: usize, measure: impl FnMut() -> Outcome<f64>) -> Outcome<Self> {
        let mut times = std::iter::repeat_with(measure).take(count).collect::<Outcome<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(Self(times))
    }

    fn quantile(&self, share: f64) -> f64 {
        self.0[(self.0.len() as f64 * share) as usize]
    }
}

/// How long `work` takes. Dropping what it returns isn't counted.
fn ms<T>(work: impl FnOnce() -> ashlar_cube::Result<T>) -> Outcome<f64> {
    let start = Instant::now();
    let _result = work()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// A query's time after a first run: the median of 21 runs, or of as few as one if they are slow.
fn median_ms(session: &Session, query: &GetAggregatesQuery) -> Outcome<f64> {
    const PATIENCE_MS: f64 = 1_000.0;
    let run = || ms(|| session.execute(query));
    let runs = ((PATIENCE_MS / run()?) as usize).min(21) | 1;
    Ok(Times::of(runs, run)?.quantile(0.5))
}

fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
