//! Opens a state folder, and reads the model's tables from it. An existing folder is left exactly as it was.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use ashlar_dsl::{TableDefinition, same_name};
use ashlar_kernel::{Pool, Removed, Zone};
use hashbrown::{HashMap, HashSet};
use serde::de::DeserializeOwned;

use super::manifest::{self, Manifest, Records};
use super::record::{FileRecord, LayoutRecord, Root, TableRecord, key};
use super::{Disk, Folder, Restored, Saved, Seal, SegmentFiles, StoredTable, damaged, failure};
use crate::Result;
use crate::rules::{Book, Origin, Sheet};
use crate::source::Layout;
use crate::store::{Contents, Part, SourceFile, TableSchema};
use crate::types::arrow_type;

/// No version, id or segment number gets so far, and counting on from one can't overflow.
const MAX_COUNT: u64 = 1 << 62;

/// A folder that is locked, and whose tables have yet to be read.
pub(crate) struct Opening {
    path: PathBuf,
    folder: Folder,
    records: Records,
    /// By table number, the files just found unchanged. Their times spare the coming sync from hashing them again.
    unchanged: HashMap<usize, Arc<Vec<SourceFile>>>,
}

impl Opening {
    pub fn new(path: PathBuf, disk: Disk) -> Result<Self> {
        // The process may change its working directory later.
        let locked = std::path::absolute(&path).and_then(|path| Folder::lock(&path, disk));
        let (folder, records) = locked.map_err(|cause| failure(&path, "opened", cause))?;
        Ok(Self { path, folder, records, unchanged: HashMap::new() })
    }

    /// The layout that a table was last read with, if its settings and the files at `paths` are still as they were.
    pub fn layout(&mut self, table: &TableDefinition, paths: &[PathBuf], pool: &Pool) -> Option<Layout> {
        let number = self.folder.number_of(&table.name)?;
        let layout = parse::<LayoutRecord>(&self.records, &key::layout(number)).ok()?.under(table)?;
        let known = source_files(&self.records, number).ok().filter(|known| known.len() == paths.len())?;
        let files = pool.map_each(paths.iter().zip(known), |(path, known)| unchanged(path, known).ok_or(())).ok()?;
        self.unchanged.insert(number, Arc::new(files));
        Some(layout)
    }

    /// The rules that were committed to a decision table, unless the model has `given` it others since.
    pub fn committed_rules(&self, decision: &str, given: &Origin) -> Result<Option<Sheet>> {
        let name = decision.to_lowercase();
        let stored = self.folder.root.decisions.get(&name).map(|record| &record.origin);
        let stands = stored.is_some_and(|stored| stored.is_committed && stored.given == given.given);
        let whole = |sheet: Sheet| require(sheet.is_whole(), "a rule lacks a cell").map(|()| sheet);
        let sheet = stands.then(|| parse(&self.records, &key::rules(&name)).and_then(whole)).transpose();
        sheet.map_err(|cause| failure(&self.path, "opened", cause))
    }

    /// Reads the rows for a model of `tables` and `rules`. Without the rules, its fingerprint is `model`.
    pub fn read(
        self,
        tables: &[Arc<TableSchema>],
        rules: &Book,
        model: String,
        pool: &Pool,
    ) -> Result<(Folder, Restored)> {
        let Self { path, mut folder, records, mut unchanged } = self;
        let has_new_rules = rules.decisions.iter().any(|decision| {
            let stored = folder.root.decisions.get(&decision.name().to_lowercase());
            stored.is_some_and(|stored| stored.fingerprint != decision.fingerprint())
        });
        let (version, is_same_model) = (folder.root.version, folder.root.model == model && !has_new_rules);
        let mut restored = Restored { version, is_same_model, has_new_rules, ..Restored::default() };
        restored.least_stamp = folder.root.least_stamp;
        folder.next_root.model = model;
        for (place, table) in tables.iter().enumerate() {
            let saved = folder.read_table(table.name(), &records, pool).map_err(|it| failure(&path, "opened", it))?;
            if let Some(TableRecord { shape, next_id }) = saved.record.clone() {
                let parts = saved.parts.iter().map(|(_, part)| part.clone()).collect();
                let files = unchanged.remove(&saved.number).unwrap_or_else(|| saved.files.clone());
                restored.tables.insert(place, StoredTable { shape, next_id, files, parts });
            }
            folder.tables.push(saved);
        }
        Ok((folder, restored))
    }
}

/// The file at `path`, if it is the `known` one with the same bytes.
fn unchanged(path: &Path, known: SourceFile) -> Option<SourceFile> {
    let may_be = std::path::absolute(path).ok()? == known.path && path.metadata().ok()?.len() == known.contents.len;
    let contents = may_be.then(|| Contents::of(path, Some(&known.contents)))?.ok()?;
    contents.is_same(&known.contents).then_some(SourceFile { contents, ..known })
}

impl Folder {
    /// The folder, as yet without tables, and the records of its manifest.
    fn lock(path: &Path, disk: Disk) -> io::Result<(Self, Records)> {
        let seal = Seal::open(path, &disk)?;
        let (manifest, records) = Manifest::read(path, disk.clone(), seal.saves)?;
        let root: Root = if seal.saves == 0 { Root::default() } else { parse(&records, key::ROOT)? };
        let mut named = HashSet::new();
        for table in 0..root.tables.len() {
            named.extend(numbered::<u64>(&records, &key::segments(table))?);
        }
        require(
            named.iter().chain([&root.version, &manifest.saves]).all(|&it| it < MAX_COUNT),
            "a count is too large",
        )?;
        let segment_files = Arc::new(SegmentFiles::new(path.into(), disk, named.iter().max().map_or(0, |it| it + 1)));
        let unnamed = segment_files.list()?.into_iter().filter(|number| !named.contains(number));
        let mut orphans: Vec<_> = unnamed.map(|number| segment_files.path(number)).collect();
        orphans.extend((seal.saves == 0).then(|| path.join(manifest::NAME)));
        let next_root = root.clone();
        Ok((Self { manifest, seal, segment_files, root, next_root, tables: Vec::new(), orphans }, records))
    }

    fn number_of(&self, table: &str) -> Option<usize> {
        self.root.tables.iter().position(|it| same_name(it, table))
    }

    /// Reads the table called `name`, or gives it a number if it is new.
    fn read_table(&mut self, name: &str, records: &Records, pool: &Pool) -> io::Result<Saved> {
        let Some(table) = self.number_of(name) else {
            self.next_root.tables.push(name.into());
            return Ok(Saved { number: self.next_root.tables.len() - 1, ..Saved::default() });
        };
        let record: TableRecord = parse(records, &key::table(table))?;
        let types = record.shape.columns.iter().map(|column| column.type_name.parse().map(arrow_type));
        let types = types.collect::<Result<Vec<_>, _>>().map_err(|cause| damaged(manifest::NAME, cause))?;
        let read_part = |number: u64| {
            let (record, inline) = (parse(records, &key::segment(table, number))?, records.get(&key::inline(number)));
            let segment = self.segment_files.read(number, &record, inline.map(Vec::as_slice), &types, pool)?;
            let mut removed = Removed::default();
            for page in numbered(records, &key::pages(number))? {
                let inserted = removed.insert_page(page, get(records, &key::page(number, page))?, segment.rows());
                inserted.map_err(|cause| damaged(manifest::NAME, cause))?;
            }
            io::Result::Ok((number, Part { segment: Arc::new(segment), removed: Arc::new(removed) }))
        };
        let parts = pool.map_each(numbered(records, &key::segments(table))?, read_part)?;
        let (layout, files) = (records.get(&key::layout(table)).cloned(), Arc::new(source_files(records, table)?));
        let is_given = |ids: Zone| ids.is_empty() || (ids.min >= 0 && (ids.max as u64) < record.next_id);
        let is_sound = record.next_id < MAX_COUNT
            && parts.iter().all(|(_, part)| is_given(part.segment.ids.zone()))
            && files.iter().flat_map(|file| &file.ids).all(|ids| ids.start <= ids.end && ids.end <= record.next_id);
        require(is_sound, "a row has an id that its table hasn't given out")?;
        Ok(Saved { number: table, stamp: None, record: Some(record), layout, files, parts })
    }
}

/// A checksum only shows that a record is as it was written, not that its writer was right.
fn require(holds: bool, fault: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(damaged(manifest::NAME, fault)) }
}

fn source_files(records: &Records, table: usize) -> io::Result<Vec<SourceFile>> {
    Ok(parse::<Vec<FileRecord>>(records, &key::files(table))?.into_iter().map(Into::into).collect())
}

fn get<'a>(records: &'a Records, key: &str) -> io::Result<&'a [u8]> {
    records.get(key).map(Vec::as_slice).ok_or_else(|| damaged(manifest::NAME, format_args!("it lacks `{key}`")))
}

fn parse<T: DeserializeOwned>(records: &Records, key: &str) -> io::Result<T> {
    serde_json::from_slice(get(records, key)?).map_err(|cause| damaged(manifest::NAME, cause))
}

/// The numbers that follow `prefix` in keys, in order.
fn numbered<N: FromStr + Ord>(records: &Records, prefix: &str) -> io::Result<Vec<N>> {
    let ends = records.range(prefix.to_string()..).map_while(|(key, _)| key.strip_prefix(prefix));
    let numbers = ends.map(|end| end.parse().map_err(|_| damaged(manifest::NAME, "a key lacks its number")));
    let mut numbers = numbers.collect::<io::Result<Vec<N>>>()?;
    numbers.sort_unstable();
    Ok(numbers)
}
