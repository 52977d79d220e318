//! Saves a snapshot, as its difference from the last one saved. Segments and pages are told apart by their addresses.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use ashlar_kernel::Removed;
use hashbrown::HashMap;

use super::manifest::Edits;
use super::record::{FileRecord, LayoutRecord, Root, RulesRecord, Shape, TableRecord, key, to_json};
use super::segments::discard;
use super::{Folder, Saved, SegmentFiles, Staged, failure};
use crate::Result;
use crate::rules::Book;
use crate::store::{Segment, Snapshot, Stamp, TableState};

impl Folder {
    /// Makes `snapshot` durable. `staged` may be one of its segments. After a failure the folder has the snapshot
    /// before, unless the error says that this is unknown.
    pub fn save(&mut self, snapshot: &Snapshot, staged: Option<Staged>) -> Result<()> {
        let saved = self.tidy().and_then(|()| self.write(snapshot, staged));
        saved.map_err(|cause| failure(&self.segment_files.folder, "written", cause))
    }

    /// Finishes what a crash or a failure left undone after a transaction.
    fn tidy(&mut self) -> io::Result<()> {
        if self.seal.saves < self.manifest.saves {
            self.manifest.connect()?;
            self.seal.set(self.manifest.saves)?;
        }
        self.orphans.drain(..).for_each(|path| discard(&path));
        Ok(())
    }

    fn write(&mut self, snapshot: &Snapshot, staged: Option<Staged>) -> io::Result<()> {
        let files = &*self.segment_files;
        let mut diff = Diff { files, staged, edits: Edits::new(), added: Vec::new(), dropped: Vec::new() };
        let mut tables = Vec::new();
        for (place, (saved, state)) in self.tables.iter().zip(snapshot.all()).enumerate() {
            if saved.stamp != Some(Stamp::from(state)) {
                tables.push((place, diff.table(saved, state)?));
            }
        }
        let decisions = diff.rules(&self.root.decisions, &snapshot.catalog.rules);
        let root =
            Root { version: snapshot.version, least_stamp: snapshot.least_stamp, decisions, ..self.next_root.clone() };
        if root != self.root {
            diff.put(key::ROOT.into(), to_json(&root));
        }
        let Diff { edits, added, dropped, .. } = diff;
        if !edits.is_empty() {
            self.transact(edits, added)?;
        }
        self.root = root;
        tables.into_iter().for_each(|(place, saved)| self.tables[place] = saved);
        self.orphans.extend(dropped.into_iter().map(|number| self.segment_files.path(number)));
        match self.tidy() {
            // The snapshot is durable without the seal, once that says that there is one at all.
            Err(error) if self.seal.saves > 0 => tracing::warn!(%error, "the state folder's seal was not written"),
            other => other?,
        }
        Ok(())
    }

    /// Edits the manifest, and keeps the `added` segments unless it is certain that it doesn't name them.
    fn transact(&mut self, edits: Edits, added: Vec<Staged>) -> io::Result<()> {
        self.manifest.connect()?;
        let outcome = match self.manifest.write(edits) {
            Err(cause) if self.manifest.connect().is_ok() => return Err(cause),
            Err(cause) => {
                Err(io::Error::other(format!("{cause}; whether it has this change is unknown until reopening")))
            }
            Ok(()) => Ok(()),
        };
        added.into_iter().for_each(Staged::keep);
        outcome
    }
}

/// One save in the making.
struct Diff<'a> {
    files: &'a SegmentFiles,
    staged: Option<Staged>,
    edits: Edits,
    added: Vec<Staged>,
    /// The numbers of the segments that are no longer needed.
    dropped: Vec<u64>,
}

impl Diff<'_> {
    /// Notes what turns `saved` into `state`, and returns what the manifest will then have.
    fn table(&mut self, saved: &Saved, state: &Arc<TableState>) -> io::Result<Saved> {
        let (table, none) = (saved.number, Removed::default());
        let record = TableRecord { shape: Shape::of(&state.schema), next_id: state.next_id };
        if saved.record.as_ref() != Some(&record) {
            self.put(key::table(table), to_json(&record));
        }
        if saved.stamp.is_none() {
            let layout = state.schema.definition.source.as_ref().map(|_| to_json(&LayoutRecord::of(&state.schema)));
            self.edits.extend((layout != saved.layout).then(|| (key::layout(table), layout)));
        }
        if saved.record.is_none() || !(Arc::ptr_eq(&saved.files, &state.files) || saved.files == state.files) {
            self.put(key::files(table), to_json(&state.files.iter().map(FileRecord::from).collect::<Vec<_>>()));
        }
        let mut before: HashMap<_, _> =
            saved.parts.iter().map(|(number, part)| (Arc::as_ptr(&part.segment), (*number, &*part.removed))).collect();
        let mut parts = Vec::new();
        for part in &state.parts {
            let (number, removed) = match before.remove(&Arc::as_ptr(&part.segment)) {
                Some(known) => known,
                None => (self.add(table, &part.segment)?, &none),
            };
            part.removed.pages_since(removed).for_each(|(page, bits)| self.put(key::page(number, page), bits));
            parts.push((number, part.clone()));
        }
        for (number, removed) in before.into_values() {
            let pages = removed.pages_since(&none).map(|(page, _)| key::page(number, page));
            self.edits.extend(pages.chain([key::segment(table, number), key::inline(number)]).map(|key| (key, None)));
            self.dropped.push(number);
        }
        let (stamp, files) = (Some(state.into()), state.files.clone());
        Ok(Saved { number: table, stamp, record: Some(record), layout: None, files, parts })
    }

    /// Notes what turns the `saved` rules into those of `book`, and returns what the root will then have.
    fn rules(&mut self, saved: &BTreeMap<String, RulesRecord>, book: &Book) -> BTreeMap<String, RulesRecord> {
        let mut records = saved.clone();
        for (decision, origin) in book.decisions.iter().zip(&book.origins) {
            let name = decision.name().to_lowercase();
            let record = RulesRecord { fingerprint: decision.fingerprint().into(), origin: origin.clone() };
            if saved.get(&name) != Some(&record) {
                self.edits.push((key::rules(&name), origin.is_committed.then(|| to_json(&*decision.sheet))));
                records.insert(name, record);
            }
        }
        records
    }

    /// Writes a new segment, and returns its number.
    fn add(&mut self, table: usize, segment: &Arc<Segment>) -> io::Result<u64> {
        let ready = self.staged.take_if(|staged| Arc::ptr_eq(&staged.segment, segment));
        let mut staged = ready.map_or_else(|| self.files.write(segment), Ok)?;
        let number = staged.number;
        self.put(key::segment(table, number), to_json(&staged.record));
        self.edits.extend(staged.inline.take().map(|bytes| (key::inline(number), Some(bytes))));
        self.added.push(staged);
        Ok(number)
    }

    fn put(&mut self, key: String, value: Vec<u8>) {
        self.edits.push((key, Some(value)));
    }
}
