//! Measures the server under load, on loopback: what heavy queries and commits do to small queries, and to memory.
//!
//! The server is this program again, in a process of its own, so that its memory is measured alone.

mod clients;
mod sales;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ashlar_server::{Account, Server};
use clients::{Http, Reader};
use futures::future::try_join_all;
use sales::Answers;
use serde_json::{Value, json};
use sysinfo::{Pid, ProcessesToUpdate, System};
use tokio::time::sleep;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PASSWORD: &str = "benchmark";
const READERS: usize = 64;
/// The loaded run's memory is shown in this many parts.
const PARTS: usize = 5;

struct Target {
    http: String,
    postgres: String,
    answers: Answers,
}

/// What the small queries of one port met with.
#[derive(Default)]
struct Tally {
    /// Sorted.
    times_ms: Vec<f64>,
    wrong: usize,
    failed: usize,
}

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let argument = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    if argument == "server" {
        return serve();
    }
    let Ok(seconds @ 5..) = argument.parse() else {
        eprintln!("skipped; to measure the server under load, run: cargo bench --bench serve -- SECONDS");
        return Ok(());
    };
    let mut server =
        Command::new(std::env::current_exe()?).arg("server").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(server.stdout.take().ok_or("the server has no output")?).lines();
    let mut address = || -> Outcome<_> { Ok(lines.next().ok_or("the server didn't start")??) };
    let target = Target { http: address()?, postgres: address()?, answers: Answers::new() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(measure(&target, Pid::from_u32(server.id()), Duration::from_secs(seconds)));
    // This closes its input, which ends it.
    server.wait()?;
    outcome
}

fn serve() -> Outcome {
    let (state, free) = (tempfile::tempdir()?, "127.0.0.1:0".parse()?);
    let server = Server::builder(sales::open(state.path())?.session())
        .with_account(Account::new("reader", PASSWORD).with_token("reader"))
        .with_account(Account::new("writer", PASSWORD).with_token("writer").with_admin_rights())
        .with_http(free)
        .with_postgres(free)
        .start()?;
    let (url, postgres) = server.url().zip(server.postgres_address()).ok_or("a port is missing")?;
    println!("{}\n{postgres}", url.trim_start_matches("http://"));
    std::io::stdin().lines().for_each(drop);
    Ok(())
}

async fn measure(target: &Target, server: Pid, time: Duration) -> Outcome {
    let quiet_time = (time / 4).min(Duration::from_secs(30));
    let mut readers = Vec::new();
    for _ in 0..READERS / 2 {
        readers.push(Reader::Http(Http::connect(&target.http, "reader").await?));
        readers.push(Reader::of_postgres(&target.postgres).await?);
    }
    read(target, &mut readers, Instant::now() + quiet_time / 5).await?;
    let quiet = read(target, &mut readers, Instant::now() + quiet_time).await?;

    let end = Instant::now() + time;
    let too_large = || json!({"op": "query", "by": ["customer", "day"], "context": {"intermediate_limit": 100_000}});
    let text = "select count(*) from sales a, sales b where a.store = 0 and a.amount + b.amount + a.day * b.day < 0";
    let too_long = json!({"op": "sql", "text": text, "context": {"time_limit": "2s"}});
    let large = json!({"op": "query", "by": ["customer"], "measures": ["median(amount)"], "show": 1});
    let (loaded, memory, stopped, stopped_too, timed_out, finished, commits) = tokio::try_join!(
        read(target, &mut readers, end),
        watch_memory(server, end),
        insist(target, "reader", too_large, Some("result_size"), end),
        insist(target, "reader", too_large, Some("result_size"), end),
        insist(target, "reader", || too_long.clone(), Some("time_limit"), end),
        insist(target, "reader", || large.clone(), None, end),
        insist(target, "writer", sales::commit, None, end),
    )?;

    println!("{} facts, {READERS} clients, {quiet_time:?} quiet and {time:?} loaded.", *sales::FACTS);
    let stopped = stopped + stopped_too;
    println!(
        "The load: {stopped} queries over a limit, {timed_out} out of time, {finished} large, and {commits} commits.\n"
    );
    println!(
        "| small queries | run | a second | median, ms | p99, ms | p99's target | wrong (target 0) | failed (target 0) |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for ((port, quiet), loaded) in ["HTTP", "PostgreSQL"].iter().zip(&quiet).zip(&loaded) {
        quiet.print(&format!("{port} | quiet"), quiet_time, "");
        loaded.print(&format!("{port} | loaded"), time, &format!("{:.1}", (3.0 * quiet.quantile(0.99)).max(20.0)));
    }
    let parts = memory.chunks(memory.len().div_ceil(PARTS));
    let means: Vec<_> = parts.map(|part| part.iter().sum::<f64>() / part.len() as f64).collect();
    println!("\nResident memory, the mean of each fifth of the loaded run: {means:.0?} MiB.");
    println!("The last is {:.2} times the second (target: flat, at most 1.10).", means[means.len() - 1] / means[1]);
    let is_sound = quiet.iter().chain(&loaded).all(|tally| tally.wrong + tally.failed == 0);
    if is_sound { Ok(()) } else { Err("some small queries failed, or were answered wrongly".into()) }
}

/// The readers use the two ports by turns. Each sends its next query as soon as it has an answer.
async fn read(target: &Target, readers: &mut [Reader], end: Instant) -> Outcome<[Tally; 2]> {
    let client = async |reader: &mut Reader| -> Outcome<Tally> {
        let mut tally = Tally::default();
        while Instant::now() < end {
            let (region, day, start) =
                (fastrand::i64(0..sales::REGIONS), fastrand::i64(0..sales::DAYS), Instant::now());
            match reader.stores(region, day).await {
                Ok(stores) => tally.wrong += usize::from(stores != target.answers.of(region, day)),
                Err(_) => tally.failed += 1,
            }
            tally.times_ms.push(start.elapsed().as_secs_f64() * 1e3);
        }
        Ok(tally)
    };
    let mut ports: [Tally; 2] = Default::default();
    for (number, tally) in try_join_all(readers.iter_mut().map(&client)).await?.into_iter().enumerate() {
        let port = &mut ports[number % 2];
        port.times_ms.extend(tally.times_ms);
        (port.wrong, port.failed) = (port.wrong + tally.wrong, port.failed + tally.failed);
    }
    ports.iter_mut().for_each(|port| port.times_ms.sort_by(f64::total_cmp));
    Ok(ports)
}

/// Sends one request after another, each of which must end with that `error`, and says how many it sent.
async fn insist(
    target: &Target,
    token: &'static str,
    request: impl Fn() -> Value,
    error: Option<&str>,
    end: Instant,
) -> Outcome<u64> {
    let (mut client, mut count) = (Http::connect(&target.http, token).await?, 0);
    while Instant::now() < end {
        let answer = client.ask(&request()).await?;
        if answer["error"]["kind"].as_str() != error {
            return Err(format!("expected {error:?}, and got {answer}").into());
        }
        count += 1;
    }
    Ok(count)
}

/// The server's resident memory in MiB, twice a second.
async fn watch_memory(server: Pid, end: Instant) -> Outcome<Vec<f64>> {
    let (mut system, mut samples) = (System::new(), Vec::new());
    while Instant::now() < end {
        system.refresh_processes(ProcessesToUpdate::Some(&[server]), false);
        samples.push(system.process(server).ok_or("the server is gone")?.memory() as f64 / f64::from(1 << 20));
        sleep(Duration::from_millis(500)).await;
    }
    Ok(samples)
}

impl Tally {
    fn quantile(&self, share: f64) -> f64 {
        self.times_ms.get((self.times_ms.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
    }

    fn print(&self, heading: &str, time: Duration, target: &str) {
        let (rate, median, p99) =
            (self.times_ms.len() as f64 / time.as_secs_f64(), self.quantile(0.5), self.quantile(0.99));
        println!("| {heading} | {rate:.0} | {median:.1} | {p99:.1} | {target} | {} | {} |", self.wrong, self.failed);
    }
}
