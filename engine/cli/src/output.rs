//! Where a result goes, and in which format.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ashlar_cube::Cells;

use crate::args::{Format, OutputArgs};
use crate::failure::Failure;

impl OutputArgs {
    pub fn format(&self) -> Result<Format, Failure> {
        let extension = self.file.as_deref().and_then(Path::extension).map(|it| it.to_string_lossy().to_lowercase());
        match (self.format, extension.as_deref()) {
            (Some(format), _) => Ok(format),
            (None, None | Some("txt")) => Ok(Format::Table),
            (None, Some("csv")) => Ok(Format::Csv),
            (None, Some("json")) => Ok(Format::Json),
            (None, Some("mmd")) => Ok(Format::Mermaid),
            (None, Some(other)) => Err(Failure::Usage(format!(
                "no format has the extension .{other}; name a .csv, .json, .mmd or .txt file, or give --format"
            ))),
        }
    }

    /// The same, for a command whose result is rows.
    pub fn format_of_rows(&self) -> Result<Format, Failure> {
        match self.format()? {
            Format::Mermaid => Err(Failure::Usage("Mermaid draws a plan, not a result; use `ashlar explain`".into())),
            format => Ok(format),
        }
    }

    pub fn write_rows(&self, cells: &Cells, format: Format) -> Result<(), Failure> {
        self.write(|out| match format {
            Format::Table => writeln!(out, "{cells}"),
            Format::Csv => cells.write_csv(out),
            Format::Json | Format::Mermaid => cells.write_json(out),
        })
    }

    /// Opens the output and lets `write` fill it. A file is replaced only now, when there is something to put in it.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        let Some(path) = &self.file else { return print(write) };
        let written = File::create(path).and_then(|file| buffered(file, write));
        written.map_err(|error| Failure::Io { doing: format!("write {}", path.display()), error })
    }
}

/// Lets `write` fill standard output.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    buffered(io::stdout().lock(), write)
        .map_err(|error| Failure::Io { doing: "write to standard output".into(), error })
}

/// Writes to standard error. If that is closed, a service goes on, and a command still has its exit status.
pub fn report(failure: impl Display) {
    let _ = writeln!(io::stderr(), "error: {failure}");
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write(&mut out)?;
    out.flush()
}
