//! Brings tables into line with their source files, which are the truth about their own rows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ashlar_dsl::TableDefinition;
use ashlar_kernel::Zone;

use super::{Clash, Draft, Removal};
use crate::store::{Contents, Encoded, SourceFile, row_count, without_first};
use crate::{Error, Result, source};

/// How often a file that changes while it is read is read again.
const ATTEMPTS: usize = 5;

/// A file with the ids of the rows that it keeps, and its new rows.
type Surveyed = (SourceFile, Vec<Encoded>);

impl Draft<'_> {
    pub fn sync(&mut self) -> Result<()> {
        // New rows meet only the new rules, and so do only those old rows that stay.
        let rules = self.snapshot.catalog.rules.synced(self.budget.pool())?;
        let stale = rules.map(|rules| self.rebind(rules)).transpose()?.unwrap_or_default();
        self.in_load_order().into_iter().try_for_each(|table| self.sync_table(table))?;
        self.recompute(stale)
    }

    pub fn sync_table(&mut self, table: usize) -> Result<()> {
        let definition = &self.table(table).schema.definition;
        if definition.source.is_none() {
            return Ok(());
        }
        let paths = &source::files(definition)?;
        let known = self.table(table).files.clone();
        let mut attempts = (0..ATTEMPTS).map(|_| self.survey(table, paths, &known).transpose());
        let changing = || {
            Error::Data(format!(
                "the files of `{}` kept changing while they were read",
                self.table(table).schema.name()
            ))
        };
        let files = attempts.find_map(|survey| survey).ok_or_else(changing)??;

        self.remove_files_but(table, files.iter().map(|(file, _)| file))?;

        let (mut next_id, mut records, mut new_rows) = (self.table(table).next_id, Vec::new(), Vec::new());
        for (mut file, rows) in files {
            let ids = next_id..next_id + row_count(&rows) as u64;
            next_id = ids.end;
            file.ids.extend((!ids.is_empty()).then_some(ids));
            records.push(file);
            new_rows.extend(rows);
        }
        if records != *known {
            self.edit(table, |state| state.files = Arc::new(records));
        }
        self.add(table, new_rows, Clash::ReplaceCommitted, true)?;
        self.is_commit |= self.changed().next().is_some();
        Ok(())
    }

    /// Removes the rows that came from files, except those that `kept` own.
    pub(super) fn remove_files_but<'f>(
        &mut self,
        table: usize,
        kept: impl Iterator<Item = &'f SourceFile>,
    ) -> Result<()> {
        let kept: hashbrown::HashSet<_> = kept.flat_map(|file| file.ids.clone()).collect();
        let gone = self.table(table).files.iter().flat_map(|file| &file.ids).filter(|ids| !kept.contains(*ids));
        let gone: Vec<_> = gone.map(|ids| Zone::from(ids.start as usize..ids.end as usize)).collect();
        let rows = self.table(table).rows_with_ids(gone, self.budget)?;
        self.remove(table, &rows, Removal::Change)
    }

    /// Reads what is new in each file. `None` if one changed while it was read.
    fn survey(&self, table: usize, paths: &[PathBuf], known: &[SourceFile]) -> Result<Option<Vec<Surveyed>>> {
        let by_path: hashbrown::HashMap<_, _> = known.iter().map(|file| (&file.path, file)).collect();
        let (schema, pool) = (&self.table(table).schema, self.budget.pool());
        let paths = paths.iter().map(|path| std::path::absolute(path).map_err(|it| unreadable(path, it))).zip(paths);
        let found = pool.map_each(paths, |(whole, path)| {
            let whole = whole?;
            let before = by_path.get(&whole).copied();
            let stamp = stamp(path)?;
            let contents = Contents::of(path, before.map(|file| &file.contents)).map_err(|it| unreadable(path, it))?;
            let keeps = |before: &SourceFile| keeps_rows(path, &before.contents, &contents);
            let kept = before.map(keeps).transpose()?.and_then(|keeps| before.filter(|_| keeps));
            Result::<_>::Ok((path, stamp, SourceFile { path: whole, contents, ids: Vec::new() }, kept))
        })?;

        // A file whose bytes are those of one that has gone from its own name was renamed.
        let claimed: hashbrown::HashSet<_> = found.iter().filter_map(|(.., kept)| Some(&kept.as_ref()?.path)).collect();
        let mut unclaimed = hashbrown::HashMap::<_, Vec<_>>::new();
        for file in known.iter().filter(|file| !claimed.contains(&file.path)) {
            unclaimed.entry(file.contents.hash).or_default().push(file);
        }
        let mut files = Vec::new();
        for (path, stamp, file, kept) in &found {
            let kept = kept.or_else(|| unclaimed.get_mut(&file.contents.hash)?.pop());
            let unchanged = kept.is_some_and(|kept| kept.contents.is_same(&file.contents));
            let file = SourceFile { ids: kept.map_or_else(Vec::new, |kept| kept.ids.clone()), ..file.clone() };
            files.push((*path, *stamp, file, unchanged));
        }
        let read = self.load(table, |loader| {
            pool.map_each(files, |(path, before, file, unchanged)| {
                if unchanged {
                    return Ok(Some((file, Vec::new())));
                }
                self.budget.check()?;
                let encode = |batch| loader.encode(&batch).map_err(|error| schema.blame_by_values(error, &batch));
                let rows = source::read(&schema.definition, &schema.layout, path, pool, encode);
                if stamp(path)? != before {
                    return Ok(None);
                }
                let rows = without_first(rows?, file.rows() as usize, self.budget)?;
                Ok(Some((file, rows)))
            })
        })?;
        Ok(read.into_iter().collect())
    }
}

/// Those of the `known` files whose rows a sync would keep.
pub(super) fn surviving(definition: &TableDefinition, known: &[SourceFile]) -> Result<Vec<SourceFile>> {
    let (mut by_path, mut hashes) = (hashbrown::HashMap::new(), hashbrown::HashSet::new());
    for path in source::files(definition)? {
        let contents = Contents::of(&path, None).map_err(|it| unreadable(&path, it))?;
        hashes.insert(contents.hash);
        by_path.insert(std::path::absolute(&path).map_err(|it| unreadable(&path, it))?, contents);
    }
    let mut kept = Vec::new();
    for file in known {
        let keeps = |now| keeps_rows(&file.path, &file.contents, now);
        if hashes.contains(&file.contents.hash) || by_path.get(&file.path).map_or(Ok(false), keeps)? {
            kept.push(file.clone());
        }
    }
    Ok(kept)
}

/// Whether a file is as it was `before`, or has only gained lines.
fn keeps_rows(path: &Path, before: &Contents, now: &Contents) -> Result<bool> {
    match now.len > before.len {
        true => before.has_only_grown(path).map_err(|it| unreadable(path, it)),
        false => Ok(now.is_same(before)),
    }
}

/// What changes when a file is written.
fn stamp(path: &Path) -> Result<(u64, Option<std::time::SystemTime>)> {
    path.metadata().map(|metadata| (metadata.len(), metadata.modified().ok())).map_err(|cause| unreadable(path, cause))
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::Data(format!("{}: it can't be read: {cause}", path.display()))
}
