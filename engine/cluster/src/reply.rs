//! A data node's reply, as record batches of one row each.
//!
//! Each row says how much is still to come, so a stream that ends early is never taken for a whole reply. A refusal
//! travels in the same way: as an error, it would have to fit a header.

use std::sync::{Arc, LazyLock};

use ashlar_cube::arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, UInt64Array};
use ashlar_cube::arrow::buffer::{Buffer, OffsetBuffer};
use ashlar_cube::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use ashlar_cube::datafusion::common::{Result, exec_datafusion_err, exec_err};
use ashlar_cube::datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use crate::wire::CHUNK_BYTES;

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = [
        ("chunk", DataType::Binary),
        ("bytes_to_come", DataType::UInt64),
        ("is_refusal", DataType::Boolean),
        ("sender", DataType::UInt64),
    ];
    Arc::new(Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
});

pub struct Reply {
    /// Tells this node from every other, whatever address it was reached at.
    pub sender: u64,
    /// The answer, or the refusal.
    pub outcome: Result<Vec<u8>, String>,
}

impl Reply {
    /// At least one batch. They share the reply's memory.
    pub fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        let (sender, is_refusal) = (self.sender, self.outcome.is_err());
        let bytes = Buffer::from_vec(self.outcome.unwrap_or_else(String::into_bytes));
        (0..bytes.len().max(1)).step_by(CHUNK_BYTES).map(move |start| {
            let length = CHUNK_BYTES.min(bytes.len() - start);
            let chunk = bytes.slice_with_length(start, length);
            let columns: Vec<ArrayRef> = vec![
                Arc::new(BinaryArray::try_new(OffsetBuffer::from_lengths([length]), chunk, None)?),
                Arc::new(UInt64Array::from(vec![(bytes.len() - start - length) as u64])),
                Arc::new(BooleanArray::from(vec![is_refusal])),
                Arc::new(UInt64Array::from(vec![sender])),
            ];
            Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
        })
    }

    pub async fn read(mut batches: SendableRecordBatchStream) -> Result<Self> {
        let (mut bytes, mut ending) = (Vec::new(), None);
        while let Some(batch) = batches.try_next().await? {
            if batch.schema() != *SCHEMA || batch.num_rows() != 1 {
                return exec_err!("its reply is not that of this version of Ashlar");
            }
            let number = |column| batch.column(column).as_primitive::<UInt64Type>().value(0);
            let chunk = batch.column(0).as_binary::<i32>().value(0);
            let room = chunk.len().saturating_add(usize::try_from(number(1)).unwrap_or(usize::MAX));
            bytes.try_reserve_exact(room).map_err(|_| exec_datafusion_err!("its reply of {room} bytes won't fit"))?;
            bytes.extend_from_slice(chunk);
            ending = (number(1) == 0).then(|| (batch.column(2).as_boolean().value(0), number(3)));
        }
        match ending {
            Some((false, sender)) => Ok(Self { sender, outcome: Ok(bytes) }),
            Some((true, sender)) => Ok(Self { sender, outcome: Err(String::from_utf8_lossy(&bytes).into()) }),
            None => exec_err!("its reply broke off"),
        }
    }
}
