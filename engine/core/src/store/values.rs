//! Between Arrow's values and the kernel's integers.
//!
//! Most values are an integer already, or can stand as one that sorts alike: that is a lane. Text, and decimals past 64
//! bits, are numbered instead.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{interleave, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use ashlar_kernel::{Lane, from_ordered, to_ordered};
use hashbrown::HashMap;

use crate::cube::NONE;
use crate::{Error, Result};

/// Whether every value of a type can go in a lane.
pub(crate) fn fits_lane(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Int64 | Float64 | Boolean | Date32 | Timestamp(..) | Decimal128(..=18, _))
}

/// The values as integers, if they can all be.
pub(crate) fn to_lane(array: &dyn Array) -> Option<Lane> {
    let values = match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().values().to_vec(),
        DataType::Timestamp(..) => array.as_primitive_opt::<TimestampMicrosecondType>()?.values().to_vec(),
        DataType::Date32 => array.as_primitive::<Date32Type>().values().iter().map(|&days| days.into()).collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().values().iter().map(|&it| to_ordered(it)).collect(),
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Decimal128(..) => {
            let digits = array.as_primitive::<Decimal128Type>().values();
            let fits = |(row, &digits): (usize, &i128)| i64::try_from(digits).is_ok() || array.is_null(row);
            digits.iter().enumerate().all(fits).then(|| digits.iter().map(|&digits| digits as i64).collect())?
        }
        _ => return None,
    };
    Some(Lane { values, valid: valid_flags(array) })
}

/// The inverse of [`to_lane`].
pub(crate) fn from_lane(Lane { values, valid }: Lane, data_type: &DataType) -> ArrayRef {
    fn typed<T: ArrowPrimitiveType>(
        values: Vec<T::Native>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
    }
    let nulls = null_buffer(valid);
    let each = values.iter().copied();
    match data_type {
        DataType::Int64 => typed::<Int64Type>(values, nulls, data_type),
        DataType::Timestamp(..) => typed::<TimestampMicrosecondType>(values, nulls, data_type),
        DataType::Date32 => typed::<Date32Type>(each.map(|days| days as i32).collect(), nulls, data_type),
        DataType::Float64 => typed::<Float64Type>(each.map(from_ordered).collect(), nulls, data_type),
        DataType::Decimal128(..) => typed::<Decimal128Type>(each.map(i128::from).collect(), nulls, data_type),
        DataType::Boolean => Arc::new(BooleanArray::new(each.map(|flag| flag == 1).collect(), nulls)),
        _ => unreachable!("only a type that went into a lane comes out of one"),
    }
}

/// Which values are not null, as a lane has it: empty if all are.
pub(crate) fn valid_flags(array: &dyn Array) -> Vec<bool> {
    array.nulls().filter(|nulls| nulls.null_count() > 0).map_or_else(Vec::new, |nulls| nulls.iter().collect())
}

/// Arrow's form of a lane's flags.
pub(crate) fn null_buffer(valid: Vec<bool>) -> Option<NullBuffer> {
    valid.contains(&false).then(|| BooleanBuffer::collect_bool(valid.len(), |row| valid[row]).into())
}

/// The entries of `values` at `places`.
pub(crate) fn pick(values: &dyn Array, places: Vec<u32>) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from(places), None)?)
}

/// The entries of `values` at `places`, and null for `NONE`.
pub(crate) fn spread(values: &dyn Array, places: &[u32]) -> Result<ArrayRef> {
    let nulls = null_buffer(places.iter().map(|&place| place != NONE).collect());
    Ok(take(
        values,
        &UInt32Array::new(places.iter().map(|&it| if it == NONE { 0 } else { it }).collect(), nulls),
        None,
    )?)
}

/// One value, in a form that hashes and sorts. Null is last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom<'a> {
    /// As in a lane, but wider.
    Number(i128),
    Text(&'a str),
    Null,
}

/// Reads the atoms of an array.
pub(crate) enum Atoms<'a> {
    Text(&'a StringArray),
    Wide(&'a PrimitiveArray<Decimal128Type>),
    Lane(Lane),
}

impl<'a> Atoms<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self> {
        (array.as_string_opt().map(Self::Text))
            .or_else(|| array.as_primitive_opt().map(Self::Wide))
            .or_else(|| to_lane(array).map(Self::Lane))
            .ok_or_else(|| Error::Query(format!("values of the type {} can't be grouped or sorted", array.data_type())))
    }

    /// A text of up to 15 bytes, with its length, as a number. That hashes and compares without following a pointer.
    #[inline]
    fn short_text(&self, row: usize) -> Option<u128> {
        let Self::Text(array) = self else { return None };
        let (start, len) = (array.value_offsets()[row] as usize, array.value_length(row) as usize);
        if len >= 16 || array.is_null(row) {
            return None;
        }
        let rest = &array.value_data()[start..];
        let bytes =
            rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        Some(u128::from_le_bytes(bytes) & ((1 << (8 * len)) - 1) | (len as u128) << 120)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Atom<'a> {
        match self {
            Self::Text(array) if array.is_valid(row) => Atom::Text(array.value(row)),
            Self::Wide(array) if array.is_valid(row) => Atom::Number(array.value(row)),
            Self::Lane(lane) => lane.get(row).map_or(Atom::Null, |value| Atom::Number(value.into())),
            _ => Atom::Null,
        }
    }
}

/// Numbers the distinct values of some arrays in order of appearance. Returns each array's numbers, and the values.
pub(crate) fn intern(arrays: &[&dyn Array], data_type: &DataType) -> Result<(Vec<Vec<u32>>, ArrayRef)> {
    let (mut numbers, mut short_texts, mut firsts) = (HashMap::new(), HashMap::new(), Vec::new());
    let mut coded = Vec::new();
    for (index, array) in arrays.iter().enumerate() {
        let atoms = Atoms::of(*array)?;
        let number = |row| {
            let next = || {
                firsts.push((index, row));
                firsts.len() as u32 - 1
            };
            match atoms.short_text(row) {
                Some(text) => *short_texts.entry(text).or_insert_with(next),
                None => *numbers.entry(atoms.get(row)).or_insert_with(next),
            }
        };
        coded.push((0..array.len()).map(number).collect());
    }
    Ok((coded, if firsts.is_empty() { new_null_array(data_type, 0) } else { interleave(arrays, &firsts)? }))
}
