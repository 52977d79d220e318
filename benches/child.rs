//! Runs this program again as a child process, and ends it if it passes a cap. Memory is measured on Linux only.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const MARK: &str = "ASHLAR_BENCH_CHILD";
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Caps {
    /// Of resident memory, which is what a cgroup counts.
    pub bytes: u64,
    /// The longest that it may go without printing a line.
    pub silence: Duration,
}

/// The program's arguments, less the flags that Cargo adds.
pub fn arguments() -> Vec<String> {
    env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect()
}

pub fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// The most memory that a process has had resident.
pub fn peak_bytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// Passes each line of a child to `each`. The inner error says how the child ended, unless that was well.
pub fn run(arguments: &[&str], caps: Caps, mut each: impl FnMut(&str) -> Outcome) -> Outcome<Result<(), String>> {
    let mut child = Command::new(env::current_exe()?).args(arguments).env(MARK, "").stdout(Stdio::piped()).spawn()?;
    let (out, (sender, lines)) = (child.stdout.take().ok_or("the child has no output")?, mpsc::channel());
    std::thread::spawn(move || BufReader::new(out).lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
    let (mut heard, mut measured) = (Instant::now(), Instant::now());
    let verdict = loop {
        match lines.recv_timeout(POLL) {
            Ok(line) => match each(&line) {
                Ok(()) => heard = Instant::now(),
                Err(error) => break Err(error),
            },
            Err(RecvTimeoutError::Timeout) if heard.elapsed() > caps.silence => break Ok("over the cap on time"),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                let status = child.wait()?;
                return Ok(if status.success() { Ok(()) } else { Err(format!("ended with {status}")) });
            }
        }
        if measured.elapsed() >= POLL {
            measured = Instant::now();
            if peak_bytes(child.id()).is_some_and(|peak| peak > caps.bytes) {
                break Ok("over the cap on memory");
            }
        }
    };
    child.kill().and_then(|()| child.wait())?;
    verdict.map(|cause| Err(cause.into()))
}
