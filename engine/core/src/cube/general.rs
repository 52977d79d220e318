//! Runs any DataFusion aggregate under the kernel's group numbers.
//!
//! The kernel hands over the positions of rows, and this reads their values from the segments itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::{SortColumn, concat, interleave, lexsort_to_indices, take};
use ashlar_kernel::{Accumulator, Budget, Groups, Input, Stop, Zone};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use parking_lot::Mutex;

use super::input::Argument;
use super::model::FACTS;
use super::{Attribute, View};
use crate::expr::{Aggregate, General, exact_cast};
use crate::store::Stored;
use crate::{Error, Result};

/// What the states of one aggregate share.
struct Reader {
    general: Arc<General<Attribute>>,
    /// The inputs, for each part.
    parts: Vec<Vec<Stored>>,
}

pub(super) struct GeneralStates {
    reader: Arc<Reader>,
    /// DataFusion assumes that every group has had a row. So it sees only those that have, under numbers of their own.
    numbers: Vec<Option<u32>>,
    /// The kernel's group for each of those numbers.
    groups: Vec<u32>,
    progress: Progress,
}

enum Progress {
    Unstarted,
    Open(Mutex<Box<dyn GroupsAccumulator>>),
    Sealed(Vec<ArrayRef>),
    /// For a function that needs its rows in order: the number and the position of each, until all have come.
    Deferred(Vec<(u32, i64)>),
}

impl GeneralStates {
    /// States without groups, and the argument to feed them.
    pub fn new(view: &View, general: &Arc<General<Attribute>>) -> Result<(Self, Argument)> {
        let parts = view.parts(FACTS).map(|part| view.columns(FACTS, &part.segment, &general.inputs));
        let reader = Reader { general: general.clone(), parts: parts.collect::<Result<_>>()? };
        let inputs = (0..reader.parts.len() as i64).map(|part| Input::Position(part << 32)).collect();
        Ok((Self::empty(&Arc::new(reader)), Argument { inputs, zone: Zone::ANY, nullable: false }))
    }

    fn empty(reader: &Arc<Reader>) -> Self {
        let progress =
            if reader.general.order_by.is_empty() { Progress::Unstarted } else { Progress::Deferred(Vec::new()) };
        Self { reader: reader.clone(), numbers: Vec::new(), groups: Vec::new(), progress }
    }

    fn number(&mut self, group: u32) -> u32 {
        *self.numbers[group as usize].get_or_insert_with(|| {
            self.groups.push(group);
            self.groups.len() as u32 - 1
        })
    }

    fn open(&mut self) -> Result<&mut dyn GroupsAccumulator> {
        if let Progress::Unstarted = self.progress {
            self.progress = Progress::Open(Mutex::new(self.reader.accumulator()?));
        }
        match &mut self.progress {
            Progress::Open(accumulator) => Ok(&mut **accumulator.get_mut()),
            _ => unreachable!("sealed and deferred states take no batches"),
        }
    }

    /// A value for each number.
    fn evaluate(&self) -> Result<ArrayRef> {
        let (mut accumulator, count) = (self.reader.accumulator()?, self.groups.len());
        match &self.progress {
            Progress::Sealed(states) => accumulator.merge_batch(states, &(0..count).collect::<Vec<_>>(), count)?,
            Progress::Deferred(rows) => {
                let mut rows = rows.clone();
                rows.sort_unstable_by_key(|&(_, position)| position);
                let arguments =
                    self.reader.arguments(&rows.iter().map(|&(_, position)| position).collect::<Vec<_>>())?;
                let order_by = &self.reader.general.order_by;
                let keys = arguments[arguments.len() - order_by.len()..].iter().zip(order_by);
                let keys: Vec<_> =
                    keys.map(|(it, key)| SortColumn { values: it.clone(), options: Some(key.options) }).collect();
                let order = lexsort_to_indices(&keys, None)?;
                let sorted =
                    arguments.iter().map(|values| take(values, &order, None)).collect::<Result<Vec<_>, _>>()?;
                let numbers: Vec<_> = order.values().iter().map(|&row| rows[row as usize].0 as usize).collect();
                accumulator.update_batch(&sorted, &numbers, None, count)?;
            }
            _ => unreachable!("states with rows are sealed before they are read"),
        }
        Ok(accumulator.evaluate(EmitTo::All)?)
    }
}

impl Reader {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        let function = self.general.function.clone();
        Ok(match function.groups_accumulator_supported() {
            true => function.create_groups_accumulator()?,
            false => Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())),
        })
    }

    /// The arguments at one or more positions.
    fn arguments(&self, positions: &[i64]) -> Result<Vec<ArrayRef>> {
        let of_part = |positions: &[i64]| {
            let rows: Vec<u32> = positions.iter().map(|&position| position as u32).collect();
            self.general.arguments(Stored::take_each(&self.parts[(positions[0] >> 32) as usize], &rows)?, rows.len())
        };
        let parts = positions.chunk_by(|a, b| a >> 32 == b >> 32).map(of_part).collect::<Result<Vec<_>>>()?;
        let joined = |index: usize| Ok(concat(&parts.iter().map(|arguments| &*arguments[index]).collect::<Vec<_>>())?);
        (0..parts[0].len()).map(joined).collect()
    }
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
            let (arguments, count) = (self.reader.arguments(&lanes[0])?, self.groups.len());
            self.open()?.update_batch(&arguments, &numbers, None, count).map_err(Error::from)?;
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<(), Stop> {
        if let Progress::Open(accumulator) = &mut self.progress {
            self.progress = Progress::Sealed(accumulator.get_mut().state(EmitTo::All).map_err(Error::from)?);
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
            (Progress::Sealed(states), _) => self.open()?.merge_batch(states, &numbers, count).map_err(Error::from)?,
            _ => {}
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        /// A deferred row, and a guess at its values and their sorted copy.
        const DEFERRED_BYTES: usize = 80;
        12 * self.numbers.len()
            + match &self.progress {
                Progress::Unstarted => 0,
                Progress::Open(accumulator) => accumulator.lock().size(),
                Progress::Sealed(states) => states.iter().map(|state| state.get_buffer_memory_size()).sum(),
                Progress::Deferred(rows) => rows.len() * DEFERRED_BYTES,
            }
    }
}

/// The aggregate's value for each group of `pieces`.
pub(super) fn values<'a>(
    pieces: impl Iterator<Item = &'a dyn Accumulator>,
    aggregate: &Aggregate<Attribute>,
    budget: &Budget,
) -> Result<ArrayRef> {
    let nothing = aggregate.over_nothing()?.to_array()?;
    let pieces = budget.pool().map_each(pieces, |piece| {
        budget.check()?;
        let states = piece.cast::<GeneralStates>();
        let values = match states.groups.len() {
            0 => new_empty_array(&aggregate.data_type),
            _ => exact_cast(states.evaluate()?, &aggregate.data_type)?,
        };
        let places: Vec<_> = states.numbers.iter().map(|number| number.map_or((1, 0), |it| (0, it as usize))).collect();
        Result::<_>::Ok(interleave(&[&values, &nothing], &places)?)
    })?;
    Ok(concat(&pieces.iter().map(|piece| &**piece).collect::<Vec<_>>())?)
}
