//! Measures a cluster on loopback: its fixed cost, what a second node gains, and what the query node has to merge.
//!
//! Each data node is this program again, in a process of its own, with one thread.

mod sales;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ashlar_cluster::{Cluster, Credentials, DataNode};
use ashlar_cube::{Engine, GetAggregatesQuery, Session};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const TOKEN: &str = "benchmark";
const FEW_FACTS: usize = 30_000;

/// A query node, and the processes of its data nodes.
struct Nodes {
    session: Session,
    processes: Vec<Child>,
}

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let numbers: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    match numbers[..] {
        [facts, share, shares] => serve(facts, share, shares),
        [millions] if millions > 0 => {
            overhead()?;
            let (one, two) = (Nodes::start(millions * 1_000_000, 1)?, Nodes::start(millions * 1_000_000, 2)?);
            println!("\n{millions} million facts.");
            scaling(&one.session, &two.session)?;
            merging(&two.session)
        }
        _ => {
            eprintln!("skipped; to measure a cluster, run: cargo bench --bench cluster -- MILLIONS_OF_FACTS");
            Ok(())
        }
    }
}

/// Serves until its input is closed.
fn serve(facts: usize, share: usize, shares: usize) -> Outcome {
    let session = sales::open(facts, share, shares)?.session();
    let node = DataNode::start(session, "127.0.0.1:0".parse()?, &Credentials::new(TOKEN)?)?;
    println!("{}", node.url());
    std::io::stdin().lines().for_each(drop);
    Ok(())
}

fn query<const L: usize, const M: usize>(levels: [&str; L], measures: [&str; M]) -> GetAggregatesQuery {
    GetAggregatesQuery::default().by(levels).measures(measures)
}

fn overhead() -> Outcome {
    let (local, three) = (sales::open(FEW_FACTS, 0, 1)?.session(), Nodes::start(FEW_FACTS, 3)?);
    println!("| {FEW_FACTS} facts | locally, ms | over 3 nodes, ms | more (target: under 5) |\n|---|---|---|---|");
    for (name, query) in [
        ("total", query([], ["revenue"])),
        ("filtered", query(["country"], ["revenue", "avg(quantity) as mean"]).filter("month = 7")),
        ("subtotals", query(["country", "channel"], ["revenue"]).with_subtotals()),
        ("shift", query(["month"], ["shift(revenue, month, -1) as before"])),
    ] {
        let [here, there] = race([&local, &three.session], &query, 301)?;
        println!("| {name} | {here:.2} | {there:.2} | {:.2} |", there - here);
    }
    Ok(())
}

fn scaling(one: &Session, two: &Session) -> Outcome {
    println!("\n| scan | 1 node, ms | 2 nodes, ms | times faster (target: 1.6) |\n|---|---|---|---|");
    let plain = ["revenue", "count(*) as n", "avg(quantity) as mean", "min(cents) as least", "max(cents) as most"];
    for (name, query) in [
        ("two levels", query(["month", "country"], ["revenue"])),
        ("five measures", query(["country", "channel"], plain)),
        ("subtotals", query(["month", "country"], ["revenue", "sum(cents * quantity) as gross"]).with_subtotals()),
        ("filter on columns", query(["country"], ["revenue"]).filter("quantity < 25 and cents > 100000")),
        ("by a column", query(["quantity"], ["revenue", "round(stddev(cents), 2) as spread"])),
    ] {
        let [whole, halves] = race([one, two], &query, 31)?;
        println!("| {name} | {whole:.1} | {halves:.1} | {:.2} |", whole / halves);
    }
    Ok(())
}

/// With n nodes, each scans for a time S / n, and the query node spends up to n × m on what they send. The sum is least
/// at n = √(S / m). That is a lower bound where a node's states shrink with its share, as a median's do.
fn merging(two: &Session) -> Outcome {
    println!("\n| over 2 nodes | locations a node | bytes a node | slower node, ms | the rest, ms | best at, nodes |");
    println!("|---|---|---|---|---|---|");
    for (name, query) in [
        ("sum by country", query(["country"], ["revenue"])),
        ("sum by month and country", query(["month", "country"], ["revenue"])),
        ("sum by month, country and quantity", query(["month", "country", "quantity"], ["revenue"])),
        ("sum by customer", query(["customer"], ["revenue"])),
        ("distinct customers by channel", query(["channel"], ["count(distinct customer) as buyers"])),
        ("median by channel", query(["channel"], ["median(cents) as middle"])),
    ] {
        let run = |_| {
            let start = Instant::now();
            two.execute(&query).map(|cells| (start.elapsed(), cells.stats().nodes.clone()))
        };
        let mut runs = (0..7).map(run).collect::<Result<Vec<_>, _>>()?;
        runs.sort_by_key(|run| run.0);
        let (all, nodes) = &runs[runs.len() / 2];
        let node = nodes.iter().max_by_key(|node| node.elapsed).ok_or("no node answered")?;
        let (scan, rest) = (millis(node.elapsed), millis(all.saturating_sub(node.elapsed)));
        let best = (2.0 * scan / (rest / 2.0)).sqrt();
        println!("| {name} | {} | {} | {scan:.1} | {rest:.1} | {best:.0} |", node.locations, node.bytes);
    }
    Ok(())
}

/// Each session's median time in milliseconds. They take turns, after a first run in which they must agree.
fn race(sessions: [&Session; 2], query: &GetAggregatesQuery, rounds: usize) -> Outcome<[f64; 2]> {
    if sessions[0].execute(query)?.to_string() != sessions[1].execute(query)?.to_string() {
        return Err(format!("the answers to {query:?} differ").into());
    }
    let mut times = [Vec::new(), Vec::new()];
    for side in (0..2 * rounds).map(|turn| turn % 2) {
        let start = Instant::now();
        sessions[side].execute(query)?;
        times[side].push(start.elapsed());
    }
    Ok(times.map(|mut times| millis(*times.select_nth_unstable(rounds / 2).1)))
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Nodes {
    fn start(facts: usize, count: usize) -> Outcome<Self> {
        let (mut processes, mut urls) = (Vec::new(), Vec::new());
        for share in 0..count {
            let mut command = Command::new(std::env::current_exe()?);
            command.args([facts, share, count].map(|number| number.to_string()));
            let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let output = BufReader::new(process.stdout.take().ok_or("the node has no output")?);
            urls.push(output.lines().next().ok_or("the node didn't start")??);
            processes.push(process);
        }
        let cluster = Cluster::new(urls, &Credentials::new(TOKEN)?)?;
        Ok(Self { session: Engine::builder().with_transport(Arc::new(cluster)).open()?.session(), processes })
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        // Waiting closes a process's input, which ends it.
        self.processes.iter_mut().for_each(|process| drop(process.wait()));
    }
}
