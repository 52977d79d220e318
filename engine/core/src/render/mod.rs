//! Turns results, plans and descriptions into text: tables for people, and CSV and JSON for programs.
//!
//! CSV and JSON carry every digit; a table rounds floats, and nothing else. No format leaves out a row without saying
//! so, and rows are streamed, since there may be millions.

mod axis;
mod column;
mod csv;
mod description;
mod explanation;
mod grid;
mod json;
mod mermaid;
mod number;
mod paths;
mod pivot;
mod runs;
mod table;
mod text;

use std::io::{self, BufWriter, Write};

pub(crate) use number::{Bytes, Count};
pub use pivot::Pivot;

/// Lets `write` make many small writes, and flushes `out` after them.
fn buffered<W: Write>(out: W, write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>) -> io::Result<()> {
    // The size of a pipe's buffer on Linux.
    let mut out = BufWriter::with_capacity(64 << 10, out);
    write(&mut out)?;
    out.flush()
}
