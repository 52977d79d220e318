//! The one way by which bytes reach the state folder, so that a test can fail each write and sync.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Clone, Default)]
pub(crate) struct Disk(Option<Arc<dyn Fn() -> io::Result<()> + Send + Sync>>);

impl Disk {
    pub fn with_faults(fault: impl Fn() -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(fault)))
    }

    /// Opens a file to read and write. If `create`, it may be new.
    pub(super) fn open(&self, path: &Path, create: bool) -> io::Result<DiskFile> {
        let file = File::options().read(true).write(true).create(create).truncate(false).open(path)?;
        Ok(DiskFile { file: Mutex::new(file), disk: self.clone() })
    }

    /// Makes the names in a folder durable. Only Unix needs that, or allows it.
    pub(super) fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.admit()?;
        if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn admit(&self) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |fault| fault())
    }
}

pub(super) struct DiskFile {
    pub file: Mutex<File>,
    disk: Disk,
}

impl DiskFile {
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.admit()?;
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.disk.admit()?;
        self.file.lock().sync_data()
    }
}

impl Write for DiskFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.admit()?;
        self.file.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It takes no locks, since the seal's lock covers the whole folder.
impl StorageBackend for DiskFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.lock().metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.read_exact(out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.disk.admit()?;
        Ok(self.file.lock().set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.write_at(offset, data)?)
    }
}

impl fmt::Debug for DiskFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
