//! The seal: a tiny file that marks a state folder, locks it, names its format and counts its saves.
//!
//! redb can't tell a damaged transaction from one that a crash cut short, and goes back to the one before. The count
//! is written once a transaction is durable, so a manifest that is behind it has lost something.

use std::fs::{self, TryLockError};
use std::io::{self, Read};
use std::path::Path;

use super::disk::{Disk, DiskFile};
use super::{checked, damaged, with_checksum};

pub(super) const NAME: &str = "seal";
const MAGIC: &[u8] = b"ashlar\0\0";
/// Every format begins its seal with the magic and this number, and ends it with the checksum.
const FORMAT: u32 = 1;

pub(super) struct Seal {
    file: DiskFile,
    /// With none, the other files are what a first opening left unfinished.
    pub saves: u64,
}

impl Seal {
    /// Locks a state folder until the seal is dropped. A missing or empty folder becomes one.
    pub fn open(folder: &Path, disk: &Disk) -> io::Result<Self> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(folder)?;
        let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| name != "lost+found" && !name.as_encoded_bytes().starts_with(b"."));
        let other = names.iter().find(|name| *name != NAME);
        if let Some(other) = other.filter(|_| !names.iter().any(|name| name == NAME)) {
            let other = other.display();
            return Err(io::Error::other(format!(
                "it holds `{other}` but no `{NAME}`, so it is damaged or not Ashlar's; a new one must be empty"
            )));
        }
        let mut seal = Self { file: disk.open(&folder.join(NAME), true)?, saves: 0 };
        let (file, mut bytes) = (seal.file.file.get_mut(), Vec::new());
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("it is in use by another process or engine"),
            TryLockError::Error(error) => error,
        })?;
        file.take(4096).read_to_end(&mut bytes)?;
        if bytes.is_empty() && other.is_none() {
            seal.set(0)?;
        } else {
            seal.saves = parse(&bytes)?;
        }
        if seal.saves == 0 {
            // Each new name on the way here must last, also if an earlier attempt made it and then failed.
            folder.canonicalize()?.ancestors().take(missing.max(1) + 1).try_for_each(|it| disk.sync_folder(it))?;
        }
        Ok(seal)
    }

    /// Overwrites it in place. That needs no free space, and a disk writes a sector whole.
    pub fn set(&mut self, saves: u64) -> io::Result<()> {
        self.file.write_at(0, &with_checksum([MAGIC, &FORMAT.to_le_bytes(), &saves.to_le_bytes()].concat()))?;
        self.file.sync()?;
        self.saves = saves;
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> io::Result<u64> {
    let fields = checked(bytes).and_then(|bytes| bytes.strip_prefix(MAGIC)?.split_first_chunk());
    match fields.map(|(format, saves)| (u32::from_le_bytes(*format), saves.try_into())) {
        Some((FORMAT, Ok(saves))) => Ok(u64::from_le_bytes(saves)),
        Some((format, _)) if format > FORMAT => Err(io::Error::other(format!(
            "it has the newer format {format}, and this version of Ashlar reads format {FORMAT}"
        ))),
        _ => Err(damaged(NAME, "it fails its checksum")),
    }
}
