//! Notices early that the threads' slots have more locations than the limit allows.
//!
//! It costs a row nothing. Each time that a thread's rows have doubled, it marks the keys that they have reached in one
//! shared bitmap. So a scan does at most about twice the work that it takes to pass the limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Job;
use crate::{PAGE_ROWS, Reservation, Stop};

pub(super) struct Lookout<'a> {
    job: &'a Job<'a>,
    /// A bit for each key.
    reached: Vec<AtomicU64>,
    _reservation: Reservation,
}

impl<'a> Lookout<'a> {
    /// None is needed if the limit can't be reached.
    pub(super) fn of(job: &'a Job<'a>) -> Result<Option<Self>, Stop> {
        if job.fits_limit() {
            return Ok(None);
        }
        let words = (job.layout.space() as usize).div_ceil(64);
        let _reservation = job.budget.reserve(8 * words)?;
        Ok(Some(Self { job, reached: (0..words).map(|_| AtomicU64::new(0)).collect(), _reservation }))
    }

    /// Whether a thread is to report, now that it has seen so many `rows`, having `reported` on the first of them.
    pub(super) fn is_due(&self, reported: u64, rows: u64) -> bool {
        let threads = self.job.budget.pool().threads() as u64;
        let is_near_the_end = rows >= PAGE_ROWS as u64 && 2 * rows * threads > self.job.rows;
        rows >= 2 * reported && rows * threads > self.job.scan.max_locations && !is_near_the_end
    }

    /// Is told the bits of the keys that a thread has reached, and stops the query if there are now too many.
    pub(super) fn note(&self, bits: impl Iterator<Item = u64>) -> Result<(), Stop> {
        let mark = |(all, own): (&AtomicU64, u64)| u64::from((all.fetch_or(own, Relaxed) | own).count_ones());
        match self.reached.iter().zip(bits).map(mark).sum::<u64>() > self.job.scan.max_locations {
            true => Err(self.job.budget.stop(Stop::Locations)),
            false => Ok(()),
        }
    }
}
