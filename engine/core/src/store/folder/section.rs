//! A column as bytes. It is stored in the form that it has in memory, so reading one is a copy and a checksum.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, StringArray};
use arrow::datatypes::{DataType, Decimal128Type};
use ashlar_kernel::Column;

use super::record::Section;
use crate::store::Stored;

/// So much is checksummed at a time, while the copy has left it in the cache.
const CHUNK_BYTES: usize = 256 << 10;
/// The length that stands for null in a dictionary.
const NULL: u32 = u32::MAX;

pub(super) fn write(integers: &Column, dictionary: Option<&dyn Array>, out: impl Write) -> io::Result<Section> {
    let (mut out, dictionary) = (Summed::new(out), dictionary.map_or_else(Vec::new, encode_dictionary));
    out.write_all(&dictionary)?;
    integers.write_to(&mut out)?;
    Ok(Section { dictionary_bytes: dictionary.len() as u64, bytes: out.bytes, crc: out.crc.finalize() })
}

pub(super) fn read(section: &Section, rows: usize, data_type: &DataType, input: impl Read) -> io::Result<Stored> {
    let (mut input, mut dictionary) = (Summed::new(input).take(section.bytes), Vec::new());
    (&mut input).take(section.dictionary_bytes).read_to_end(&mut dictionary)?;
    let integers = Column::read_from(&mut input, rows)?;
    if input.into_inner().crc.finalize() != section.crc {
        return Err(io::Error::other("a column fails its checksum"));
    }
    let dictionary = match (&dictionary[..], data_type) {
        ([], DataType::Utf8) => return Err(ErrorKind::InvalidData.into()),
        ([], _) => None,
        (bytes, _) => {
            let codes = integers.zone();
            let has_every_code = |values: &ArrayRef| codes.min >= 0 && codes.max < values.len() as i64;
            Some(decode_dictionary(bytes, data_type).filter(has_every_code).ok_or(ErrorKind::InvalidData)?)
        }
    };
    Ok(Stored { integers: Arc::new(integers), dictionary, data_type: data_type.clone() })
}

/// Each value's length, and then its bytes.
fn encode_dictionary(values: &dyn Array) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut push = |value: Option<&[u8]>| {
        bytes.extend_from_slice(&value.map_or(NULL, |value| value.len() as u32).to_le_bytes());
        bytes.extend_from_slice(value.unwrap_or_default());
    };
    match values.as_string_opt::<i32>() {
        Some(texts) => texts.iter().for_each(|text| push(text.map(str::as_bytes))),
        None => {
            let decimals = values.as_primitive::<Decimal128Type>().iter().map(|digits| digits.map(i128::to_le_bytes));
            decimals.for_each(|digits| push(digits.as_ref().map(|it| &it[..])));
        }
    }
    bytes
}

fn decode_dictionary(mut bytes: &[u8], data_type: &DataType) -> Option<ArrayRef> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        values.push(match u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) {
            NULL => None,
            len => Some(bytes.split_off(..len as usize)?),
        });
    }
    let values = values.into_iter();
    match data_type {
        DataType::Utf8 => {
            let texts = values.map(|value| value.map(str::from_utf8).transpose());
            Some(Arc::new(StringArray::from(texts.collect::<Result<Vec<_>, _>>().ok()?)))
        }
        DataType::Decimal128(..) => {
            let digits = values.map(|value| value.map(|it| it.try_into().map(i128::from_le_bytes)).transpose());
            Some(Arc::new(digits.collect::<Result<Decimal128Array, _>>().ok()?.with_data_type(data_type.clone())))
        }
        _ => None,
    }
}

/// Counts and checksums what passes through it.
struct Summed<T> {
    inner: T,
    bytes: u64,
    crc: crc32fast::Hasher,
}

impl<T> Summed<T> {
    fn new(inner: T) -> Self {
        Self { inner, bytes: 0, crc: crc32fast::Hasher::new() }
    }

    fn note(&mut self, bytes: &[u8]) -> usize {
        self.crc.update(bytes);
        self.bytes += bytes.len() as u64;
        bytes.len()
    }
}

impl<T: Read> Read for Summed<T> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let room = out.len().min(CHUNK_BYTES);
        let len = self.inner.read(&mut out[..room])?;
        Ok(self.note(&out[..len]))
    }
}

impl<T: Write> Write for Summed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.inner.write(&bytes[..bytes.len().min(CHUNK_BYTES)])?;
        Ok(self.note(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
