//! A message between nodes: a line of JSON, and then the arrays that it refers to, each as an Arrow IPC stream.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The place of an array in a message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Slot(usize);

#[derive(Default)]
pub(crate) struct Arrays(Vec<ArrayRef>);

impl Arrays {
    pub fn put(&mut self, array: ArrayRef) -> Slot {
        self.0.push(array);
        Slot(self.0.len() - 1)
    }

    pub fn put_codes(&mut self, codes: Vec<u32>) -> Slot {
        self.put(Arc::new(UInt32Array::from(codes)))
    }

    pub fn get(&self, slot: Slot) -> Result<&ArrayRef> {
        self.0.get(slot.0).ok_or_else(garbled)
    }

    /// Codes, which must all be below `bound`.
    pub fn codes(&self, slot: Slot, bound: usize) -> Result<&[u32]> {
        let codes = self.get(slot)?.as_primitive_opt::<UInt32Type>().ok_or_else(garbled)?.values();
        if codes.iter().max().is_some_and(|&code| code as usize >= bound) { Err(garbled()) } else { Ok(codes) }
    }

    /// About as many as the message will have.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|array| array.get_buffer_memory_size()).sum()
    }
}

pub(super) fn write(head: &impl Serialize, arrays: &Arrays) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(head).map_err(|cause| Error::Query(cause.to_string()))?;
    bytes.push(b'\n');
    bytes.reserve(arrays.bytes());
    for array in &arrays.0 {
        let batch = RecordBatch::try_from_iter([("", array.clone())])?;
        let mut stream = StreamWriter::try_new(&mut bytes, batch.schema_ref())?;
        stream.write(&batch)?;
        stream.finish()?;
    }
    Ok(bytes)
}

pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Arrays)> {
    let end = bytes.iter().position(|&byte| byte == b'\n').ok_or_else(garbled)?;
    let (mut rest, mut arrays) = (Cursor::new(&bytes[end + 1..]), Arrays::default());
    while rest.position() < rest.get_ref().len() as u64 {
        for batch in StreamReader::try_new(&mut rest, None)? {
            arrays.0.extend_from_slice(batch?.columns());
        }
    }
    Ok((serde_json::from_slice(&bytes[..end]).map_err(|_| garbled())?, arrays))
}

pub(crate) fn garbled() -> Error {
    Error::Query("a message between nodes can't be read; they must all run one release of Ashlar".into())
}
