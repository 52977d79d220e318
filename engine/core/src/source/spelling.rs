//! How a column writes its values, and the values that its text stands for.
//!
//! Two conventions divide the world: a comma or a point before the decimals, and the day or the month first. Most
//! values can be read under only one, and so show which their column keeps. The rest, such as `1,234` and
//! `03/04/2026`, follow the column, and are an error where it shows nothing.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, PrimitiveArray, StringArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use ashlar_dsl::{ColumnType, TableDefinition};

use super::block::Origin;
use super::grid::trimmed;
use super::number::{self, Numeral};
use super::{date, excerpt};
use crate::types::arrow_type;

const NULLS: [&str; 5] = ["", "NA", "N/A", "NaN", "NULL"];

/// What a text means, depending on whether a convention holds.
pub(super) enum Reading<T> {
    /// The same either way.
    Plain(T),
    /// It has a meaning only if the convention holds (`true`), or only if it doesn't.
    Only(bool, T),
    /// It has one meaning if the convention holds, and another if not. One may be safe to presume.
    Either { holds: T, fails: T, usual: Option<bool> },
}

impl<T: PartialEq> Reading<T> {
    pub fn of(holds: Option<T>, fails: Option<T>, usual: Option<bool>) -> Option<Self> {
        match (holds, fails) {
            (Some(holds), Some(fails)) if holds == fails => Some(Self::Plain(holds)),
            (Some(holds), Some(fails)) => Some(Self::Either { holds, fails, usual }),
            (Some(only), None) => Some(Self::Only(true, only)),
            (None, only) => Some(Self::Only(false, only?)),
        }
    }

    /// The convention that it can't be read without.
    pub fn needs(&self) -> Option<bool> {
        if let Self::Only(needed, _) = self { Some(*needed) } else { None }
    }

    /// Its meaning if the convention holds or fails, unless it has none then.
    pub fn given(self, holds: bool) -> Option<T> {
        self.under(Some(holds)).ok()
    }

    fn under(self, convention: Option<bool>) -> Result<T, Doubt> {
        match self {
            Self::Only(needed, _) if convention == Some(!needed) => Err(Doubt::Contrary),
            Self::Plain(value) | Self::Only(_, value) => Ok(value),
            Self::Either { holds, fails, usual } => {
                Ok(if convention.or(usual).ok_or(Doubt::Ambiguous)? { holds } else { fails })
            }
        }
    }
}

/// Why a text has no value in its column.
#[derive(Clone, Copy)]
enum Doubt {
    /// It is something else altogether.
    Foreign,
    /// It is of the right kind, but the type would lose some of it.
    Inexact,
    /// It breaks the column's convention.
    Contrary,
    Ambiguous,
}

/// A value that doesn't fit its column.
pub(super) struct Misfit {
    pub row: usize,
    pub cause: String,
}

/// The conventions of one column. The default has none, and no marker of null.
#[derive(Clone, Default)]
pub(super) struct Spelling {
    /// For each [`Origin`]: what a file of commas shows says nothing about a file of semicolons.
    pub decimal_comma: [Option<bool>; Origin::COUNT],
    pub day_first: Option<bool>,
    pub short_years: bool,
    nulls: Arc<[String]>,
}

impl Spelling {
    /// What a table's settings say of all its columns.
    pub fn of(table: &TableDefinition) -> Self {
        Self {
            decimal_comma: [table.decimal_comma; Origin::COUNT],
            day_first: table.day_first,
            short_years: table.day_first.is_some(),
            nulls: NULLS.into_iter().chain(table.nulls.iter().map(|null| null.trim())).map(Into::into).collect(),
        }
    }

    /// Whether `text` stands for null in a column that isn't text.
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null.eq_ignore_ascii_case(text))
    }

    /// The values that `cells` stand for.
    pub fn parse(&self, cells: &StringArray, to: ColumnType, origin: Origin) -> Result<ArrayRef, Misfit> {
        let decimal_comma = self.decimal_comma[origin as usize];
        let numeral = |text| number::read(text, origin).ok_or(Doubt::Foreign)?.under(decimal_comma);
        let moment = |text| date::read(text, self.short_years).ok_or(Doubt::Foreign)?.under(self.day_first);
        let exactly = |numeral: Result<Numeral, Doubt>| numeral?.int().ok_or(Doubt::Inexact);
        match to {
            ColumnType::Text => Ok(Arc::new(cells.clone())),
            ColumnType::Bool => Ok(Arc::new(self.values(cells, to, truth).collect::<Result<BooleanArray, _>>()?)),
            ColumnType::Int => {
                self.primitive::<Int64Type>(cells, to, |text| text.parse().or_else(|_| exactly(numeral(text))))
            }
            ColumnType::Float => {
                let point_is_decimal = decimal_comma == Some(false) || matches!(origin, Origin::Typed | Origin::Commas);
                let mut scratch = String::new();
                self.primitive::<Float64Type>(cells, to, |text| match text.parse::<f64>() {
                    Ok(float) if (point_is_decimal && float.is_finite()) || number::is_not_finite(text) => Ok(float),
                    _ => numeral(text)?.float(&mut scratch).ok_or(Doubt::Inexact),
                })
            }
            ColumnType::Decimal(precision, scale) => {
                let limit = 10_u128.saturating_pow(precision.into());
                self.primitive::<Decimal128Type>(cells, to, |text| {
                    numeral(text)?.scaled(scale).filter(|digits| digits.unsigned_abs() < limit).ok_or(Doubt::Inexact)
                })
            }
            ColumnType::Date => {
                self.primitive::<Date32Type>(cells, to, |text| moment(text)?.date().ok_or(Doubt::Inexact))
            }
            ColumnType::Timestamp => {
                self.primitive::<TimestampMicrosecondType>(cells, to, |text| Ok(moment(text)?.timestamp()))
            }
        }
    }

    fn primitive<'a, T: ArrowPrimitiveType>(
        &self,
        cells: &'a StringArray,
        to: ColumnType,
        value: impl FnMut(&'a str) -> Result<T::Native, Doubt>,
    ) -> Result<ArrayRef, Misfit> {
        let mut array = PrimitiveArray::<T>::builder(cells.len());
        for value in self.values(cells, to, value) {
            array.append_option(value?);
        }
        Ok(Arc::new(array.finish().with_data_type(arrow_type(to))))
    }

    fn values<'a, T>(
        &self,
        cells: &'a StringArray,
        to: ColumnType,
        mut value: impl FnMut(&'a str) -> Result<T, Doubt>,
    ) -> impl Iterator<Item = Result<Option<T>, Misfit>> {
        cells.iter().enumerate().map(move |(row, cell)| {
            let text = cell.map(trimmed).filter(|text| !self.is_null(text));
            text.map(|text| value(text).map_err(|doubt| Misfit { row, cause: doubt.explain(text, to) })).transpose()
        })
    }
}

fn truth(text: &str) -> Result<bool, Doubt> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let truth = is_any(["true", "t", "yes", "y", "1"]);
    (truth || is_any(["false", "f", "no", "n", "0"])).then_some(truth).ok_or(Doubt::Foreign)
}

impl Doubt {
    #[cold]
    fn explain(self, text: &str, to: ColumnType) -> String {
        let is_date = matches!(to, ColumnType::Date | ColumnType::Timestamp);
        let reason = match (self, to) {
            (Self::Ambiguous, _) if is_date => {
                "could have its day or its month first; set `day_first` to true or false, or make the column text in \
                 `types`"
                    .into()
            }
            (Self::Ambiguous, _) => {
                "could have decimals or thousands after its mark; set `decimal_comma` to true or false, or make the \
                 column text in `types`"
                    .into()
            }
            (Self::Contrary, _) if is_date => {
                "has its day and month the other way round than `day_first`, or the table's other dates, say".into()
            }
            (Self::Contrary, _) => {
                "has another decimal mark than `decimal_comma`, or the table's other numbers, say".into()
            }
            (Self::Inexact, ColumnType::Date) => "has a time of day, which the type date can't hold".into(),
            (Self::Inexact, _) => format!("has more digits or decimal places than the type {to} can hold"),
            (Self::Foreign, _) if is_date && date::read(text, true).is_some() => {
                "has a year of two digits; set `day_first` to true or false to read it".into()
            }
            (Self::Foreign, _) => format!("doesn't fit the type {to}"),
        };
        format!("`{}` {reason}", excerpt(text))
    }
}
