//! Groups rows with many distinct keys in two passes, neither of which leaves the cache.
//!
//! The first pass sorts each page's keys and inputs by key range. The second gathers one range from all pages and
//! groups it. The ranges are in key order and share no key, so there is nothing to merge.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::census::Poll;
use super::{Grouped, Job, states::States};
use crate::aggregated::Piece;
use crate::feed::Fed;
use crate::rank::bits_of;
use crate::scan::Morsel;
use crate::{Column, Groups, Lane, Ranked, Reservation, Stop, rank};

/// The rows of a partition, if keys are spread evenly. Their keys, ranks and states fit a second-level cache.
const PARTITION_ROWS: u64 = 32_768;
const MAX_PARTITIONS: u64 = 4096;

/// The rows of one page, by partition.
struct Dealt {
    starts: Vec<u32>,
    keys: Column,
    /// For each feed a column for each input, or one that only has its nulls.
    feeds: Vec<Vec<Column>>,
    rows_scanned: u64,
    _reservation: Reservation,
}

pub(super) fn run(job: &Job) -> Result<Grouped, Stop> {
    let last_key = job.layout.space() - 1;
    let shift = bits_of(last_key).saturating_sub(bits_of((job.rows / PARTITION_ROWS).clamp(2, MAX_PARTITIONS - 1)));
    let partitions = (last_key >> shift) as usize + 1;
    let dealt = deal_all(job, partitions, shift)?;
    let locations = AtomicU64::new(0);
    let pieces = job.budget.map(partitions, |partition| group(job, &dealt, partition, &locations))?;
    Ok((pieces, dealt.iter().map(|page| page.rows_scanned).sum()))
}

/// Every row has to be shown to the census here, not only new keys. So under a large limit a poll goes first, and the
/// census is taken only once that is alarmed.
fn deal_all(job: &Job, partitions: usize, shift: u32) -> Result<Vec<Dealt>, Stop> {
    let mut pages: Vec<Option<Dealt>> = job.morsels.iter().map(|_| None).collect();
    if !job.fits_limit() && job.scan.max_locations >= Poll::LEAST_LIMIT {
        let poll = Poll::new(job.scan.max_locations, job.budget)?;
        let note = |keys: &[u64]| {
            poll.note(keys);
            Ok(())
        };
        let page = |index: usize| (!poll.is_alarmed()).then(|| deal(job, &job.morsels[index], partitions, shift, note));
        pages = job.budget.map(pages.len(), |index| page(index).transpose())?;
    }
    let census = if pages.iter().any(Option::is_none) { job.census()? } else { None };
    let note = |keys: &[u64]| census.as_ref().map_or(Ok(()), |census| census.note(keys));
    job.budget.pool().map_each(pages.into_iter().zip(&job.morsels), |(page, morsel)| match page {
        Some(page) if census.is_some() => {
            note(bytemuck::cast_slice(&page.keys.read(0..page.keys.rows()).values)).map(|()| page)
        }
        Some(page) => Ok(page),
        None => deal(job, morsel, partitions, shift, note),
    })
}

fn deal(
    job: &Job,
    morsel: &Morsel,
    partitions: usize,
    shift: u32,
    note: impl Fn(&[u64]) -> Result<(), Stop>,
) -> Result<Dealt, Stop> {
    let part = morsel.part;
    let lane = || Lane { values: Vec::with_capacity(morsel.rows.len()), valid: Vec::new() };
    let mut keys: Vec<u64> = Vec::with_capacity(morsel.rows.len());
    let mut feeds: Vec<Vec<Lane>> =
        part.feeds.iter().map(|feed| feed.inputs.iter().map(|_| lane()).collect()).collect();
    let mut valid: Vec<Vec<bool>> = vec![Vec::new(); feeds.len()];
    let (mut words, mut fed) = ([Vec::new()], Fed::default());
    let rows_scanned = morsel.for_each_block(job.budget, |selection| {
        let before = keys.len();
        job.layout.read(&part.keys, selection, &mut words);
        note(&words[0])?;
        keys.extend_from_slice(&words[0]);
        for ((feed, lanes), valid) in part.feeds.iter().zip(&mut feeds).zip(&mut valid) {
            feed.read(selection, &mut fed)?;
            lanes.iter_mut().zip(&fed.lanes).for_each(|(lane, values)| lane.values.extend_from_slice(values));
            if !fed.valid.is_empty() {
                valid.resize(before, true);
                valid.extend_from_slice(&fed.valid);
            }
        }
        Ok(())
    })?;

    let rows = keys.iter().enumerate().map(|(row, key)| ((key >> shift) as usize, row as u16));
    let (starts, order) = rank::deal(partitions, rows);
    let sorted = |values: &[i64], valid: &[bool]| {
        let flag = |&row: &u16| valid.get(usize::from(row)).is_none_or(|&flag| flag);
        let valid = if valid.is_empty() { Vec::new() } else { order.iter().map(flag).collect() };
        Column::encode(Lane { values: order.iter().map(|&row| values[usize::from(row)]).collect(), valid })
    };
    let sort_feed = |(lanes, valid): (&Vec<Lane>, &Vec<bool>)| match &lanes[..] {
        [] if !valid.is_empty() => vec![sorted(&vec![0; keys.len()], valid)],
        lanes => lanes.iter().map(|lane| sorted(&lane.values, valid)).collect(),
    };
    let feeds: Vec<Vec<Column>> = feeds.iter().zip(&valid).map(sort_feed).collect();
    let keys = sorted(bytemuck::cast_slice(&keys), &[]);
    let bytes = feeds.iter().flatten().chain([&keys]).map(Column::bytes).sum::<usize>() + starts.len() * 4;
    Ok(Dealt { _reservation: job.budget.reserve(bytes)?, starts, keys, feeds, rows_scanned })
}

fn group(job: &Job, dealt: &[Dealt], partition: usize, locations: &AtomicU64) -> Result<Piece, Stop> {
    let rows_of = |page: &Dealt| page.starts[partition] as usize..page.starts[partition + 1] as usize;
    let pages: Vec<(&Dealt, Range<usize>)> =
        dealt.iter().map(|page| (page, rows_of(page))).filter(|(_, rows)| !rows.is_empty()).collect();
    let len = pages.iter().map(|(_, rows)| rows.len()).sum();
    let reservation = job.budget.reserve(len * 40)?;
    let gather = |lane: &mut Lane, column_of: &dyn Fn(&Dealt) -> Option<&Column>| {
        lane.reset(len);
        pages.iter().fold(0, |at, (page, rows)| {
            if let Some(column) = column_of(page) {
                column.read_into(rows.clone(), lane, at);
            }
            at + rows.len()
        });
    };
    let mut lane = Lane::default();
    gather(&mut lane, &|page| Some(&page.keys));
    let Ranked { ranks, distinct } = rank(bytemuck::cast_slice(&lane.values));
    if locations.fetch_add(distinct.len() as u64, Relaxed) + distinct.len() as u64 > job.scan.max_locations {
        return Err(job.budget.stop(Stop::Locations));
    }

    let mut states = States::new(job);
    states.grow(distinct.len());
    for (index, feed) in job.scan.parts.first().map_or(&[][..], |part| &part.feeds).iter().enumerate() {
        let mut fed = Fed::default();
        for input in 0..feed.inputs.len().max(1) {
            gather(&mut lane, &|page| page.feeds[index].get(input));
            fed.lanes.extend((input < feed.inputs.len()).then(|| std::mem::take(&mut lane.values)));
        }
        fed.valid = std::mem::take(&mut lane.valid);
        states.update(index, Groups::Each(&ranks), &mut fed)?;
        lane.values = fed.lanes.pop().unwrap_or(lane.values);
    }
    Piece { words: vec![distinct], states: states.accumulators, reservation }.sealed()
}
