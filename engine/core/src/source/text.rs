//! Decodes a text file, and cuts it into chunks of whole rows that can be parsed independently.

use std::fmt::Display;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use ashlar_dsl::TableDefinition;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::paths::is_gzipped;
use super::{bad_setting, data};
use crate::{Error, Result};

/// How much of a file shows its encoding.
const SAMPLE_BYTES: usize = 1 << 20;
/// The usual size of a chunk: some 100,000 rows of 40 bytes.
const CHUNK_BYTES: usize = 4 << 20;
/// The least that a cut leaves behind, so that a file's closing rows arrive together.
const TAIL_BYTES: usize = 64 << 10;
/// Keeps an unclosed quote from pulling a whole large file into memory.
const MAX_ROW_BYTES: usize = 256 << 20;

/// The part of a file that is not yet cut off, as UTF-8.
pub(super) struct Text {
    reader: Box<dyn Read + Send>,
    encoding: &'static Encoding,
    /// Starts at the start of a row.
    buffer: Vec<u8>,
    /// The line that `buffer` starts on.
    line: usize,
}

/// Whole rows, not yet checked to be text.
#[derive(Clone)]
pub(super) struct Chunk {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
    line: usize,
    is_last: bool,
}

/// Whole rows, in which every line ends in `\n`.
pub(super) struct Lines {
    pub text: String,
    /// The line of the file that `text` starts on.
    pub line: usize,
    pub is_last: bool,
}

/// A fault that stands in the way of finding where rows end.
pub(super) struct Fault {
    pub offset: usize,
    pub message: &'static str,
}

impl Text {
    pub fn open(table: &TableDefinition, path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(data)?;
        Self::of(table, if is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
    }

    pub fn of(table: &TableDefinition, mut bytes: Box<dyn Read + Send>) -> Result<Self> {
        let mut sample = Vec::new();
        fill(&mut sample, &mut bytes, SAMPLE_BYTES)?;

        // A sample that ends inside a character would not pass for UTF-8.
        let whole = sample.iter().rposition(u8::is_ascii).filter(|_| sample.len() == SAMPLE_BYTES);
        let detected = || csv_nose::detect_encoding(&sample[..whole.unwrap_or(sample.len())]).name;
        let label = table.encoding.as_deref().unwrap_or_else(|| detected());
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            bad_setting(table, "encoding", format!("`{label}` is no encoding; try `utf-8` or `windows-1252`"))
        })?;
        // UTF-8 passes through, to be checked in parallel.
        let reader = DecodeReaderBytesBuilder::new()
            .encoding((encoding != UTF_8).then_some(encoding))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(sample).chain(bytes));
        Ok(Self { reader: Box::new(reader), encoding, buffer: Vec::new(), line: 1 })
    }

    /// The start of the text. Changes to it show in the first chunk.
    pub fn start(&mut self) -> Result<&mut [u8]> {
        fill(&mut self.buffer, &mut self.reader, TAIL_BYTES)?;
        Ok(&mut self.buffer)
    }

    /// The text in one or more chunks.
    ///
    /// `rows_end` is given bytes that start a row, and whether they end the file. It says where their last whole row
    /// ends, if they hold one.
    pub fn chunks(
        self,
        rows_end: impl Fn(&mut [u8], bool) -> Result<Option<usize>, Fault> + Send,
    ) -> impl Iterator<Item = Result<Chunk>> + Send {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let chunk = rest.as_mut()?.cut(&rows_end);
            rest.take_if(|_| !chunk.as_ref().is_ok_and(|chunk| !chunk.is_last));
            Some(chunk)
        })
    }

    fn cut(&mut self, rows_end: impl Fn(&mut [u8], bool) -> Result<Option<usize>, Fault>) -> Result<Chunk> {
        let mut size = CHUNK_BYTES;
        while size <= MAX_ROW_BYTES {
            fill(&mut self.buffer, &mut self.reader, size + TAIL_BYTES)?;
            let is_last = self.buffer.len() < size + TAIL_BYTES;
            let length = if is_last { self.buffer.len() } else { size };
            let end = rows_end(&mut self.buffer[..length], is_last)
                .map_err(|fault| at_line(self.line + count_lines(&self.buffer[..fault.offset]), fault.message))?;
            // Cutting before a run of empty rows could leave the last chunk without the last row.
            let has_more = |&end: &usize| self.buffer[end..].iter().any(|byte| !b" \t\r\n,;|\"".contains(byte));
            if let Some(end) = if is_last { Some(length) } else { end.filter(has_more) } {
                let mut rest = Vec::with_capacity(if is_last { 0 } else { CHUNK_BYTES + TAIL_BYTES });
                rest.extend(self.buffer.drain(end..));
                let bytes = std::mem::replace(&mut self.buffer, rest);
                let line = self.line;
                self.line += count_lines(&bytes);
                return Ok(Chunk { bytes, encoding: self.encoding, line, is_last });
            }
            size *= 2;
        }
        Err(at_line(self.line, "the row is longer than the limit of 256 MiB; is a quote left open?"))
    }
}

impl Chunk {
    pub fn into_lines(self) -> Result<Lines> {
        let Self { bytes, encoding, line, is_last } = self;
        let undecodable = |before: &[u8]| {
            let message = format!(
                "the text is not {}; name its encoding in the table's settings, as in `encoding = \"windows-1252\"`",
                encoding.name()
            );
            at_line(line + count_lines(before), message)
        };
        let mut text = String::from_utf8(bytes)
            .map_err(|error| undecodable(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?;
        if encoding != UTF_8
            && let Some(offset) = text.find(char::REPLACEMENT_CHARACTER)
        {
            return Err(undecodable(&text.as_bytes()[..offset]));
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Ok(Lines { text, line, is_last })
    }
}

impl Lines {
    /// The line of the file that holds the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line + count_lines(&self.text.as_bytes()[..offset])
    }
}

/// Where the last line that is surely whole ends. A final `\r` may be half of a line end.
pub(super) fn lines_end(bytes: &[u8]) -> Option<usize> {
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    bytes.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')).map(|end| end + 1)
}

pub(super) fn at_line(line: usize, message: impl Display) -> Error {
    data(format!("line {line}: {message}"))
}

fn count_lines(bytes: &[u8]) -> usize {
    let Some((&last, before)) = bytes.split_last() else { return 0 };
    // Sums that fit in a byte, without branches, so that the compiler can use its widest vectors.
    let ends_line = |(&byte, &next): (&u8, &u8)| u8::from((byte == b'\n') | ((byte == b'\r') & (next != b'\n')));
    let runs = before.chunks(128).zip(bytes[1..].chunks(128));
    let inner: usize = runs.map(|(run, next)| usize::from(run.iter().zip(next).map(ends_line).sum::<u8>())).sum();
    inner + usize::from(matches!(last, b'\n' | b'\r'))
}

/// Reads until `buffer` holds `length` bytes, or there are no more.
fn fill(buffer: &mut Vec<u8>, reader: impl Read, length: usize) -> Result<()> {
    reader.take(length.saturating_sub(buffer.len()) as u64).read_to_end(buffer).map(drop).map_err(data)
}
