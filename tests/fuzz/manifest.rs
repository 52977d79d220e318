//! A state folder whose manifest an input changes.
//!
//! A checksum would stop almost any change at the door. So an input is a record, as its key, a line end and its bytes,
//! and is stored with a checksum that fits. With an empty key, the bytes overwrite the file itself.

use std::fs;
use std::path::{Path, PathBuf};

use ashlar_cube::{Change, EngineBuilder, GetAggregatesQuery, Result};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

const RECORDS: TableDefinition<&str, &[u8]> = TableDefinition::new("records");
const MANIFEST: &str = "manifest.redb";

pub struct State {
    model: PathBuf,
    folder: PathBuf,
    /// Its files when it was sound.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// The inputs that change nothing.
    pub samples: Vec<Vec<u8>>,
}

impl State {
    /// Makes a folder with rows from a file, committed and removed rows, and committed rules.
    pub fn new(model: &Path) -> Self {
        let (files, samples) = Default::default();
        let mut state = Self { model: model.into(), folder: model.with_file_name("state"), files, samples };
        let changes =
            [Change::update("t", [("units", "9")], "id = 2"), Change::rules("band", "n,label\n< 5,few\n-,many")];
        state.builder().open().unwrap().session().commit(changes).unwrap();
        let paths = fs::read_dir(&state.folder).unwrap().map(|entry| entry.unwrap().path());
        state.files = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();

        let database = Database::open(state.folder.join(MANIFEST)).unwrap();
        for entry in database.begin_read().unwrap().open_table(RECORDS).unwrap().iter().unwrap() {
            let (key, value) = entry.unwrap();
            state.samples.push([key.value().as_bytes(), b"\n", &value.value()[..value.value().len() - 4]].concat());
        }
        // Small offsets are in the file's header.
        state.samples.extend([0, 9, 16, 64, 4096].map(|offset| format!("\n{offset}\n\0\0\0\x7f").into_bytes()));
        state
    }

    /// Opens the folder as `input` leaves it, and reads and writes what it holds.
    pub fn run(&self, input: &[u8]) -> Result<()> {
        fs::remove_dir_all(&self.folder).and_then(|()| fs::create_dir(&self.folder)).unwrap();
        self.files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        self.change(input);
        let session = self.builder().open()?.session();
        session.sql("select * from t")?;
        session.commit([Change::update("t", [("units", "units - 1")], "id < 3")])?;
        session.engine().compact()?;
        session.execute(&GetAggregatesQuery::default().by(["city", "month", "size"]).measures(["revenue"])).map(drop)
    }

    fn change(&self, input: &[u8]) {
        let (path, (key, value)) = (self.folder.join(MANIFEST), first_line(input));
        if key.is_empty() {
            let (mut file, (offset, patch)) = (fs::read(&path).unwrap(), first_line(value));
            let offset = offset.parse::<usize>().unwrap_or(0) % file.len();
            file[offset..].iter_mut().zip(patch).for_each(|(old, new)| *old = *new);
            return fs::write(path, file).unwrap();
        }
        let database = Database::open(path).unwrap();
        let (transaction, record) =
            (database.begin_write().unwrap(), [value, &crc32fast::hash(value).to_le_bytes()].concat());
        transaction.open_table(RECORDS).unwrap().insert(&*key, &*record).unwrap();
        transaction.commit().unwrap();
    }

    fn builder(&self) -> EngineBuilder {
        super::builder().with_file(&self.model).with_state(&self.folder)
    }
}

fn first_line(input: &[u8]) -> (String, &[u8]) {
    let mut lines = input.splitn(2, |&byte| byte == b'\n');
    (String::from_utf8_lossy(lines.next().unwrap_or_default()).into(), lines.next().unwrap_or_default())
}
