//! CSV and TSV: finds the separator, and parses chunks of rows in parallel.

use std::iter::once;

use ashlar_dsl::TableDefinition;
use ashlar_kernel::Pool;
use csv::StringRecord;

use super::block::Origin;
use super::grid::{HEAD_ROWS, Header, Row, Rows, is_blank};
use super::number::Numeral;
use super::paths::TextFormat;
use super::text::{Fault, Lines, Text, at_line, lines_end};
use super::{Needed, Visit, bad_setting, data, excerpt, stream};
use crate::{Error, Result};

/// The separators that are detected, besides the comma. The sniffer also offers spaces, slashes and more, but it
/// finds those in ordinary files of one column.
const OTHER_SEPARATORS: [u8; 3] = *b";\t|";

pub(super) fn scan<T: Send>(
    table: &TableDefinition,
    format: TextFormat,
    mut text: Text,
    needed: Needed,
    pool: &Pool,
    visit: Visit<T>,
) -> Result<Vec<T>> {
    let dialect = Dialect::of(table, format, text.start()?)?;
    let mut chunks = text.chunks(move |bytes, is_last| dialect.rows_end(bytes, is_last));
    let first = chunks.next().expect("every text has a chunk")?;
    let header = Header::find(table, "line", &dialect.head(table, &first.clone().into_lines()?)?)?;
    if let (None, Some(name)) = (table.separator, header.only_name())
        && name.contains([';', '\t', '|'])
    {
        return Err(unclear_separator());
    }

    stream::map(pool, once(Ok(first)).chain(chunks), |chunk| {
        let lines = chunk.into_lines()?;
        let count = || {
            let mut count = 0;
            dialect.each_row(&lines.text, |_, record| {
                count += usize::from(!is_blank(record));
                Ok(true)
            })?;
            Ok(count)
        };
        let mut rows = Rows::new(table, &header, needed, lines.line == 1, lines.is_last.then_some(count))?;
        dialect.each_row(&lines.text, |offset, record| {
            rows.push(offset, record.len(), |at| &record[at]).map_err(|cause| at_line(lines.line_at(offset), cause))?;
            Ok(true)
        })?;
        rows.visit(dialect.origin(table), &|offset| format!("line {}", lines.line_at(offset)), visit)
    })
}

#[derive(Clone, Copy)]
struct Dialect {
    separator: u8,
    quotes: bool,
}

impl Dialect {
    fn of(table: &TableDefinition, format: TextFormat, start: &mut [u8]) -> Result<Self> {
        let announced = take_sep_line(start);
        let quotes = table.quotes.unwrap_or(true);
        let separator = match (table.separator, announced) {
            (Some(set), _) if set.is_ascii() && !"\"\r\n".contains(set) => set as u8,
            (Some(_), _) => {
                return Err(bad_setting(table, "separator", "it must be an ASCII character, and no quote or line end"));
            }
            (None, Some(announced)) => announced,
            (None, None) if format == TextFormat::Tsv && start.contains(&b'\t') => b'\t',
            (None, None) => {
                let text = String::from_utf8_lossy(whole_lines(start));
                match detect_separator(&text, quotes)? {
                    b',' if is_column_of_decimals(table, &text)? => b';',
                    detected => detected,
                }
            }
        };
        Ok(Self { separator, quotes })
    }

    fn origin(self, table: &TableDefinition) -> Origin {
        match self.separator {
            b',' if table.decimal_comma != Some(true) => Origin::Commas,
            b';' => Origin::Semicolons,
            _ => Origin::Tabs,
        }
    }

    /// Calls `each` with the offset and the cells of each row, for as long as it returns true.
    fn each_row(self, text: &str, mut each: impl FnMut(usize, &StringRecord) -> Result<bool>) -> Result<()> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .quoting(self.quotes)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut record = StringRecord::new();
        loop {
            // The reader's position is before the empty lines that it will skip.
            let position = reader.position().byte() as usize;
            let empty_lines = text.as_bytes()[position..].iter().take_while(|&&byte| byte == b'\n').count();
            if !reader.read_record(&mut record).map_err(data)? || !each(position + empty_lines, &record)? {
                return Ok(());
            }
        }
    }

    /// The first rows that aren't blank, as far as they can bear on the header.
    fn head(self, table: &TableDefinition, lines: &Lines) -> Result<Vec<Row>> {
        let (mut head, mut line, mut counted) = (Vec::new(), 1, 0);
        self.each_row(&lines.text, |offset, record| {
            line += lines.text[counted..offset].matches('\n').count();
            counted = offset;
            if !is_blank(record) {
                head.push(Row { number: line, cells: record.iter().map(|cell| cell.trim().into()).collect() });
            }
            Ok(head.len() < HEAD_ROWS.saturating_add(table.header_line.unwrap_or(0)))
        })?;
        Ok(head)
    }

    /// Whether this dialect gives every row of `text` the same number of cells, and more than one.
    fn makes_table_of(self, text: &str) -> bool {
        let mut widths = Vec::new();
        let read = self.each_row(text, |_, record| {
            widths.extend((!is_blank(record)).then_some(record.len()));
            Ok(widths.len() < HEAD_ROWS)
        });
        widths.dedup();
        read.is_ok() && matches!(widths[..], [width] if width > 1)
    }

    /// Where the last whole row ends: at a line end outside quotes.
    ///
    /// It also checks the quotes, since the parser accepts any, and one left open would swallow the rows after it.
    fn rows_end(self, bytes: &mut [u8], is_last: bool) -> Result<Option<usize>, Fault> {
        if !self.quotes || !bytes.contains(&b'"') {
            return Ok(lines_end(bytes));
        }
        let is_padding = |byte: &&u8| **byte == b' ' && self.separator != b' ';
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [self.separator, b'\n', b'\r'].contains(byte));
        let (mut end, mut at) = (None, 0);
        loop {
            let quote = next_quote(bytes, at);
            end = lines_end(&bytes[at..quote.map_or(bytes.len(), |quote| quote + 1)]).map(|end| at + end).or(end);
            let Some(quote) = quote else { return Ok(end) };
            let start = quote - bytes[..quote].iter().rev().take_while(is_padding).count();
            at = quote + 1;
            if !is_edge(bytes[..start].last()) {
                continue; // Inside a cell, as in `5" nail`, a quote is just a character.
            }
            // The parser sees a quote only at the very start of a cell. The spaces are trimmed later.
            bytes.swap(start, quote);
            match closing_quote(bytes, at) {
                Some(close) if is_edge(bytes[close + 1..].iter().find(|byte| !is_padding(byte))) => at = close + 1,
                None if !is_last => return Ok(end),
                _ => {
                    let message = "a cell opens with a quote but doesn't close with one; close it, and double any \
                                   quote inside it, or set `quotes = false` if quotes are ordinary text in this table";
                    return Err(Fault { offset: quote, message });
                }
            }
        }
    }
}

fn next_quote(bytes: &[u8], from: usize) -> Option<usize> {
    bytes[from..].iter().position(|&byte| byte == b'"').map(|found| from + found)
}

/// The next quote that isn't doubled.
fn closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = next_quote(bytes, from)?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// Blanks out a first line such as `sep=;`, which is meant for Excel, and returns its separator.
fn take_sep_line(start: &mut [u8]) -> Option<u8> {
    let line = start.split_mut(|byte| matches!(byte, b'\n' | b'\r')).next()?;
    let (name, &[separator, ..]) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)? else { return None };
    (name.eq_ignore_ascii_case(b"sep=") && separator.is_ascii() && separator != b'"').then(|| {
        line.fill(b' ');
        separator
    })
}

/// The start of a file, less a line that may be cut short.
fn whole_lines(start: &[u8]) -> &[u8] {
    &start[..lines_end(start).filter(|_| start.len() > 4096).unwrap_or(start.len())]
}

/// Whether the file is one column of numbers such as `1,5`, which a spreadsheet saves with no separator to show it.
///
/// They might be rows with a cell too many, so it takes the setting to say so.
fn is_column_of_decimals(table: &TableDefinition, text: &str) -> Result<bool> {
    let lines = || text.split(['\n', '\r']).map(str::trim);
    let mut split = lines().filter(|line| line.contains(','));
    let is_number = |line| Numeral::parse(line, true).is_some();
    let Some(first) = split.next().filter(|&first| is_number(first) && split.all(is_number)) else { return Ok(false) };
    let has_header = table.header_line != Some(0) && lines().find(|line| !line.is_empty()) != Some(first);
    match table.decimal_comma {
        None if has_header => Err(at_line(
            text.replace("\r\n", "\n").split(['\n', '\r']).take_while(|line| !line.contains(',')).count() + 1,
            format!(
                "`{}` is 2 cells, but the header has 1; set `decimal_comma = true` if it is one number",
                excerpt(first)
            ),
        )),
        setting => Ok(setting == Some(true)),
    }
}

/// The sniffer weighs the look of the cells, and so can prefer a separator that only occurs inside them. It isn't
/// asked about a file that commas make a table of.
fn detect_separator(text: &str, quotes: bool) -> Result<u8> {
    let makes_table = |separator| Dialect { separator, quotes }.makes_table_of(text);
    let Some(first_other) = text.bytes().position(|byte| OTHER_SEPARATORS.contains(&byte)) else { return Ok(b',') };
    if !makes_table(b',') {
        // The words of a title would pass for cells.
        let table = &text.as_bytes()[lines_end(&text.as_bytes()[..=first_other]).unwrap_or(0)..];
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(table).map(|found| found.dialect.delimiter);
        Ok(sniffed.ok().filter(|separator| OTHER_SEPARATORS.contains(separator)).unwrap_or(b','))
    } else if OTHER_SEPARATORS.into_iter().any(makes_table) {
        Err(unclear_separator())
    } else {
        Ok(b',')
    }
}

fn unclear_separator() -> Error {
    data("it is unclear what separates the cells; say so in the table's settings, as in `separator = \";\"`")
}
