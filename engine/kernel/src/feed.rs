//! What aggregates read from each row, and which rows count.

use crate::accumulator::spans;
use crate::block::Block;
use crate::flags::{count_set, retain};
use crate::input::Spare;
use crate::offsets::Offsets;
use crate::selection::{Rows, Selection};
use crate::{Groups, Input, Predicate, Run, Stop, Zone};

/// The inputs of some aggregates. They skip a row that fails the filter, or in which any input is null.
#[derive(Clone)]
pub struct Feed {
    /// Which rows count.
    pub filter: Predicate,
    /// None for a count of rows, two for a correlation, and otherwise one.
    pub inputs: Vec<Input>,
}

/// What a feed gave for some rows.
#[derive(Default)]
pub(crate) struct Fed {
    /// One for each input.
    pub lanes: Vec<Vec<i64>>,
    /// Which rows count. Empty if all do.
    pub valid: Vec<bool>,
    spare: Spare,
    kept_groups: Vec<u32>,
    kept_runs: Vec<Run>,
}

/// A feed's first input for some rows, still encoded if it is a bare column.
pub(crate) struct Encoded<'a> {
    pub block: Block<'a>,
    pub rows: Rows<'a>,
    pub len: usize,
    /// Which of them count. Empty if all do.
    pub valid: &'a [bool],
    /// The block's zone, if it is a column's.
    pub zone: Option<Zone>,
    /// Whether every value of the block counts.
    pub is_whole: bool,
}

impl Feed {
    /// Whether there may be a row that doesn't count.
    pub(crate) fn skips_rows(&self) -> bool {
        !matches!(&self.filter, Predicate::All(terms) if terms.is_empty()) || self.inputs.iter().any(Input::is_nullable)
    }

    pub(crate) fn read(&self, selection: Selection, fed: &mut Fed) -> Result<(), Stop> {
        fed.valid.clear();
        self.filter.narrow(selection, &mut fed.valid)?;
        fed.lanes.resize(self.inputs.len(), Vec::new());
        for (input, lane) in self.inputs.iter().zip(&mut fed.lanes) {
            lane.resize(selection.len, 0);
            input.read(selection, lane, &mut fed.valid, &mut fed.spare)?;
        }
        Ok(())
    }

    pub(crate) fn read_encoded<'a>(&'a self, selection: Selection<'a>, fed: &'a mut Fed) -> Result<Encoded<'a>, Stop> {
        let [Input::Column(column)] = &self.inputs[..] else {
            self.read(selection, fed)?;
            let offsets = fed.lanes.first().map_or(Offsets::Zero, |lane| Offsets::U64(bytemuck::cast_slice(lane)));
            // Offsets from zero wrap round to any value.
            let block = Block { zone: Zone { min: 0, max: i64::MAX }, offsets, validity: None };
            return Ok(Encoded {
                block,
                rows: Rows::All,
                len: selection.len,
                valid: &fed.valid,
                zone: None,
                is_whole: false,
            });
        };
        let block = selection.of(column);
        fed.valid.clear();
        self.filter.narrow(selection, &mut fed.valid)?;
        let is_whole = fed.valid.is_empty() && selection.len == selection.block_rows;
        selection.drop_nulls(&mut fed.valid, &block);
        Ok(Encoded {
            block,
            rows: selection.rows,
            len: selection.len,
            valid: &fed.valid,
            zone: Some(block.zone),
            is_whole,
        })
    }
}

impl Fed {
    /// The groups and the lanes of just the rows that count.
    pub(crate) fn counted<'a>(&'a mut self, groups: Groups<'a>) -> (Groups<'a>, &'a [Vec<i64>]) {
        let valid = &self.valid[..];
        if valid.is_empty() {
            return (groups, &self.lanes);
        }
        self.lanes.iter_mut().for_each(|lane| retain(lane, valid));
        let groups = match groups {
            Groups::Runs(runs) => {
                self.kept_runs.clear();
                self.kept_runs.extend(
                    spans(runs).map(|(group, rows)| Run { group: group as u32, len: count_set(&valid[rows]) as u32 }),
                );
                Groups::Runs(&self.kept_runs)
            }
            Groups::Each(groups) => {
                groups.clone_into(&mut self.kept_groups);
                retain(&mut self.kept_groups, valid);
                Groups::Each(&self.kept_groups)
            }
        };
        (groups, &self.lanes)
    }
}
