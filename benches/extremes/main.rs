//! Runs input at its extremes, each case in a process of its own under a cap on memory and time.

mod cases;
#[path = "../child.rs"]
mod child;

use std::time::{Duration, Instant};

use cases::{GROWTH, LIMITS, TOO_LARGE, Work};
use child::{Caps, Outcome};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROOMY: Caps = Caps { bytes: 8 << 30, silence: Duration::from_secs(120) };
const TIGHT: Caps = Caps { bytes: 1 << 30, silence: Duration::from_secs(60) };

fn main() -> Outcome {
    let arguments = child::arguments();
    if child::is_child() {
        return measure(&arguments[0], arguments[1].parse()?);
    }
    let is_wanted = |name: &str| arguments.is_empty() || arguments.iter().any(|it| it == name);
    let mut faults = 0;

    println!("| Case | Size | Time | Peak memory | Tenfold: time | Peak memory | Time grew | Memory grew |");
    println!("|---|---|---|---|---|---|---|---|");
    for (name, size, _) in GROWTH.iter().filter(|it| is_wanted(it.0)) {
        let (usual, tenfold) = (Run::of(name, *size, ROOMY)?, Run::of(name, 10 * size, ROOMY)?);
        let (time, memory) = (tenfold.seconds / usual.seconds, tenfold.bytes / usual.bytes);
        let [usual, tenfold] = [usual, tenfold].map(|run| run.cells(None, &mut faults));
        println!("| `{name}` | {size} | {usual} | {tenfold} | {time:.1}× | {memory:.1}× |");
    }

    println!(
        "\n| Case | Limit | At a tenth: time | Peak memory | At it: time | Peak memory | Refused past it: time | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (name, max, words, _) in LIMITS.iter().filter(|it| is_wanted(it.0)) {
        let mut cells = |size, refusal| Run::of(name, size, ROOMY).map(|run| run.cells(refusal, &mut faults));
        let (tenth, at, past) = (cells(max / 10, None)?, cells(*max, None)?, cells(max + 1, Some(*words))?);
        println!("| `{name}` | {max} | {tenth} | {at} | {past} |");
    }

    println!("\n| Case | Time to `memory_limit` | Peak memory |\n|---|---|---|");
    for (name, _) in TOO_LARGE.iter().filter(|it| is_wanted(it.0)) {
        println!("| `{name}` | {} |", Run::of(name, 0, TIGHT)?.cells(Some("memory_limit"), &mut faults));
    }
    if faults == 0 { Ok(()) } else { Err(format!("{faults} runs went wrong").into()) }
}

/// Prepares a case, and prints the time of its work, the peak memory of both, and any error.
fn measure(name: &str, size: usize) -> Outcome {
    let folder = tempfile::tempdir()?;
    let sized =
        GROWTH.iter().map(|it| (it.0, it.2)).chain(LIMITS.iter().map(|it| (it.0, it.3))).find(|it| it.0 == name);
    let work: Work = match (sized, TOO_LARGE.iter().find(|it| it.0 == name)) {
        (Some((_, prepare)), _) => prepare(size, folder.path())?,
        (None, Some((_, request))) => cases::too_large(request, TIGHT.bytes)?,
        (None, None) => return Err(format!("there is no case `{name}`").into()),
    };
    let start = Instant::now();
    let (outcome, seconds) = (work(), start.elapsed().as_secs_f64());
    let error = outcome.err().map(|error| error.to_string().replace('\n', " ")).unwrap_or_default();
    println!("{seconds} {} {error}", child::peak_bytes(std::process::id()).unwrap_or(0));
    Ok(())
}

#[derive(Default)]
struct Run {
    seconds: f64,
    bytes: f64,
    error: String,
}

impl Run {
    fn of(name: &str, size: usize, caps: Caps) -> Outcome<Self> {
        let mut run = Self::default();
        let ended = child::run(&[name, &size.to_string()], caps, |line| {
            let [seconds, bytes, error] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return Err(line.into()) };
            run = Self { seconds: seconds.parse()?, bytes: bytes.parse()?, error: error.into() };
            if run.bytes > caps.bytes as f64 {
                run.error = "over the cap on memory".into();
            }
            Ok(())
        })?;
        Ok(Self { error: ended.err().unwrap_or(run.error), ..run })
    }

    /// Its time and memory, if it ended as it should: well, or with an error that has the words of `refusal`.
    fn cells(self, refusal: Option<&str>, faults: &mut usize) -> String {
        if refusal.map_or(self.error.is_empty(), |words| self.error.contains(words)) {
            return format!("{:.3} s | {:.0} MB", self.seconds, self.bytes / 1e6);
        }
        *faults += 1;
        format!("FAILED | {}", if self.error.is_empty() { "it was not refused" } else { &self.error })
    }
}
