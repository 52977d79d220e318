//! Measures two promises on the comparison's star: a limit stops a query early, and costs nothing until it does.
//!
//! The differences sought are a few percent, less than a machine drifts between one Criterion benchmark and the next.
//! So the variants of a query take turns.

mod heap;
#[path = "../workload.rs"]
mod workload;

use std::time::Instant;

use ashlar_cube::{Engine, Error, GetAggregatesQuery, QueriesResultLimit, Session};

#[global_allocator]
static ALLOCATOR: heap::Counted = heap::Counted;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let Some(model) = arguments.next().filter(|path| path.ends_with(".toml")) else {
        eprintln!("skipped; to measure limits, run: cargo bench --bench limits -- MODEL [REPEATS]");
        return Ok(());
    };
    let repeats = arguments.next().map_or(Ok(21), |count| count.parse::<usize>())?.max(1);
    let session = Engine::builder().with_file(model).open()?.session();
    let queries = workload::queries(include_str!("../peers/pivot.toml"));
    let (_, huge) = queries.iter().find(|(name, _)| name == "huge").ok_or("the workload has no `huge` query")?;
    early_stop(&session, huge, repeats)?;
    unreached_limits(&session, &queries, repeats)
}

fn early_stop(session: &Session, huge: &GetAggregatesQuery, repeats: usize) -> Outcome {
    let stopped = huge.clone().with_context_value(QueriesResultLimit::default_limit());
    if passes(session, &stopped)? {
        return Err("`huge` fits the default limit; use a larger scale".into());
    }
    let locations = session.execute(huge)?.stats().locations;
    let times = median_ms(session, &[huge, &stopped], repeats)?;
    println!("| huge, {locations} locations | ms | share of the full run | peak extra heap, MB |\n|---|---|---|---|");
    for (name, query, ms) in [("in full", huge, times[0]), ("under default_limit()", &stopped, times[1])] {
        // How far the threads get before they stop varies, so this is the worst of the repeats.
        let peak = (0..repeats).map(|_| heap::peak_bytes(|| drop(session.execute(query)))).max().unwrap_or(0);
        println!("| {name} | {ms:.2} | {:.1}% | {:.1} |", 100.0 * ms / times[0], peak as f64 / 1e6);
    }
    Ok(())
}

fn unreached_limits(session: &Session, queries: &[(String, GetAggregatesQuery)], repeats: usize) -> Outcome {
    println!("\n| query | no limit, ms | no limit again | exactly its size | default_limit() |\n|---|---|---|---|---|");
    let mut ratios: [Vec<f64>; 3] = Default::default();
    for (name, query) in queries {
        let stats = session.execute(query)?.stats().clone();
        let largest = stats.retrievals.iter().map(|retrieval| retrieval.locations).max().unwrap_or(0);
        let exact = query.clone().with_context_value(QueriesResultLimit::with_limit(largest, stats.locations));
        if !passes(session, &exact)? {
            return Err(format!("`{name}` fails at limits of its own size").into());
        }
        let usual = query.clone().with_context_value(QueriesResultLimit::default_limit());
        let mut variants = vec![query, query, &exact];
        variants.extend(passes(session, &usual)?.then_some(&usual));

        let times = median_ms(session, &variants, repeats)?;
        let own = [1, 2, 3].map(|variant| times.get(variant).map(|ms| ms / times[0]));
        println!("| {name} | {:.2} | {} |", times[0], own.map(change).join(" | "));
        ratios.iter_mut().zip(own).for_each(|(all, ratio)| all.extend(ratio));
    }
    println!("| geometric mean | | {} |", ratios.map(|all| change(geometric_mean(&all))).join(" | "));
    Ok(())
}

/// Runs a query, and says whether it stayed within its location limits.
fn passes(session: &Session, query: &GetAggregatesQuery) -> Outcome<bool> {
    match session.execute(query) {
        Ok(_) => Ok(true),
        Err(Error::RetrievalResultSize(_)) => Ok(false),
        Err(other) => Err(other.into()),
    }
}

/// Each variant's median time. The order is new in each round, so that none always runs in another's wake.
fn median_ms(session: &Session, variants: &[&GetAggregatesQuery], repeats: usize) -> Outcome<Vec<f64>> {
    let mut samples = vec![Vec::new(); variants.len()];
    let mut turns: Vec<_> = (0..variants.len()).collect();
    for _ in 0..repeats {
        fastrand::shuffle(&mut turns);
        for &variant in &turns {
            let start = Instant::now();
            passes(session, variants[variant])?;
            samples[variant].push(start.elapsed());
        }
    }
    Ok(samples.iter_mut().map(|times| times.select_nth_unstable(repeats / 2).1.as_secs_f64() * 1e3).collect())
}

fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    (!ratios.is_empty()).then(|| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp())
}

fn change(ratio: Option<f64>) -> String {
    ratio.map_or("stopped".into(), |ratio| format!("{:+.1}%", 100.0 * (ratio - 1.0)))
}
