//! The answer to a request that succeeded, before it is written.

use std::io::{self, ErrorKind, Write};

use arrow::ipc::writer::StreamWriter;

use crate::{Cells, Decided};

/// What [`Session::request`](crate::Session::request) returns. Any answer can be written as JSON, and one that has rows
/// also as CSV or Arrow.
#[derive(Debug)]
pub struct Answer(Content);

#[derive(Debug)]
enum Content {
    /// A result, of which the first `show` rows are streamed.
    Rows {
        cells: Box<Cells>,
        show: usize,
    },
    Decided(Decided),
    Json(String),
}

impl Answer {
    /// The longest request that is answered with anything but an error.
    pub const MAX_REQUEST_BYTES: usize = 256 << 20;

    pub(super) fn rows(cells: Cells, show: usize) -> Self {
        Self(Content::Rows { show: show.min(cells.row_count()), cells: cells.into() })
    }

    pub(super) fn decided(decided: Decided) -> Self {
        Self(Content::Decided(decided))
    }

    pub(super) fn json(json: String) -> Self {
        Self(Content::Json(json))
    }

    /// How many rows would be written. `None` unless it answers a `query` or `sql`.
    pub fn shown_rows(&self) -> Option<usize> {
        if let Content::Rows { show, .. } = self.0 { Some(show) } else { None }
    }

    /// Writes it as one line of JSON, and flushes `out`.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        match &self.0 {
            Content::Rows { cells, show } => cells.write_json_showing(*show, out),
            Content::Decided(decided) => decided.write_json(out),
            Content::Json(json) => out.write_all(format!("{json}\n").as_bytes()).and_then(|()| out.flush()),
        }
    }

    /// Writes its rows as [`Cells::write_csv`] does. It fails if it has [none](Self::shown_rows).
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let (cells, show) = self.result()?;
        cells.write_csv_showing(show, out)
    }

    /// Writes its rows as an Arrow IPC stream. It fails if it has [none](Self::shown_rows).
    pub fn write_arrow(&self, out: impl Write) -> io::Result<()> {
        // The writer copies each batch, so they are kept small.
        const BATCH_ROWS: usize = 1 << 16;
        let (cells, show) = self.result()?;
        let written = StreamWriter::try_new(out, &cells.schema()).and_then(|mut stream| {
            for start in (0..show).step_by(BATCH_ROWS) {
                stream.write(&cells.batch.slice(start, BATCH_ROWS.min(show - start)))?;
            }
            stream.finish()
        });
        written.map_err(io::Error::other)
    }

    fn result(&self) -> io::Result<(&Cells, usize)> {
        match &self.0 {
            Content::Rows { cells, show } => Ok((cells, *show)),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "this answer has no rows")),
        }
    }
}
