//! Groups with a table for each thread, an array or a hash table, and merges the threads' states at the end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::census::{Census, SPREAD};
use super::numbering::Numbering;
use super::runs::find_runs;
use super::{Job, Lookup, states::States};
use crate::aggregated::Piece;
use crate::input::{Fed, Selection};
use crate::scan::Morsel;
use crate::{Groups, Part, Reservation, Run, Stop};

/// The pieces of a result, and the rows scanned.
pub(super) type Grouped = (Vec<Piece>, u64);

/// Past this many groups, a thread's hash table and states have left its cache.
const CACHED_GROUPS: usize = 120_000;

pub(super) fn run(job: &Job, lookup: Lookup) -> Result<Grouped, Stop> {
    merge(job, scan(job, lookup, |_| false)?)
}

/// Groups by hashing, unless it turns out that there are many groups with few rows in each.
pub(super) fn try_run(job: &Job) -> Result<Option<Grouped>, Stop> {
    let hopeless = AtomicBool::new(false);
    let workers = scan(job, Lookup::Hash, |worker| {
        let groups = worker.locations;
        hopeless.fetch_or(groups > CACHED_GROUPS && groups > worker.rows_passed / 4, Relaxed)
    })?;
    (!hopeless.into_inner()).then(|| merge(job, workers)).transpose()
}

fn scan<'a>(job: &'a Job, lookup: Lookup, give_up: impl Fn(&Worker) -> bool + Sync) -> Result<Vec<Worker<'a>>, Stop> {
    let census = job.census()?;
    job.budget.pool().fold(
        job.morsels.len(),
        || Worker::new(job, lookup),
        |worker, index| if give_up(worker) { Ok(()) } else { worker.scan(&job.morsels[index], census.as_ref()) },
    )
}

fn merge<'a>(job: &'a Job, mut workers: Vec<Worker<'a>>) -> Result<Grouped, Stop> {
    if workers.is_empty() {
        workers.push(Worker::new(job, Lookup::Hash)?);
    }
    let rows_scanned = workers.iter().map(|worker| worker.rows_scanned).sum();
    let is_direct = matches!(workers[0].lookup, Lookup::Direct(_));
    let pieces = workers.into_iter().map(Worker::finish).collect::<Result<Vec<_>, _>>()?;
    if is_direct {
        let piece = Piece::merge_slots(&pieces, job.layout.space() as usize, job.scan.max_locations, job.budget)?;
        return Ok((vec![piece], rows_scanned));
    }
    let word = |index: usize| pieces.iter().map(|piece| &piece.words[index][..]).collect::<Vec<_>>().concat();
    let words: Vec<_> = (0..job.layout.words()).map(word).collect();
    Ok((
        vec![Piece::merge(
            &pieces.iter().map(|piece| (piece, None)).collect::<Vec<_>>(),
            &words,
            job.scan.max_locations,
            job.budget,
        )?],
        rows_scanned,
    ))
}

/// About what a worker's states may grow by before they are measured.
const UNCOUNTED_BYTES: usize = 16 << 20;

struct Worker<'a> {
    job: &'a Job<'a>,
    lookup: Lookup,
    numbering: Numbering,
    states: States<'a>,
    reservation: Reservation,
    locations: usize,
    /// How many of them the census has been told of.
    noted: usize,
    rows_scanned: u64,
    rows_passed: usize,
    /// When `rows_passed` is past this, the memory is measured again.
    next_settling: usize,
    // The rest are buffers for one block.
    words: Vec<Vec<u64>>,
    groups: Vec<u32>,
    runs: Vec<Run>,
    fed: Fed,
}

impl<'a> Worker<'a> {
    fn new(job: &'a Job<'a>, lookup: Lookup) -> Result<Self, Stop> {
        let slot_bytes = match lookup {
            Lookup::Direct(_) => job.state_bytes().unwrap_or(0),
            Lookup::Array => 4,
            Lookup::Hash => 0,
        };
        let mut worker = Self {
            reservation: job.budget.reserve((job.layout.space() as usize).saturating_mul(slot_bytes))?,
            job,
            lookup,
            numbering: Numbering::new(&job.layout, lookup == Lookup::Array),
            states: States::new(job),
            locations: 0,
            noted: 0,
            rows_scanned: 0,
            rows_passed: 0,
            next_settling: 0,
            words: vec![Vec::new(); job.layout.words()],
            groups: Vec::new(),
            runs: Vec::new(),
            fed: Fed::default(),
        };
        if worker.reached().is_some() {
            worker.states.grow(job.layout.space() as usize);
        }
        Ok(worker)
    }

    fn finish(mut self) -> Result<Piece, Stop> {
        Piece { words: self.keys(0), states: self.states.accumulators, reservation: self.reservation }.sealed()
    }

    /// The keys that rows have reached, if keys index the states directly.
    fn reached(&mut self) -> Option<&[u32]> {
        let Lookup::Direct(witness) = self.lookup else { return None };
        self.states.accumulators[witness].reached()
    }

    /// The words of the keys that rows have reached, from the `first` to be on.
    fn keys(&mut self, first: usize) -> Vec<Vec<u64>> {
        match self.reached() {
            Some(keys) => vec![keys[first..].iter().map(|&key| key.into()).collect()],
            None => self.numbering.words(first),
        }
    }

    fn scan(&mut self, morsel: &Morsel, census: Option<&Census>) -> Result<(), Stop> {
        let budget = self.job.budget;
        let scanned = morsel.for_each_block(budget, |selection| self.add(morsel.part, selection, census));
        self.rows_scanned += scanned?;
        self.settle()
    }

    /// Measuring the states may take a step for each group, so the next time waits until there have been as many rows,
    /// unless those would take too much memory.
    fn settle(&mut self) -> Result<(), Stop> {
        let bytes = self.numbering.bytes() + self.states.bytes();
        let affordable = UNCOUNTED_BYTES / (bytes / self.rows_passed.max(1)).max(1);
        self.next_settling = self.rows_passed + self.locations.max(8192).min(affordable);
        self.reservation.resize(bytes)
    }

    fn add(&mut self, part: &Part, selection: Selection, census: Option<&Census>) -> Result<(), Stop> {
        self.rows_passed += selection.len;
        if let Lookup::Direct(_) = self.lookup {
            let keys = std::slice::from_mut(&mut self.groups);
            self.job.layout.read(&part.keys, selection, keys);
            find_runs(keys, selection.len, &mut self.runs);
        } else {
            self.job.layout.read(&part.keys, selection, &mut self.words);
            find_runs(&mut self.words, selection.len, &mut self.runs);
            self.numbering.number(&self.words, &mut self.groups);
            self.admit(self.numbering.len(), census)?;
            self.states.grow(self.locations);
        }
        self.runs.iter_mut().zip(&self.groups).for_each(|(run, &group)| run.group = group);
        let groups = if self.runs.is_empty() { Groups::Each(&self.groups) } else { Groups::Runs(&self.runs) };
        for (index, feed) in part.feeds.iter().enumerate() {
            feed.read(selection, &mut self.fed)?;
            self.states.update(index, groups, &mut self.fed)?;
        }
        if let Some(reached) = self.reached().map(<[_]>::len) {
            self.admit(reached, census)?;
        }
        if self.rows_passed > self.next_settling { self.settle() } else { Ok(()) }
    }

    /// Notes that there are now so many locations, if the limit allows them.
    fn admit(&mut self, locations: usize, census: Option<&Census>) -> Result<(), Stop> {
        self.locations = locations;
        let Some(census) = census.filter(|census| locations - self.noted > census.slack()) else { return Ok(()) };
        let known = std::mem::replace(&mut self.noted, locations);
        if locations as u64 > self.job.scan.max_locations {
            return Err(self.job.budget.stop(Stop::Locations));
        }
        let fold = |mut keys: Vec<u64>, word: Vec<u64>| {
            keys.iter_mut().zip(word).for_each(|(key, word)| *key = key.wrapping_mul(SPREAD) ^ word);
            keys
        };
        census.note(&self.keys(known).into_iter().reduce(fold).unwrap_or_default())
    }
}
