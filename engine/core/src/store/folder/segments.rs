//! Writes and reads segments. A large one is an immutable file, and a small one is a record of the manifest.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use ashlar_kernel::Pool;

use super::disk::Disk;
use super::record::SegmentRecord;
use super::{damaged, failure, manifest, section};
use crate::Result;
use crate::store::Segment;

/// Up to this size, a segment is not worth the two more syncs that a file takes.
const INLINE_BYTES: usize = 64 << 10;
const EXTENSION: &str = ".segment";

pub(crate) struct SegmentFiles {
    pub(super) folder: PathBuf,
    disk: Disk,
    next_number: AtomicU64,
}

/// A segment that is ready for the manifest to name. If it is dropped instead, so is its file.
pub(crate) struct Staged {
    pub(super) segment: Arc<Segment>,
    pub(super) number: u64,
    pub(super) record: SegmentRecord,
    pub(super) inline: Option<Vec<u8>>,
    file: Option<PathBuf>,
}

impl SegmentFiles {
    pub(super) fn new(folder: PathBuf, disk: Disk, next_number: u64) -> Self {
        Self { folder, disk, next_number: next_number.into() }
    }

    /// Encodes a small segment, or makes a large one durable in a file of its own.
    pub fn stage(&self, segment: &Arc<Segment>) -> Result<Staged> {
        self.write(segment).map_err(|cause| failure(&self.folder, "written", cause))
    }

    pub(super) fn write(&self, segment: &Arc<Segment>) -> io::Result<Staged> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let record = SegmentRecord { rows: segment.rows(), sections: Vec::new() };
        let mut staged = Staged { segment: segment.clone(), number, record, inline: None, file: None };
        let mut write_sections = |out: &mut dyn Write| {
            let columns = segment.columns.iter().map(|column| (&column.integers, column.dictionary.as_deref()));
            for (integers, dictionary) in columns.chain([(&segment.ids, None)]) {
                staged.record.sections.push(section::write(integers, dictionary, &mut *out)?);
            }
            out.flush()
        };
        if segment.bytes() <= INLINE_BYTES {
            write_sections(staged.inline.insert(Vec::new()))?;
        } else {
            let mut file = self.disk.open(staged.file.insert(self.path(number)), true)?;
            file.file.get_mut().set_len(0)?;
            write_sections(&mut BufWriter::with_capacity(INLINE_BYTES, &mut file))?;
            file.sync()?;
            self.disk.sync_folder(&self.folder)?;
        }
        Ok(staged)
    }

    /// Reads a segment whose columns have `types`, a column to a thread.
    pub(super) fn read(
        &self,
        number: u64,
        record: &SegmentRecord,
        inline: Option<&[u8]>,
        types: &[DataType],
        pool: &Pool,
    ) -> io::Result<Segment> {
        let SegmentRecord { rows, sections } = record;
        if sections.len() != types.len() + 1 {
            return Err(damaged(manifest::NAME, "a segment lacks its table's columns"));
        }
        let read_section = |index: usize| {
            let (section, data_type) = (&sections[index], types.get(index).unwrap_or(&DataType::Int64));
            let start = sections[..index].iter().map(|section| section.bytes).fold(0, u64::saturating_add);
            if let Some(bytes) = inline {
                return section::read(section, *rows, data_type, bytes.get(start as usize..).unwrap_or_default());
            }
            let mut file = File::open(self.path(number))?;
            file.seek(SeekFrom::Start(start))?;
            section::read(section, *rows, data_type, file)
        };
        let name = if inline.is_some() { manifest::NAME.into() } else { file_name(number) };
        let mut columns = pool.map(sections.len(), read_section).map_err(|cause| damaged(&name, cause))?;
        let ids = columns.pop().and_then(|ids| Arc::into_inner(ids.integers)).expect("the ids were just read");
        Ok(Segment::with_ids(columns, ids))
    }

    pub(super) fn path(&self, number: u64) -> PathBuf {
        self.folder.join(file_name(number))
    }

    /// The numbers of the segment files in the folder.
    pub(super) fn list(&self) -> io::Result<Vec<u64>> {
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(EXTENSION)?.parse().ok();
        fs::read_dir(&self.folder)?.filter_map(|entry| entry.map(number).transpose()).collect()
    }
}

fn file_name(number: u64) -> String {
    format!("{number}{EXTENSION}")
}

impl Staged {
    /// Keeps its file, since the manifest may name it.
    pub(super) fn keep(mut self) {
        self.file = None;
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.file.iter().for_each(|path| discard(path));
    }
}

/// Deletes a file that nothing names. Should that fail, the next opening tries again.
pub(super) fn discard(path: &Path) {
    let _ = fs::remove_file(path);
}
