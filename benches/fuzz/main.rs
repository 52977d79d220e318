//! Runs the tests' fuzzer at length, and saves each input that panics, hangs or ends the process.
//!
//! The inputs run in a child process, which says each seed before it tries it. So the parent knows the input that a
//! child died on, and starts another after it.

#[path = "../child.rs"]
mod child;
#[path = "../../tests/fuzz/mod.rs"]
mod fuzz;

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use child::{Caps, Outcome};
use fuzz::{Fuzzer, TARGETS};

const CAPS: Caps = Caps { bytes: 2 << 30, silence: Duration::from_secs(10) };
const USAGE: &str = "cargo bench --bench fuzz -- cell|measure|request|manifest [SECONDS [FIRST_SEED]], or TARGET FILE";

fn main() -> Outcome {
    let arguments = child::arguments();
    let Some(target) = arguments.first().filter(|it| TARGETS.contains(&it.as_str())) else {
        eprintln!("skipped; to fuzz, run: {USAGE}");
        return Ok(());
    };
    if let Some(file) = arguments.get(1).filter(|it| Path::new(it).is_file()) {
        println!("{}", Fuzzer::start().run(target, &fs::read(file)?).unwrap_or_else(|| "accepted".into()));
        return Ok(());
    }
    let number = |at: usize, default| arguments.get(at).map_or(Ok(default), |it| it.parse::<u64>());
    let (time, first_seed) = (Duration::from_secs(number(1, 60)?), number(2, 0)?);
    if child::is_child() { work(target, time, first_seed) } else { supervise(target, time, first_seed) }
}

fn work(target: &str, time: Duration, first_seed: u64) -> Outcome {
    // This sees the panics that the engine catches, too.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|it| format!("{}:{}", it.file(), it.line())).unwrap_or_default();
        println!("panic {place}");
    }));
    let (fuzzer, start) = (Fuzzer::start(), Instant::now());
    for seed in (first_seed..).take_while(|_| start.elapsed() < time) {
        let input = fuzzer.input(target, seed);
        println!("seed {seed} {}", input.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat());
        match panic::catch_unwind(AssertUnwindSafe(|| fuzzer.run(target, &input))) {
            Ok(None) => println!("accepted"),
            Ok(Some(_)) => println!("refused"),
            Err(_) => println!("uncaught"),
        }
    }
    Ok(())
}

fn supervise(target: &str, time: Duration, first_seed: u64) -> Outcome {
    let (start, mut findings) = (Instant::now(), Findings { target, causes: BTreeSet::new(), caught: 0 });
    let (mut next_seed, mut accepted) = (first_seed, 0);
    while let seconds @ 1.. = time.saturating_sub(start.elapsed()).as_secs() {
        let (mut input, mut panic, from) = (String::new(), None, next_seed);
        let ended = child::run(&[target, &seconds.to_string(), &from.to_string()], CAPS, |line| {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("seed", rest) => (input, next_seed) = (rest.into(), next_seed + 1),
                ("panic", place) => _ = panic.get_or_insert(place.to_string()),
                (outcome, _) => {
                    accepted += u64::from(outcome == "accepted");
                    let kind = if outcome == "uncaught" { "panic" } else { CAUGHT };
                    panic.take().map_or(Ok(()), |place| findings.save(&format!("{kind} at {place}"), &input))?;
                }
            }
            Ok(())
        })?;
        match ended {
            Err(cause) if next_seed == from => return Err(format!("the fuzzer won't start: {cause}").into()),
            Err(cause) => findings.save(&format!("{cause}, at input {}", next_seed - 1), &input)?,
            Ok(()) => break,
        }
    }
    let (inputs, caught) = (next_seed - first_seed, findings.caught);
    let faults = findings.causes.len() - caught;
    println!("| Target | Seconds | Inputs | Accepted | Caught panics | Other panics, hangs and aborts |");
    println!(
        "|---|---|---|---|---|---|\n| `{target}` | {} | {inputs} | {accepted} | {caught} | {faults} |",
        time.as_secs()
    );
    if faults == 0 { Ok(()) } else { Err("the fuzzer found faults".into()) }
}

const CAUGHT: &str = "caught panic";

struct Findings<'a> {
    target: &'a str,
    causes: BTreeSet<String>,
    /// How many of them the engine answered with an error.
    caught: usize,
}

impl Findings<'_> {
    /// Saves the first input for each cause. It comes as its seed and its bytes in hexadecimal.
    fn save(&mut self, cause: &str, input: &str) -> Outcome {
        if !self.causes.insert(cause.into()) {
            return Ok(());
        }
        self.caught += usize::from(cause.starts_with(CAUGHT));
        let (seed, hex) = input.split_once(' ').ok_or("an input lacks its seed")?;
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
        let (bytes, folder) = (bytes.collect::<Result<Vec<_>, _>>()?, env::temp_dir().join("ashlar-fuzz"));
        let file = folder.join(format!("{}-{seed}", self.target));
        fs::create_dir_all(folder).and_then(|()| fs::write(&file, &bytes))?;
        println!("{cause}\n  {}\n  {}", file.display(), bytes[..bytes.len().min(400)].escape_ascii());
        Ok(())
    }
}
