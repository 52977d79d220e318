//! Works out an expression for every row of a segment.

use std::ops::Range;

use arrow::datatypes::DataType;
use ashlar_kernel::{Budget, Column, Lane, PAGE_ROWS};

use super::Stored;
use crate::Result;
use crate::expr::Scalar;
use crate::rules::{Call, Coded};

impl Stored {
    /// The values of `scalar` in `rows` rows, given a column for each of its inputs. A page that fails is handed to
    /// `explain`, which makes its error.
    pub fn derive<I: Clone + PartialEq + Sync>(
        scalar: &Scalar<I>,
        columns: &[Self],
        rows: usize,
        budget: &Budget,
        explain: impl Fn(&[u32]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let call = Call::of(&scalar.expr);
        let arguments = call.iter().flat_map(|call| call.arguments).map(|it| scalar.with_expr(it.clone()));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let evaluate = |part: &Scalar<I>, rows: Range<usize>| {
            let column = |input| &columns[scalar.inputs.iter().position(|it| it == input).expect("it is a part")];
            match part.as_input().map(column) {
                Some(Self { integers, dictionary: Some(values), .. }) => {
                    let codes = integers.read(rows).values.into_iter().map(|code| code as u32).collect();
                    Coded::new(values.clone(), codes)
                }
                _ => {
                    let inputs = part.inputs.iter().map(|input| column(input).read(rows.clone()));
                    part.evaluate(inputs.collect::<Result<_>>()?, rows.len()).map(Coded::from)
                }
            }
        };
        // A decision takes and gives codes, so no text is built or hashed for each row.
        let of_page = |rows: Range<usize>| match &call {
            Some(call) => call.evaluate(arguments.iter().map(|it| evaluate(it, rows.clone())).collect::<Result<_>>()?),
            None => evaluate(scalar, rows),
        };
        let pages = budget.map(rows.div_ceil(PAGE_ROWS), |page| {
            let rows = page * PAGE_ROWS..rows.min((page + 1) * PAGE_ROWS);
            let explained =
                |error| explain(&rows.clone().map(|row| row as u32).collect::<Vec<_>>()).err().unwrap_or(error);
            Ok(of_page(rows.clone()).and_then(Self::of_coded).map_err(explained)?)
        })?;
        Self::concat(&pages.iter().collect::<Vec<_>>(), None, budget)
    }

    /// Its dictionary may have values that no row has, or one twice, until it is concatenated.
    fn of_coded(coded: Coded) -> Result<Self> {
        match coded {
            Coded { values, codes: Some(codes) } if *values.data_type() == DataType::Utf8 => {
                let lane = Lane { values: codes.into_iter().map(i64::from).collect(), valid: Vec::new() };
                Ok(Self::new(Column::encode(lane), Some(values), &DataType::Utf8))
            }
            other => Self::encode(&other.into_array()?),
        }
    }
}
