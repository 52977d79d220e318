//! What a table remembers of each source file: enough to tell what has become of it, and which rows are its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SourceFile {
    pub path: PathBuf,
    pub contents: Contents,
    /// The ids of the rows that it has brought, in its own order. Some may have been removed since.
    pub ids: Vec<Range<u64>>,
}

/// The bytes of a file at one moment.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Contents {
    pub len: u64,
    pub hash: [u8; 32],
    /// When it was last written, if that was so long before it was read that another write must change this too.
    pub modified: Option<SystemTime>,
}

/// The coarsest clock of a common file system.
const CLOCK_STEP: Duration = Duration::from_secs(2);

impl SourceFile {
    pub fn rows(&self) -> u64 {
        self.ids.iter().map(|ids| ids.end - ids.start).sum()
    }
}

impl Contents {
    /// The file's contents now. Where its size and time prove them to be `known`, it isn't read.
    pub fn of(path: &Path, known: Option<&Self>) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age > CLOCK_STEP);
        let (len, modified) = (metadata.len(), metadata.modified().ok().filter(settled));
        match known {
            Some(known) if modified.is_some() && (known.len, known.modified) == (len, modified) => Ok(known.clone()),
            _ => Ok(Self { len, hash: hash(file.take(len))?, modified }),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.len, self.hash) == (other.len, other.hash)
    }

    /// Whether the file, which is longer now, has only gained lines. A last line that got longer has changed.
    pub fn has_only_grown(&self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        if self.len < 2 || hash((&mut file).take(self.len))? != self.hash {
            return Ok(false);
        }
        let mut joint = [0; 3];
        file.seek(SeekFrom::Start(self.len - 2))?;
        file.read_exact(&mut joint)?;
        Ok(matches!(joint, [b'\n', 0, _] | [_, b'\n' | b'\r', _] | [_, _, b'\n' | b'\r']))
    }
}

fn hash(bytes: impl Read) -> io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(bytes)?.finalize().into())
}
