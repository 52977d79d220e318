//! The state folder: the latest snapshot, on disk. `docs/storage.md` gives the format.
//!
//! A save writes the difference from the snapshot before, whether a commit or a merge made it. New files become
//! durable first, then one transaction of the manifest names them, then the seal counts it, and only then are the
//! files that it dropped deleted. So a crash at any point leaves one whole snapshot, and at worst some orphans.

mod disk;
mod manifest;
mod open;
mod record;
mod save;
mod seal;
mod section;
mod segments;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use disk::Disk;
use hashbrown::HashMap;
use manifest::Manifest;
pub(crate) use open::Opening;
pub(crate) use record::{ColumnShape, Shape, fingerprint, reading};
use record::{Root, TableRecord};
use seal::Seal;
pub(crate) use segments::{SegmentFiles, Staged};

use super::{Part, SourceFile, Stamp};
use crate::{Error, Timestamp};

pub(crate) struct Folder {
    manifest: Manifest,
    /// After the manifest, so that its lock is dropped last.
    seal: Seal,
    segment_files: Arc<SegmentFiles>,
    /// As the manifest has it.
    root: Root,
    /// As the next save leaves it, but for the version.
    next_root: Root,
    /// In model order. The folder's other tables lie dormant until a model names them again.
    tables: Vec<Saved>,
    /// Files that nothing names. They go once the folder is known to fit the model.
    orphans: Vec<PathBuf>,
}

/// What the manifest has of one table.
#[derive(Default)]
struct Saved {
    number: usize,
    /// The state that was saved, which spares most saves a look at most tables.
    stamp: Option<Stamp>,
    record: Option<TableRecord>,
    /// The record of its layout, until the first save. A layout lasts as long as the engine.
    layout: Option<Vec<u8>>,
    files: Arc<Vec<SourceFile>>,
    /// With their segments' numbers.
    parts: Vec<(u64, Part)>,
}

/// What a folder held on opening.
#[derive(Default)]
pub(crate) struct Restored {
    /// Zero if it is new.
    pub version: u64,
    pub least_stamp: Option<Timestamp>,
    pub is_same_model: bool,
    /// Whether some decision table has other rules than it had.
    pub has_new_rules: bool,
    /// By their places in the model.
    pub tables: HashMap<usize, StoredTable>,
}

/// A table's rows, in the shape that they were saved in.
pub(crate) struct StoredTable {
    pub shape: Shape,
    pub next_id: u64,
    pub files: Arc<Vec<SourceFile>>,
    pub parts: Vec<Part>,
}

impl Folder {
    pub fn segment_files(&self) -> Arc<SegmentFiles> {
        self.segment_files.clone()
    }
}

/// The error for a folder that can't be `opened` or `written`.
fn failure(folder: &Path, verb: &str, cause: io::Error) -> Error {
    Error::Storage(format!("the state folder {} can't be {verb}: {cause}", folder.display()))
}

fn damaged(file: &str, cause: impl Display) -> io::Error {
    io::Error::other(format!("`{file}` is damaged or unreadable ({cause}); restore the folder from a copy"))
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The inverse of [`with_checksum`], if the checksum holds.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (bytes, crc) = bytes.split_last_chunk()?;
    (crc32fast::hash(bytes) == u32::from_le_bytes(*crc)).then_some(bytes)
}
