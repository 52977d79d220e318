//! Random worlds and random questions about them. A seed decides everything, so a failure can be run again.
//!
//! `ASHLAR_SEEDS=500` runs the first 500 seeds of each test instead of its usual few, and `ASHLAR_SEEDS=17..18` runs
//! seed 17 alone.

mod data;
mod journeys;
mod questions;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;

pub use data::{Variety, world};
pub use journeys::{journey, space, table, targets};
pub use questions::Questions;

/// Runs `case` for each seed, and names the seed of one that panics.
pub fn for_each_seed(usual_count: usize, case: impl Fn(usize, &mut Rng)) {
    let seeds = std::env::var("ASHLAR_SEEDS").map_or(0..usual_count, |text| {
        let (start, end) = text.split_once("..").unwrap_or(("0", &text));
        let number = |digits: &str| digits.parse().expect("ASHLAR_SEEDS is a count, or a range such as 17..18");
        number(start)..number(end)
    });
    for seed in seeds {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| case(seed, &mut Rng::with_seed(seed as u64)))) {
            eprintln!("seed {seed} failed; ASHLAR_SEEDS={seed}..{} runs it alone", seed + 1);
            resume_unwind(panic);
        }
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn one_in(rng: &mut Rng, cases: u32) -> bool {
    rng.u32(..cases) == 0
}
