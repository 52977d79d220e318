//! The hit policies: from the rules that match a row to its outputs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Float64Type, i256};
use ashlar_dsl::HitPolicy;

use super::action::Actions;
use super::hits::Hits;
use super::{Coded, Decision, Rows};
use crate::cube::select;
use crate::store::show_key;
use crate::store::values::Atom;
use crate::{Error, Result};

/// What a decision gives for some rows.
pub(super) struct Answers {
    /// A column for each output that was asked for.
    pub columns: Vec<Coded>,
    /// If it gives lists, where each row's values are in the columns.
    pub lists: Option<OffsetBuffer<i32>>,
    pub tests: u64,
}

impl Decision {
    /// Some of the outputs, for each row.
    pub(super) fn answer(&self, rows: &Rows, outputs: Range<usize>) -> Result<Answers> {
        let (hit, actions) = (self.definition.hit, &self.actions[outputs]);
        if hit.picks_one() {
            let (winners, tests) = self.winners(rows)?;
            let columns = actions.iter().map(|actions| self.act(actions, &winners, rows, |row| row as u32));
            return Ok(Answers { columns: columns.collect::<Result<_>>()?, lists: None, tests });
        }
        let (mut pieces, mut lengths, mut tests) = (vec![Vec::new(); actions.len()], Vec::new(), 0);
        for rows in self.in_pieces(rows) {
            let hits = self.ordered_hits(&rows)?;
            for (actions, pieces) in actions.iter().zip(&mut pieces) {
                pieces.push(self.collect(actions, &hits, &rows)?);
            }
            lengths.extend(hits.by_row(rows.len()).map(|own| own.len()));
            tests += hits.tests;
        }
        if hit.lists() && i32::try_from(lengths.iter().sum::<usize>()).is_err() {
            return Err(Error::Rules(format!("`{}` has too many matches in one batch to list", self.name())));
        }
        let column = |pieces: Vec<ArrayRef>| Ok(concat(&pieces.iter().map(|it| &**it).collect::<Vec<_>>())?.into());
        let columns = pieces.into_iter().map(column).collect::<Result<_>>()?;
        Ok(Answers { columns, lists: hit.lists().then(|| OffsetBuffer::from_lengths(lengths)), tests })
    }

    /// The rows in pieces whose matches take little memory, even if every rule matches every row.
    pub(super) fn in_pieces<'a>(&self, rows: &'a Rows) -> impl Iterator<Item = Rows> + use<'a> {
        const MAX_MATCHES: usize = 1 << 24;
        rows.pieces((MAX_MATCHES / (self.rule_count() as usize + 1)).min(4096))
    }

    /// Each row's rule, or the number of rules if none matches; and how many tests that took.
    fn winners(&self, rows: &Rows) -> Result<(Vec<u32>, u64)> {
        let hit = self.definition.hit;
        if let Some(sieve) = &self.sieve {
            let (firsts, several) = sieve.firsts(rows)?;
            if hit == HitPolicy::First || !several {
                return Ok((firsts, sieve.tests(rows)));
            }
        }
        let (mut winners, mut tests) = (Vec::with_capacity(rows.len()), 0);
        for rows in self.in_pieces(rows) {
            let hits = self.ordered_hits(&rows)?;
            self.refuse_conflicts(&hits, &rows)?;
            let first = |own: Range<usize>| hits.rules[own].first().copied().unwrap_or(self.rule_count());
            winners.extend(hits.by_row(rows.len()).map(first));
            tests += hits.tests;
        }
        Ok((winners, tests))
    }

    /// Each row's matches, by the ranking if the policy has one, and then in rule order.
    fn ordered_hits(&self, rows: &Rows) -> Result<Hits> {
        let mut hits = self.hits(rows)?;
        if !matches!(self.definition.hit, HitPolicy::Priority | HitPolicy::OutputOrder) {
            return Ok(hits);
        }
        let ranks_in = |actions: &Actions| {
            Ok(self.values(actions, &hits, rows)?.atoms()?.into_iter().map(|value| actions.rank(value)).collect())
        };
        let ranks: Vec<Vec<u32>> =
            self.actions.iter().filter(|it| it.is_ranked()).map(ranks_in).collect::<Result<_>>()?;
        let ranks_of = |hit: u32| ranks.iter().map(move |ranks| ranks[hit as usize]);
        let mut order: Vec<u32> = (0..hits.rules.len() as u32).collect();
        hits.by_row(rows.len()).for_each(|own| order[own].sort_by(|&a, &b| ranks_of(a).cmp(ranks_of(b))));
        hits.rules = select(&hits.rules, &order);
        Ok(hits)
    }

    /// Fails if a row has two matches that the policy doesn't allow together.
    fn refuse_conflicts(&self, hits: &Hits, rows: &Rows) -> Result<()> {
        let mut seconds = (1..hits.rows.len()).filter(|&hit| hits.rows[hit] == hits.rows[hit - 1]);
        let (conflict, fault) = match self.definition.hit {
            HitPolicy::Unique => (seconds.next(), "and the hit policy is `unique`"),
            HitPolicy::Any => {
                let values = self.actions.iter().map(|it| self.values(it, hits, rows)).collect::<Result<Vec<_>>>()?;
                let values = values.iter().map(Coded::atoms).collect::<Result<Vec<_>>>()?;
                let disagrees = |&hit: &usize| values.iter().any(|output| output[hit] != output[hit - 1]);
                (seconds.find(disagrees), "and disagree, which the hit policy `any` forbids")
            }
            _ => return Ok(()),
        };
        let Some(hit) = conflict else { return Ok(()) };
        let values = rows.0.iter().map(|input| input.take(&[hits.rows[hit]])).collect::<Result<Vec<_>>>()?;
        let row = show_key(self.inputs.fields().iter().map(|input| input.name().as_str()), &values);
        let (a, b) = (self.number(hits.rules[hit - 1]), self.number(hits.rules[hit]));
        Err(Error::Rules(format!("rules {} and {} of `{}` both match {row}, {fault}", a.min(b), a.max(b), self.name())))
    }

    /// The value of each match.
    fn values(&self, actions: &Actions, hits: &Hits, rows: &Rows) -> Result<Coded> {
        self.act(actions, &hits.rules, rows, |hit| hits.rows[hit])
    }

    /// An output under a policy that uses every match: the values of them all, or one for each row.
    fn collect(&self, actions: &Actions, hits: &Hits, rows: &Rows) -> Result<ArrayRef> {
        let (hit, by_row) = (self.definition.hit, hits.by_row(rows.len()));
        if hit == HitPolicy::Count {
            return Ok(Arc::new(Int64Array::from_iter_values(by_row.map(|own| own.len() as i64))));
        }
        let values = self.values(actions, hits, rows)?.into_array()?;
        if hit.lists() {
            return Ok(values);
        } else if hit == HitPolicy::Sum {
            return sums(values, by_row).ok_or_else(|| Error::overflow(format_args!("the sum of `{}`", self.name())));
        }
        let coded = Coded::from(values);
        let atoms = coded.atoms()?;
        let extreme = |own: Range<usize>| {
            let present = own.filter(|&at| atoms[at] != Atom::Null).map(|at| (atoms[at], at as u32));
            if hit == HitPolicy::Min { present.min() } else { present.max() }.map(|(_, at)| at)
        };
        Ok(take(&coded.values, &by_row.map(extreme).collect::<UInt32Array>(), None)?)
    }
}

/// The sum of each run of numbers, less the nulls, unless one doesn't fit.
fn sums(values: ArrayRef, runs: impl Iterator<Item = Range<usize>>) -> Option<ArrayRef> {
    if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
        let sum =
            |run: Range<usize>| run.filter(|&at| floats.is_valid(at)).map(|at| floats.value(at)).reduce(|a, b| a + b);
        return Some(Arc::new(runs.map(sum).collect::<Float64Array>()));
    }
    let coded = Coded::from(values);
    let atoms = coded.atoms().ok()?;
    let sum = |run: Range<usize>| {
        let numbers = atoms[run].iter().filter_map(|atom| if let Atom::Number(it) = *atom { Some(it) } else { None });
        numbers.map(i256::from_i128).reduce(|a, b| a + b)
    };
    let sums = runs.map(sum);
    Some(match *coded.values.data_type() {
        DataType::Decimal128(_, scale) => {
            let fit = |sum: i256| sum.to_i128().filter(|it| it.unsigned_abs() < 10_u128.pow(38));
            let sums: Decimal128Array =
                sums.map(|sum| sum.map_or(Some(None), |it| fit(it).map(Some))).collect::<Option<_>>()?;
            Arc::new(sums.with_data_type(DataType::Decimal128(38, scale)))
        }
        _ => {
            let fit = |sum: i256| i64::try_from(sum.to_i128()?).ok();
            Arc::new(sums.map(|sum| sum.map_or(Some(None), |it| fit(it).map(Some))).collect::<Option<Int64Array>>()?)
        }
    })
}
