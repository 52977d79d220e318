//! A last row of totals, which would double every sum.
//!
//! The evidence is that its numbers are the sums of the rows above. That may be chance, as in 1, 2, 3, so the less the
//! row looks like a total, the more of it is needed. The row is never dropped on a guess: the file is refused until
//! `skip_last` says what it is.
//!
//! Invariant: a file is added up only if its last rows give a reason to, so an ordinary one costs a few cells.

use std::collections::HashSet;

use ashlar_dsl::TableDefinition;

use super::block::{Block, Column};
use super::data;
use super::evidence::is_word;
use super::number::Numeral;
use crate::Result;

/// How many rows above the last one it is compared with.
const NEAR_ROWS: usize = 50;
/// The weight of evidence that rules out chance. 10 + 20 + 30 = 60 has 4, and 120 + 80 + 45 = 245 has 6.
const CONVINCING: usize = 6;
/// Parts of a label that make it a total's, as in `Grand Total` and `Insgesamt`.
const TOTAL_STEMS: [&str; 7] = ["sum of ", "total", "totaal", "gesamt", "合计", "合計", "总计"];
/// Words that do so only when they stand alone.
const TOTALS: [&str; 11] =
    ["all", "overall", "sum", "summe", "somme", "suma", "soma", "summa", "razem", "итого", "всего"];

/// A column's sum if the point is its decimal mark, and if the comma is.
type Sums = [Sum; 2];

/// Fails if the last row above any notes holds totals. `rescan` maps a function over all the blocks of the file.
pub(super) fn refuse_totals(
    table: &TableDefinition,
    block: &Block,
    rescan: impl FnOnce(&(dyn Fn(&Block) -> Vec<Sums> + Sync)) -> Result<Vec<Vec<Sums>>>,
) -> Result<()> {
    let is_open = block.at_foot && table.skip_last != Some(0);
    let Some(foot) = is_open.then(|| Foot::of(block)).flatten() else { return Ok(()) };
    let suspects: Vec<_> = foot.numbers.iter().filter(|number| foot.is_marked || foot.stands_out(number)).collect();
    if !foot.is_enough(suspects.len()) {
        return Ok(());
    }

    let (rows, label) = (block.rows - foot.row, foot.label);
    let add_up = |block: &Block| suspects.iter().map(|number| number.sum_above(block, rows, label)).collect();
    let parts = if block.under_header { vec![add_up(block)] } else { rescan(&add_up)? };
    // Rows that were rounded for show don't quite add up to their total.
    let tolerance = if label.is_some() { 1e-2 } else { 1e-9 };
    let total = |index: usize| {
        let sum = |mark: usize| parts.iter().map(|sums| sums[index][mark]).fold(Sum::default(), Sum::and);
        let amounts = suspects[index].amounts;
        let mark = (0..2).find(|&mark| (sum(mark).value - amounts[mark]).abs() < tolerance * amounts[mark].abs())?;
        Some((suspects[index], sum(mark)))
    };
    let totals: Vec<_> = (0..suspects.len()).filter_map(total).collect();
    if !foot.is_convincing(&totals) {
        return Ok(());
    }
    let skipped = table.skip_last.unwrap_or(0);
    Err(data(format!(
        "{} looks like a row of totals, which would count every `{}` twice; set `skip_last = {}` to leave it out, or \
         {}`skip_last = 0` if it is data",
        (block.place)(foot.row),
        totals[0].0.column.name,
        skipped + rows,
        if skipped > 0 { "delete what follows it and set " } else { "" }
    )))
}

/// The last row above any notes.
struct Foot<'a> {
    block: &'a Block<'a>,
    row: usize,
    /// Its numbers other than zero.
    numbers: Vec<Number<'a>>,
    /// The column in which it is called a total.
    label: Option<&'a str>,
    /// Whether it has that label, or starts with an empty cell and has no word. Then one sum is proof enough.
    is_marked: bool,
}

impl<'a> Foot<'a> {
    fn of(block: &'a Block<'a>) -> Option<Self> {
        let cells = |row| block.columns.iter().filter_map(move |column| Some((column, column.cell(row)?)));
        // A spreadsheet pads a note under the table with separators, so that it passes for a row.
        let is_note = |row| cells(row).count() == 1 && cells(row).all(|(_, cell)| is_word(cell));
        let row = (0..block.rows).rfind(|&row| !is_note(row))?;
        let label = cells(row).find(|(_, cell)| is_total(cell)).map(|(column, _)| column.name.as_str());
        let is_bare = (row > 2 || !block.under_header)
            && block.columns.first()?.cell(row).is_none()
            && !cells(row).any(|(_, cell)| is_word(cell));
        let number = |(column, text)| Number { column, text, amounts: amounts(text) };
        let numbers = cells(row).map(number).filter(|number| number.amounts != [0.0; 2]).collect();
        Some(Self { block, row, numbers, label, is_marked: label.is_some() || is_bare })
    }

    fn near(&self, column: &'a Column) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        (self.row.saturating_sub(NEAR_ROWS)..self.row).map(|row| column.cell(row))
    }

    /// Whether a number is large enough for a total, of which at most two terms of one sign are half or more. A short
    /// table is added up regardless, since its terms may cancel.
    fn stands_out(&self, number: &Number) -> bool {
        let is_large_as = |mark: usize| {
            let half = number.amounts[mark].abs() / 2.0;
            let mut rivals = self.near(number.column).flatten().filter(|cell| amounts(cell)[mark].abs() >= half);
            half > 0.0 && rivals.nth(2).is_none()
        };
        self.row <= NEAR_ROWS || (0..2).any(is_large_as)
    }

    /// Whether sums in so many columns could make it a total. Its other numbers may be averages, years or ids.
    fn is_enough(&self, sums: usize) -> bool {
        sums > 0 && (self.is_marked || 3 * sums >= self.numbers.len())
    }

    /// Weighs the numbers that equal their sums. Each term of the longest sum and each significant digit counts 1, and a
    /// cell that only this row leaves empty counts 2.
    fn is_convincing(&self, totals: &[(&Number, Sum)]) -> bool {
        if self.is_marked {
            return self.is_enough(totals.len());
        }
        let totals = || totals.iter().filter(|(_, sum)| !sum.repeats);
        let terms = totals().map(|(_, sum)| sum.telling_terms()).max().unwrap_or(0);
        // Columns in proportion, such as 1, 2, 3 and 10, 20, 30, are one coincidence.
        let digits: HashSet<_> = totals().map(|(number, _)| number.significant_digits()).collect();
        let is_gap = |column: &'a Column| column.cell(self.row).is_none() && self.near(column).all(|it| it.is_some());
        let gap = if self.row > 2 && self.block.columns.iter().any(is_gap) { 2 } else { 0 };
        self.is_enough(totals().count()) && terms + digits.iter().map(String::len).sum::<usize>() + gap >= CONVINCING
    }
}

/// A number in the last row.
struct Number<'a> {
    column: &'a Column,
    text: &'a str,
    /// Its value if the point is the decimal mark, and if the comma is.
    amounts: [f64; 2],
}

impl Number<'_> {
    /// The sum of its column in a block, without the file's last `foot` rows and the subtotals that `label` marks.
    fn sum_above(&self, block: &Block, foot: usize, label: Option<&str>) -> Sums {
        let column = |name: &str| block.columns.iter().find(|column| column.name == name);
        let (numbers, labels) = (column(&self.column.name), label.and_then(column));
        (0..block.rows.saturating_sub(if block.at_foot { foot } else { 0 }))
            .filter(|&row| !labels.and_then(|labels| labels.cell(row)).is_some_and(is_total))
            .filter_map(|row| numbers?.cell(row))
            .map(amounts)
            .fold(Sums::default(), |sums, terms| [0, 1].map(|it| sums[it].and(Sum::of(terms[it], self.amounts[it]))))
    }

    fn significant_digits(&self) -> String {
        self.text.matches(|it: char| it.is_ascii_digit()).collect::<String>().trim_matches('0').into()
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    value: f64,
    positive_terms: usize,
    negative_terms: usize,
    /// Whether one term alone is the supposed total, as when a sale is refunded and made again.
    repeats: bool,
}

impl Sum {
    fn of(term: f64, total: f64) -> Self {
        let [positive_terms, negative_terms] = [term > 0.0, term < 0.0].map(usize::from);
        Self { value: term, positive_terms, negative_terms, repeats: term == total }
    }

    fn and(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            positive_terms: self.positive_terms + other.positive_terms,
            negative_terms: self.negative_terms + other.negative_terms,
            repeats: self.repeats || other.repeats,
        }
    }

    /// Where signs are mixed, any number of terms may add up to an ordinary value, so they tell no more than two do.
    fn telling_terms(&self) -> usize {
        let (few, many) = (self.positive_terms.min(self.negative_terms), self.positive_terms.max(self.negative_terms));
        if 4 * few > many { 2 } else { many }
    }
}

/// Zero stands for anything that is no number.
fn amounts(cell: &str) -> [f64; 2] {
    [false, true].map(|comma| Numeral::parse(cell, comma).and_then(|it| it.float(&mut String::new())).unwrap_or(0.0))
}

fn is_total(cell: &str) -> bool {
    let label = cell.trim_end_matches(':').to_lowercase();
    TOTAL_STEMS.iter().any(|stem| label.contains(stem)) || TOTALS.contains(&label.as_str())
}
