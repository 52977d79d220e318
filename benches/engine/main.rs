//! Criterion benchmarks of the whole engine, through its public API, on generated sales.
//!
//! `ASHLAR_FACTS` sets the number of facts.

mod limits;
mod load;
mod queries;
mod sales;
mod windows;

use std::time::Duration;

use criterion::Criterion;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let facts = std::env::var("ASHLAR_FACTS")
        .map_or(3_000_000, |count| count.replace('_', "").parse().expect("ASHLAR_FACTS is a number of facts"));
    let sales = sales::Sales::generate(facts);
    let session = sales.open().session();

    let mut criterion = Criterion::default().sample_size(20).warm_up_time(Duration::from_secs(1)).configure_from_args();
    load::bench(&mut criterion, &sales);
    queries::overhead(&mut criterion);
    queries::filtered(&mut criterion, &session);
    queries::pivot(&mut criterion, &session);
    queries::large(&mut criterion, &session);
    windows::bench(&mut criterion);
    limits::bench(&mut criterion, &session);
    criterion.final_summary();
}
