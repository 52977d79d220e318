//! A result as CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use super::buffered;
use super::column::Cell;
use crate::Cells;

impl Cells {
    /// Writes a header and then every row as CSV, with all digits, and with `_grouping` if there are subtotals.
    ///
    /// Null is an empty field, and empty text is `""`. Text that a spreadsheet would run as a formula gets a `'` before
    /// it. `out` needs no buffer of its own.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        self.write_csv_showing(self.row_count(), out)
    }

    /// As [`Self::write_csv`], with only the first `rows`.
    pub(crate) fn write_csv_showing(&self, rows: usize, out: impl Write) -> io::Result<()> {
        let (names, columns): (Vec<_>, Vec<_>) = self.named_columns(0..self.batch.num_columns()).into_iter().unzip();
        buffered(out, |out| {
            let mut csv = CsvWriter::new(out, &names)?;
            (0..rows).try_for_each(|row| csv.write_line(columns.iter().map(|column| column.get(row))))
        })
    }
}

pub(super) struct CsvWriter<W> {
    out: W,
    /// A lone null would make a blank line, which readers skip, so in a file of one column it is written as `""`.
    null: &'static [u8],
}

impl<W: Write> CsvWriter<W> {
    /// Starts a file by writing its header.
    pub(super) fn new(out: W, headings: &[impl AsRef<str>]) -> io::Result<Self> {
        let mut csv = Self { out, null: if headings.len() == 1 { b"\"\"" } else { b"" } };
        csv.write_line(headings.iter().map(|heading| Cell::Text(heading.as_ref().into())))?;
        Ok(csv)
    }

    pub(super) fn write_line<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                self.out.write_all(b",")?;
            }
            match &cell {
                Cell::Null => self.out.write_all(self.null)?,
                Cell::Text(text) => self.write_text(text)?,
                Cell::List { .. } | Cell::Struct { .. } => self.write_text(&cell.to_string())?,
                _ => write!(self.out, "{cell}")?,
            }
        }
        self.out.write_all(b"\n")
    }

    fn write_text(&mut self, text: &str) -> io::Result<()> {
        let guard = if is_formula(text) { "'" } else { "" };
        // Some spreadsheets split at semicolons and tabs too, and would find a formula after one.
        if text.is_empty() || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t')) {
            return write!(self.out, "\"{guard}{}\"", text.replace('"', "\"\""));
        }
        self.out.write_all(guard.as_bytes())?;
        self.out.write_all(text.as_bytes())
    }
}

/// Whether a spreadsheet might run `text`. Some trim it first, and some take the full-width signs too.
fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
