//! The manifest: checksummed records in a redb database, changed one atomic transaction at a time.
//!
//! redb writes to a database that it opens, and repairs it as it sees fit. So the records are read from a copy in
//! memory, and the file is not opened until there is something to save: a folder that is refused stays as it was.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::disk::Disk;
use super::{checked, damaged, seal, with_checksum};

pub(super) const NAME: &str = "manifest.redb";
const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
/// The key of the number of transactions so far.
const SAVES: &str = "saves";
/// Nothing is read back while the engine runs, so the cache need only hold the tree's upper pages.
const CACHE_BYTES: usize = 4 << 20;

pub(super) type Records = BTreeMap<String, Vec<u8>>;
/// Records to write, or with `None` to delete.
pub(super) type Edits = Vec<(String, Option<Vec<u8>>)>;

pub(super) struct Manifest {
    path: PathBuf,
    disk: Disk,
    /// `None` before the first transaction, and after one that failed.
    database: Option<Database>,
    pub saves: u64,
}

impl Manifest {
    /// Reads every record. The manifest must have had `sealed` transactions at least.
    pub fn read(folder: &Path, disk: Disk, sealed: u64) -> io::Result<(Self, Records)> {
        let path = folder.join(NAME);
        let (saves, records) = match Self::load(&path) {
            // A first opening makes one save before it sets the seal. With more, it returned, and they must be kept.
            Ok((2.., _)) if sealed == 0 => return Err(damaged(seal::NAME, "it is older than the manifest")),
            _ if sealed == 0 => (0, Records::new()),
            Ok((saves, _)) if saves < sealed => return Err(damaged(NAME, "it has lost its latest changes")),
            loaded => loaded?,
        };
        Ok((Self { path, disk, database: None, saves }, records))
    }

    /// The number of transactions, and the other records.
    fn load(path: &Path) -> io::Result<(u64, Records)> {
        let bytes = std::fs::read(path).map_err(|cause| damaged(NAME, cause))?;
        // redb trusts parts of its header that no checksum covers.
        let records = std::panic::catch_unwind(|| records_in(&bytes)).map_err(|_| damaged(NAME, "it can't be read"))?;
        let mut records = records.map_err(|cause| damaged(NAME, cause))?;
        for (key, value) in &mut records {
            let len = checked(value).ok_or_else(|| damaged(NAME, format_args!("`{key}` fails its checksum")))?.len();
            value.truncate(len);
        }
        Ok((records.remove(SAVES).map_or(0, |bytes| count(&bytes)), records))
    }

    /// Makes `edits`, all or none, and durably. After a failure, [`Manifest::connect`] succeeds only if it was none.
    pub fn write(&mut self, mut edits: Edits) -> io::Result<()> {
        edits.push((SAVES.into(), Some((self.saves + 1).to_le_bytes().into())));
        if let Err(cause) = transact(self.connect()?, edits) {
            self.database = None;
            return Err(io::Error::other(cause));
        }
        self.saves += 1;
        Ok(())
    }

    /// Opens the file unless it is open, which settles any transaction that was cut short, and checks that it holds
    /// just what the engine does.
    pub fn connect(&mut self) -> io::Result<&Database> {
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                let database = open(self.disk.open(&self.path, self.saves == 0)?).map_err(io::Error::other)?;
                self.disk.sync_folder(self.path.parent().expect("the manifest is in a folder"))?;
                if saves_in(&database).map_err(io::Error::other)? != self.saves {
                    return Err(io::Error::other(
                        "a write that was reported as failed may be in it; reopen the engine before writing again",
                    ));
                }
                database
            }
        };
        Ok(self.database.insert(database))
    }
}

fn open(backend: impl StorageBackend) -> Result<Database, redb::Error> {
    let mut builder = Database::builder();
    Ok(builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).create_with_backend(backend)?)
}

fn records_in(bytes: &[u8]) -> Result<Records, redb::Error> {
    let copy = InMemoryBackend::new();
    copy.set_len(bytes.len() as u64)?;
    copy.write(0, bytes)?;
    let database = open(copy)?;
    let table = database.begin_read()?.open_table(RECORDS)?;
    table.iter()?.map(|entry| Ok(entry.map(|(key, value)| (key.value().into(), value.value().into()))?)).collect()
}

fn saves_in(database: &Database) -> Result<u64, redb::Error> {
    match database.begin_read()?.open_table(RECORDS) {
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(0),
        table => Ok(table?.get(SAVES)?.map_or(0, |bytes| count(bytes.value()))),
    }
}

fn count(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

fn transact(database: &Database, edits: Edits) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(RECORDS)?;
    for (key, value) in edits {
        match value {
            Some(value) => table.insert(&*key, &*with_checksum(value))?,
            None => table.remove(&*key)?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}
