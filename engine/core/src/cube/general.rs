//! Runs any DataFusion aggregate under the kernel's group numbers.
//!
//! The kernel hands over the positions of rows, and this reads their values from the segments itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::{concat, interleave};
use ashlar_kernel::{Accumulator, Aggregated, Budget, Groups, Input, Stop, Zone};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use parking_lot::Mutex;

use super::deferred::{self, Waiting};
use super::input::Argument;
use super::model::FACTS;
use super::{Attribute, View};
use crate::Result;
use crate::expr::{Aggregate, General, exact_cast, guarded};
use crate::remote::Partial;
use crate::store::Stored;
use crate::store::values::pick;

/// What the states of one aggregate share.
struct Reader {
    general: Arc<General<Attribute>>,
    /// The inputs, for each part.
    parts: Vec<Vec<Stored>>,
    /// Whether the rows are kept, rather than given to an accumulator.
    defers: bool,
}

pub(super) struct GeneralStates {
    reader: Arc<Reader>,
    /// DataFusion assumes that every group has had a row. So it sees only those that have, under numbers of their own.
    numbers: Vec<Option<u32>>,
    /// The kernel's group for each of those numbers.
    groups: Vec<u32>,
    /// The unused capacity of the arguments that an open accumulator keeps. It counts only their values.
    spare_bytes: usize,
    progress: Progress,
}

enum Progress {
    Unstarted,
    Open(Mutex<Box<dyn GroupsAccumulator>>),
    Sealed(Vec<ArrayRef>),
    /// For a function that needs its rows in order or distinct: those so far.
    Deferred(Vec<Waiting>),
}

impl GeneralStates {
    /// States without groups, and the argument to feed them.
    pub fn new(view: &View, general: &Arc<General<Attribute>>, keeps_rows: bool) -> Result<(Self, Argument)> {
        let parts = view.parts(FACTS).map(|part| view.columns(FACTS, &part.segment, &general.inputs));
        let reader = Reader {
            general: general.clone(),
            parts: parts.collect::<Result<_>>()?,
            defers: general.deferred || keeps_rows,
        };
        let inputs = (0..reader.parts.len() as i64).map(|part| Input::Position(part << 32)).collect();
        Ok((Self::empty(&Arc::new(reader)), Argument { inputs, zone: Zone::ANY }))
    }

    fn empty(reader: &Arc<Reader>) -> Self {
        let progress = if reader.defers { Progress::Deferred(Vec::new()) } else { Progress::Unstarted };
        Self { reader: reader.clone(), numbers: Vec::new(), groups: Vec::new(), spare_bytes: 0, progress }
    }

    fn number(&mut self, group: u32) -> u32 {
        *self.numbers[group as usize].get_or_insert_with(|| {
            self.groups.push(group);
            self.groups.len() as u32 - 1
        })
    }

    fn open(&mut self) -> Result<&mut dyn GroupsAccumulator> {
        if let Progress::Unstarted = self.progress {
            self.progress = Progress::Open(Mutex::new(accumulator(&self.reader.general)?));
        }
        match &mut self.progress {
            Progress::Open(accumulator) => Ok(&mut **accumulator.get_mut()),
            _ => unreachable!("sealed and deferred states take no batches"),
        }
    }

    /// A value for each number.
    fn evaluate(&self, budget: &Budget) -> Result<ArrayRef> {
        let (mut accumulator, count) = (accumulator(&self.reader.general)?, self.groups.len());
        let _memory = match &self.progress {
            Progress::Sealed(states) => {
                accumulator.merge_batch(states, &(0..count).collect::<Vec<_>>(), count)?;
                None
            }
            Progress::Deferred(rows) => {
                let read = |positions: &[i64]| self.reader.arguments(positions);
                Some(deferred::feed(&mut *accumulator, &self.reader.general, (rows, count), read, budget)?)
            }
            _ => unreachable!("states with rows are sealed before they are read"),
        };
        Ok(accumulator.evaluate(EmitTo::All)?)
    }
}

impl Reader {
    /// The arguments at one or more positions.
    fn arguments(&self, positions: &[i64]) -> Result<Vec<ArrayRef>> {
        let of_part = |(part, rows): (usize, Vec<u32>)| {
            self.general.arguments(Stored::take_each(&self.parts[part], &rows)?, rows.len())
        };
        stacked(&by_part(positions).map(of_part).collect::<Result<Vec<_>>>()?)
    }
}

fn accumulator(general: &General<Attribute>) -> Result<Box<dyn GroupsAccumulator>> {
    let function = general.function.clone();
    Ok(match function.groups_accumulator_supported() {
        true => function.create_groups_accumulator()?,
        false => Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())),
    })
}

/// A function that builds its result by doubling leaves up to half of it unused, yet resident.
fn spare_bytes(values: &ArrayRef) -> usize {
    values.get_buffer_memory_size().saturating_sub(values.to_data().get_slice_memory_size().unwrap_or(0))
}

/// Cuts positions into stretches of one part's rows.
pub(super) fn by_part(positions: &[i64]) -> impl Iterator<Item = (usize, Vec<u32>)> {
    let stretches = positions.chunk_by(|a, b| a >> 32 == b >> 32);
    stretches.map(|it| ((it[0] >> 32) as usize, it.iter().map(|&position| position as u32).collect()))
}

/// Sets of the same columns, end to end.
fn stacked(sets: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let column = |index: usize| Ok(concat(&sets.iter().map(|columns| &*columns[index]).collect::<Vec<_>>())?);
    (0..sets.first().map_or(0, Vec::len)).map(column).collect()
}

impl Accumulator for GeneralStates {
    fn empty(&self) -> Box<dyn Accumulator> {
        Box::new(Self::empty(&self.reader))
    }

    fn grow(&mut self, groups: usize) {
        self.numbers.resize(groups, None);
    }

    fn update(&mut self, groups: Groups, lanes: &[Vec<i64>]) -> Result<(), Stop> {
        let mut numbers = Vec::with_capacity(lanes[0].len());
        groups.for_each(|group, _| numbers.push(self.number(group as u32) as usize));
        if let Progress::Deferred(rows) = &mut self.progress {
            rows.extend(numbers.iter().zip(&lanes[0]).map(|(&number, &position)| (number as u32, position)));
        } else if !numbers.is_empty() {
            guarded(|| {
                let (arguments, count) = (self.reader.arguments(&lanes[0])?, self.groups.len());
                self.open()?.update_batch(&arguments, &numbers, None, count)?;
                let kept = arguments.iter().filter(|argument| Arc::strong_count(argument) > 1);
                self.spare_bytes += kept.map(spare_bytes).sum::<usize>();
                Ok(())
            })?;
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        if let Progress::Open(accumulator) = &mut self.progress {
            self.progress = Progress::Sealed(guarded(|| Ok(accumulator.get_mut().state(EmitTo::All)?))?);
        }
        Ok(())
    }

    fn merge(&mut self, other: &dyn Accumulator, to: &[u32]) -> Result<(), Stop> {
        let other = other.cast::<Self>();
        let numbers: Vec<_> = other.groups.iter().map(|&group| self.number(to[group as usize]) as usize).collect();
        let count = self.groups.len();
        match (&other.progress, &mut self.progress) {
            (Progress::Deferred(theirs), Progress::Deferred(own)) => {
                own.extend(theirs.iter().map(|&(number, position)| (numbers[number as usize] as u32, position)));
            }
            (Progress::Sealed(states), _) => guarded(|| Ok(self.open()?.merge_batch(states, &numbers, count)?))?,
            _ => {}
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        12 * self.numbers.len()
            + match &self.progress {
                Progress::Unstarted => 0,
                // Sealing and merging each copy the states, and can't ask the budget first.
                Progress::Open(accumulator) => 2 * accumulator.lock().size() + self.spare_bytes,
                Progress::Sealed(states) => states.iter().map(|state| state.get_buffer_memory_size()).sum(),
                Progress::Deferred(rows) => rows.capacity() * size_of::<Waiting>(),
            }
    }
}

/// The aggregate's value for each group of `pieces`.
pub(super) fn values<'a>(
    pieces: impl Iterator<Item = &'a dyn Accumulator>,
    aggregate: &Aggregate<Attribute>,
    budget: &Budget,
) -> Result<ArrayRef> {
    let pieces = budget.pool().map_each(pieces, |piece| {
        budget.check()?;
        let states = piece.cast::<GeneralStates>();
        let mut memory = budget.reserve(piece.bytes())?;
        let values = by_group(aggregate, &states.numbers, || {
            let values = states.evaluate(budget)?;
            // The values are copied into the order of the groups, and again when the pieces are joined.
            memory.resize(2 * values.get_buffer_memory_size())?;
            Ok(values)
        })?;
        Result::<_>::Ok((values, memory))
    })?;
    Ok(concat(&pieces.iter().map(|(values, _)| &**values).collect::<Vec<_>>())?)
}

/// A value for each group, where `evaluate` gives one for each that has a number.
fn by_group(
    aggregate: &Aggregate<Attribute>,
    numbers: &[Option<u32>],
    evaluate: impl FnOnce() -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let values = match numbers.iter().any(Option::is_some) {
        true => exact_cast(guarded(evaluate)?, &aggregate.data_type)?,
        false => new_empty_array(&aggregate.data_type),
    };
    let places: Vec<_> = numbers.iter().map(|number| number.map_or((1, 0), |it| (0, it as usize))).collect();
    Ok(interleave(&[&values, &aggregate.over_nothing()?.to_array()?], &places)?)
}

/// The states of each piece of a scan, with the location of each of their numbers.
fn located(scan: &Aggregated, state: usize) -> impl Iterator<Item = (&GeneralStates, Vec<u32>)> {
    scan.accumulators(state).map(|piece| piece.cast::<GeneralStates>()).scan(0, |before, states| {
        let first = std::mem::replace(before, *before + states.numbers.len() as u32);
        Some((states, states.groups.iter().map(|group| first + group).collect()))
    })
}

/// The rows that the states have kept, in order: the location and the position of each.
pub(super) fn waiting(scan: &Aggregated, state: usize) -> (Vec<u32>, Vec<i64>) {
    let mut all = Vec::new();
    for (states, locations) in located(scan, state) {
        if let Progress::Deferred(rows) = &states.progress {
            all.extend(rows.iter().map(|&(number, position)| (locations[number as usize], position)));
        }
    }
    all.sort_unstable_by_key(|&(_, position)| position);
    all.into_iter().unzip()
}

/// The accumulators' own states, or else the arguments of the rows that were kept.
pub(super) fn partial(scan: &Aggregated, state: usize) -> Result<Partial> {
    let ((mut locations, positions), mut sets) = (waiting(scan, state), Vec::new());
    for (index, (states, own)) in located(scan, state).enumerate() {
        match &states.progress {
            Progress::Sealed(columns) => {
                locations.extend(own);
                sets.push(columns.clone());
            }
            Progress::Deferred(_) if index == 0 => sets.push(states.reader.arguments(&positions)?),
            _ => {}
        }
    }
    Ok(Partial { locations: Some(locations), columns: stacked(&sets)? })
}

/// The value at each of `len` locations, from the `columns` of partials whose rows go `to` those.
pub(crate) fn merge_general(
    aggregate: &Aggregate<Attribute>,
    to: &[u32],
    columns: &[ArrayRef],
    len: usize,
    budget: &Budget,
) -> Result<ArrayRef> {
    let general = aggregate.general.as_ref().expect("what the kernel can't take has a general form");
    let (mut numbers, mut count) = (vec![None; len], 0);
    let mut number = |&location: &u32| {
        *numbers[location as usize].get_or_insert_with(|| {
            count += 1;
            count as u32 - 1
        })
    };
    let rows: Vec<Waiting> = to.iter().map(&mut number).zip(0..).collect();
    by_group(aggregate, &numbers, || {
        let mut accumulator = accumulator(general)?;
        let _memory = if general.deferred {
            let read = |rows: &[i64]| {
                columns.iter().map(|it| pick(it, rows.iter().map(|&row| row as u32).collect())).collect()
            };
            Some(deferred::feed(&mut *accumulator, general, (&rows, count), read, budget)?)
        } else {
            accumulator.merge_batch(
                columns,
                &rows.iter().map(|&(number, _)| number as usize).collect::<Vec<_>>(),
                count,
            )?;
            None
        };
        Ok(accumulator.evaluate(EmitTo::All)?)
    })
}
