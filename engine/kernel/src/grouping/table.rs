//! Groups with a table for each thread, an array or a hash table, and merges the threads' states at the end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::census::Census;
use super::numbering::Numbering;
use super::runs::Runs;
use super::{Grouped, Job, Strategy, states::States};
use crate::aggregated::Piece;
use crate::feed::Fed;
use crate::rank::SPREAD;
use crate::scan::Morsel;
use crate::selection::Selection;
use crate::{Part, Reservation, Stop};

/// Past this many groups, a thread's hash table and states have left its cache.
const CACHED_GROUPS: usize = 120_000;
/// So many rows with hardly a key twice foretell as many groups.
const TELLING_ROWS: usize = 8192;

pub(super) fn run(job: &Job, strategy: Strategy) -> Result<Grouped, Stop> {
    merge(job, scan(job, strategy, |_| false)?)
}

/// Groups by hashing, unless it turns out that there are many groups with few rows in each.
pub(super) fn try_run(job: &Job) -> Result<Option<Grouped>, Stop> {
    let hopeless = AtomicBool::new(false);
    let workers = scan(job, Strategy::Hash, |worker| {
        let (groups, rows) = (worker.numbering.len(), worker.rows_passed);
        if (groups > CACHED_GROUPS && groups > rows / 4) || (rows >= TELLING_ROWS && rows - groups < rows / 32) {
            hopeless.store(true, Relaxed);
        }
        hopeless.load(Relaxed)
    })?;
    (!hopeless.into_inner()).then(|| merge(job, workers)).transpose()
}

fn scan<'a>(
    job: &'a Job,
    strategy: Strategy,
    give_up: impl Fn(&Worker) -> bool + Sync,
) -> Result<Vec<Worker<'a>>, Stop> {
    let census = job.census()?;
    job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, strategy),
        |worker, index| worker.scan(&job.morsels[index], census.as_ref(), &give_up),
    )
}

fn merge<'a>(job: &'a Job, mut workers: Vec<Worker<'a>>) -> Result<Grouped, Stop> {
    if workers.is_empty() {
        workers.push(Worker::new(job, Strategy::Hash)?);
    }
    let rows_scanned = workers.iter().map(|worker| worker.rows_scanned).sum();
    let pieces = job.budget.pool().map_each(workers, Worker::finish)?;
    let word = |index: usize| pieces.iter().map(|piece| &piece.words[index][..]).collect::<Vec<_>>().concat();
    let words: Vec<_> = (0..job.layout.words()).map(word).collect();
    let whole: Vec<_> = pieces.iter().map(|piece| (piece, None)).collect();
    Ok((vec![Piece::merge(&whole, &words, job.scan.max_locations, job.budget)?], rows_scanned))
}

/// About what a worker's states may grow by before they are measured.
const UNCOUNTED_BYTES: usize = 16 << 20;

struct Worker<'a> {
    job: &'a Job<'a>,
    numbering: Numbering,
    states: States<'a>,
    reservation: Reservation,
    /// How many locations the census has been told of.
    noted: usize,
    rows_scanned: u64,
    rows_passed: usize,
    /// When `rows_passed` is past this, the memory is measured again.
    next_settling: usize,
    // The rest are buffers for one block.
    words: Vec<Vec<u64>>,
    groups: Vec<u32>,
    runs: Runs,
    fed: Fed,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, strategy: Strategy) -> Result<Self, Stop> {
        let is_array = strategy == Strategy::Array;
        Ok(Self {
            reservation: job.budget.reserve(if is_array { job.layout.space() as usize * 4 } else { 0 })?,
            job,
            numbering: Numbering::new(&job.layout, is_array),
            states: States::new(job),
            noted: 0,
            rows_scanned: 0,
            rows_passed: 0,
            next_settling: 0,
            words: vec![Vec::new(); job.layout.words()],
            groups: Vec::new(),
            runs: Runs::longer_than(12),
            fed: Fed::default(),
        })
    }

    fn finish(self) -> Result<Piece, Stop> {
        Piece { words: self.numbering.words(0), states: self.states.accumulators, reservation: self.reservation }
            .sealed()
    }

    fn scan(&mut self, morsel: &Morsel, census: Option<&Census>, give_up: impl Fn(&Self) -> bool) -> Result<(), Stop> {
        if give_up(self) {
            return Ok(());
        }
        let scanned = morsel.for_each_block(self.job.budget, |selection| {
            if give_up(self) { Ok(()) } else { self.add(morsel.part, selection, census) }
        });
        self.rows_scanned += scanned?;
        self.settle()
    }

    /// Measuring the states may take a step for each group, so the next time waits until there have been as many rows,
    /// unless those would take too much memory.
    fn settle(&mut self) -> Result<(), Stop> {
        let bytes = self.numbering.bytes() + self.states.bytes();
        let affordable = UNCOUNTED_BYTES / (bytes / self.rows_passed.max(1)).max(1);
        self.next_settling = self.rows_passed + self.numbering.len().max(8192).min(affordable);
        self.reservation.resize(bytes)
    }

    fn add(&mut self, part: &Part, selection: Selection, census: Option<&Census>) -> Result<(), Stop> {
        self.rows_passed += selection.len;
        self.runs.read(&self.job.layout, &part.keys, selection, &mut self.words);
        self.numbering.number(&self.words, &mut self.groups);
        if let Some(census) = census {
            census.keep_up(&mut self.noted, self.numbering.len(), |first| digests(self.numbering.words(first)))?;
        }
        self.states.grow(self.numbering.len());
        let groups = self.runs.groups(&self.groups);
        for (index, feed) in part.feeds.iter().enumerate() {
            feed.read(selection, &mut self.fed)?;
            self.states.update(index, groups, &mut self.fed)?;
        }
        if self.rows_passed > self.next_settling { self.settle() } else { Ok(()) }
    }
}

/// One word for each key, which is equal for equal keys.
fn digests(words: Vec<Vec<u64>>) -> Vec<u64> {
    let fold = |mut keys: Vec<u64>, word: Vec<u64>| {
        keys.iter_mut().zip(word).for_each(|(key, word)| *key = key.wrapping_mul(SPREAD) ^ word);
        keys
    };
    words.into_iter().reduce(fold).unwrap_or_default()
}
