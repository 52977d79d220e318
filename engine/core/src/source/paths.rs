//! Which files a source names, and the format of each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ashlar_dsl::TableDefinition;
use glob::{MatchOptions, Pattern};

use super::{bad_setting, data};
use crate::Result;

/// The files that a table's file, folder or glob names, sorted. Finding none is an error.
pub(crate) fn files(table: &TableDefinition) -> Result<Vec<PathBuf>> {
    let source = table.source.as_deref().ok_or_else(|| bad_setting(table, "source", "the table has no source"))?;
    let mut search = Search::default();
    let roots = if source.exists() { vec![source.into()] } else { matches(table, source)? };
    roots.into_iter().try_for_each(|root| search.add(root))?;
    if search.files.is_empty() {
        return Err(data(format!("{}: the source of table `{}` matches no file", source.display(), table.name)));
    }
    Ok(search.files.into_iter().collect())
}

fn matches(table: &TableDefinition, glob: &Path) -> Result<Vec<PathBuf>> {
    // The part that exists is no pattern, even if a folder's name has brackets in it.
    let base = glob.ancestors().find(|base| base.is_dir()).unwrap_or(Path::new(""));
    let rest = glob.strip_prefix(base).unwrap_or(glob);
    let pattern = Path::new(&Pattern::escape(&base.to_string_lossy())).join(rest);
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| bad_setting(table, "source", format!("`{}` is no glob: {}", rest.display(), error.msg)))?;

    // Clutter counts only where the glob asks for it by name.
    let clutter = |path: &Path| path.iter().filter(|name| is_clutter(&name.to_string_lossy())).count();
    let mut found: Vec<_> = found.collect::<Result<_, _>>().map_err(data)?;
    found.retain(|path| clutter(path) <= clutter(glob));
    Ok(found)
}

#[derive(Default)]
struct Search {
    files: BTreeSet<PathBuf>,
    /// Links can lead to a folder twice, or in a circle.
    folders: BTreeSet<PathBuf>,
}

impl Search {
    fn add(&mut self, path: PathBuf) -> Result<()> {
        if !path.is_dir() {
            self.files.insert(path);
            return Ok(());
        }
        let unreadable = |error| data(error).within(path.display());
        if self.folders.insert(path.canonicalize().map_err(unreadable)?) {
            for entry in path.read_dir().map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                if !is_clutter(&entry.file_name().to_string_lossy()) {
                    self.add(entry.path())?;
                }
            }
        }
        Ok(())
    }
}

/// Whether a name is one that tools leave beside data, such as `_SUCCESS` or the lock file of an open workbook.
fn is_clutter(name: &str) -> bool {
    let is_prefixed = [".", "_", "~$"].iter().any(|prefix| name.starts_with(prefix));
    let known = ["thumbs.db", "desktop.ini", "readme", "readme.md", "readme.txt"];
    (is_prefixed && name != "." && name != "..") || known.iter().any(|known| name.eq_ignore_ascii_case(known))
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Text(TextFormat),
    Columnar(ColumnarFormat),
}

/// A format whose types are inferred from its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TextFormat {
    Csv,
    Tsv,
    JsonLines,
    Workbook,
}

/// A format that states its types.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ColumnarFormat {
    Parquet,
    Ipc,
}

impl Format {
    /// The format that a file's extension names.
    pub fn of(file: &Path) -> Result<Self> {
        let gzipped = is_gzipped(file);
        let inner = if gzipped { file.with_extension("") } else { file.into() };
        Ok(match (inner.extension().unwrap_or_default().to_ascii_lowercase().to_str(), gzipped) {
            (Some("csv" | "txt"), _) => Self::Text(TextFormat::Csv),
            (Some("tsv" | "tab"), _) => Self::Text(TextFormat::Tsv),
            (Some("jsonl" | "ndjson" | "json"), _) => Self::Text(TextFormat::JsonLines),
            (Some("xlsx" | "xlsm"), false) => Self::Text(TextFormat::Workbook),
            (Some("parquet" | "pq"), false) => Self::Columnar(ColumnarFormat::Parquet),
            (Some("arrow" | "arrows" | "ipc" | "feather"), false) => Self::Columnar(ColumnarFormat::Ipc),
            _ => {
                return Err(data(
                    "its extension is none of .csv, .tsv, .jsonl (each also with .gz), .parquet, .arrow and .xlsx; \
                     convert or rename it, or leave it out with a glob such as `*.csv`",
                ));
            }
        })
    }
}

pub(super) fn is_gzipped(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}
