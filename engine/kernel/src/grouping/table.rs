//! Groups with a table for each thread, an array or a hash table, and merges the threads' states at the end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::census::{Census, SPREAD};
use super::numbering::Numbering;
use super::{Job, states::States};
use crate::aggregated::Piece;
use crate::input::{Fed, Selection};
use crate::scan::Morsel;
use crate::simd::vectorised;
use crate::{Groups, Part, Reservation, Run, Stop};

/// The pieces of a result, and the rows scanned.
pub(super) type Grouped = (Vec<Piece>, u64);

/// Past this many groups, a thread's hash table and states have left its cache.
const CACHED_GROUPS: usize = 120_000;

/// Runs shorter than this on average are no faster than single rows.
const SHORT_RUN: usize = 24;

pub(super) fn run(job: &Job, array: bool) -> Result<Grouped, Stop> {
    merge(job, scan(job, array, |_| false)?)
}

/// Groups by hashing, unless it turns out that there are many groups with few rows in each.
pub(super) fn try_run(job: &Job) -> Result<Option<Grouped>, Stop> {
    let hopeless = AtomicBool::new(false);
    let workers = scan(job, false, |worker| {
        let groups = worker.numbering.len();
        hopeless.fetch_or(groups > CACHED_GROUPS && groups > worker.rows_passed / 4, Relaxed)
    })?;
    (!hopeless.into_inner()).then(|| merge(job, workers)).transpose()
}

fn scan<'a>(job: &'a Job, array: bool, give_up: impl Fn(&Worker) -> bool + Sync) -> Result<Vec<Worker<'a>>, Stop> {
    let census = job.census()?;
    job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, array),
        |worker, index| if give_up(worker) { Ok(()) } else { worker.scan(&job.morsels[index], census.as_ref()) },
    )
}

fn merge<'a>(job: &'a Job, mut workers: Vec<Worker<'a>>) -> Result<Grouped, Stop> {
    if workers.is_empty() {
        workers.push(Worker::new(job, false)?);
    }
    let rows_scanned = workers.iter().map(|worker| worker.rows_scanned).sum();
    let pieces = workers.into_iter().map(|Worker { numbering, states, reservation, .. }| {
        Piece { words: numbering.words(0), states: states.accumulators, reservation }.sealed()
    });
    let pieces = pieces.collect::<Result<Vec<_>, _>>()?;
    let word = |index: usize| pieces.iter().map(|piece| &piece.words[index][..]).collect::<Vec<_>>().concat();
    let words: Vec<_> = (0..job.layout.words()).map(word).collect();
    Ok((vec![Piece::merge(&pieces, &words, job.scan.max_locations, job.budget)?], rows_scanned))
}

struct Worker<'a> {
    job: &'a Job<'a>,
    numbering: Numbering,
    states: States<'a>,
    reservation: Reservation,
    rows_scanned: u64,
    rows_passed: usize,
    rows_settled: usize,
    // The rest are buffers for one block.
    words: Vec<Vec<u64>>,
    groups: Vec<u32>,
    runs: Vec<Run>,
    fed: Fed,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, array: bool) -> Result<Self, Stop> {
        Ok(Self {
            reservation: job.budget.reserve(if array { job.layout.space() as usize * 4 } else { 0 })?,
            job,
            numbering: Numbering::new(&job.layout, array),
            states: States::new(job),
            rows_scanned: 0,
            rows_passed: 0,
            rows_settled: 0,
            words: vec![Vec::new(); job.layout.words()],
            groups: Vec::new(),
            runs: Vec::new(),
            fed: Fed::default(),
        })
    }

    fn scan(&mut self, morsel: &Morsel, census: Option<&Census>) -> Result<(), Stop> {
        let budget = self.job.budget;
        let scanned = morsel.for_each_block(budget, |selection| self.add(morsel.part, selection, census));
        self.rows_scanned += scanned.map_err(|reason| budget.stop(reason))?;
        self.settle()
    }

    fn settle(&mut self) -> Result<(), Stop> {
        self.rows_settled = self.rows_passed;
        self.reservation.resize(self.numbering.bytes() + self.states.bytes())
    }

    fn add(&mut self, part: &Part, selection: Selection, census: Option<&Census>) -> Result<(), Stop> {
        self.rows_passed += selection.len;
        self.job.layout.read(&part.keys, selection.block, selection.rows, selection.len, &mut self.words);
        self.find_runs(selection.len);
        let known = self.numbering.len();
        self.numbering.number(&self.words, &mut self.groups);
        if self.numbering.len() > known {
            self.admit(known, census)?;
        }
        self.runs.iter_mut().zip(&self.groups).for_each(|(run, &group)| run.group = group);
        let groups = if self.runs.is_empty() { Groups::Each(&self.groups) } else { Groups::Runs(&self.runs) };
        for (index, feed) in part.feeds.iter().enumerate() {
            feed.read(selection, &mut self.fed)?;
            self.states.update(index, groups, &mut self.fed)?;
        }
        // Measuring the states may take a step for each group, so it waits until there have been as many rows.
        if self.rows_passed - self.rows_settled > self.numbering.len().max(8192) { self.settle() } else { Ok(()) }
    }

    /// If the keys come in long runs, notes their lengths and keeps one key of each.
    fn find_runs(&mut self, rows: usize) {
        self.runs.clear();
        match &mut self.words[..] {
            [first, ..] if first.len() == 1 => self.runs.push(Run { group: 0, len: rows as u32 }),
            [keys] if changes(&keys[..rows.min(4 * SHORT_RUN)]) <= 8 && changes(keys) < rows / SHORT_RUN => {
                let mut start = 0;
                while start < rows {
                    let len = run_length(&keys[start..]);
                    keys[self.runs.len()] = keys[start];
                    self.runs.push(Run { group: 0, len: len as u32 });
                    start += len;
                }
                keys.truncate(self.runs.len());
            }
            _ => {}
        }
    }

    /// Makes room for the groups from `first` on, if the limit allows them.
    fn admit(&mut self, first: usize, census: Option<&Census>) -> Result<(), Stop> {
        if let Some(census) = census {
            if self.numbering.len() as u64 > self.job.scan.max_locations {
                return Err(Stop::Locations);
            }
            let fold = |mut keys: Vec<u64>, word: Vec<u64>| {
                keys.iter_mut().zip(word).for_each(|(key, word)| *key = key.wrapping_mul(SPREAD) ^ word);
                keys
            };
            census.note(&self.numbering.words(first).into_iter().reduce(fold).unwrap_or_default())?;
        }
        self.states.grow(self.numbering.len());
        Ok(())
    }
}

/// How many keys differ from the one before.
fn changes(keys: &[u64]) -> usize {
    vectorised!(keys.iter().zip(&keys[1..]).map(|(a, b)| usize::from(a != b)).sum())
}

/// How many keys at the start equal the first.
fn run_length(keys: &[u64]) -> usize {
    vectorised! {
        let same = |chunk: &&[u64; 8]| chunk.iter().fold(0, |differ, key| differ | (key ^ keys[0])) == 0;
        let whole = 8 * keys.as_chunks::<8>().0.iter().take_while(same).count();
        whole + keys[whole..].iter().take_while(|&&key| key == keys[0]).count()
    }
}
