//! The comparison's star, with a key on its facts so that they can be upserted and deleted.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Engine, EngineBuilder};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::Outcome;

/// The name of the facts, and of their cube.
pub const FACTS: &str = "lineorder";
/// The same cube with a rollup.
pub const ROLLED_UP: &str = "rolled_up";

/// How many rows are read at a time, and kept to make new ones from.
const BATCH_ROWS: usize = 1 << 17;

pub struct Star {
    /// The facts' ids are below this.
    pub facts: i64,
    model: toml::Table,
    keyed_file: PathBuf,
    sample: RecordBatch,
}

impl Star {
    /// The first of `shares` equal shares of the facts. They are written beside the model, unless they are there already.
    pub fn new(model_file: &Path, shares: i64) -> Outcome<Self> {
        let source = File::open(model_file.with_file_name(format!("{FACTS}.parquet")))?;
        let reader = ParquetRecordBatchReaderBuilder::try_new(source)?.with_batch_size(BATCH_ROWS);
        let facts = reader.metadata().file_metadata().num_rows() / shares;
        let mut batches = reader.with_limit(facts as usize).build()?;
        let sample = batches.next().ok_or("the star has no facts")??;

        let name = format!("keyed-{facts}.parquet");
        let keyed_file = model_file.with_file_name(&name);
        if !keyed_file.exists() {
            let unfinished = keyed_file.with_extension("part");
            let settings = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            let mut writer =
                ArrowWriter::try_new(File::create(&unfinished)?, with_ids(&sample, 0)?.schema(), Some(settings))?;
            let mut next_id = 0;
            for batch in std::iter::once(Ok(sample.clone())).chain(batches) {
                let batch = with_ids(&batch?, next_id)?;
                next_id += batch.num_rows() as i64;
                writer.write(&batch)?;
            }
            writer.close()?;
            fs::rename(unfinished, &keyed_file)?;
        }
        let mut model: toml::Table = fs::read_to_string(model_file)?.parse()?;
        let keyed = toml::Table::from_iter([("source".into(), name.into()), ("key".into(), vec!["id"].into())]);
        section(&mut model, "tables")?.insert(FACTS.into(), keyed.into());
        Ok(Self { facts, model, keyed_file, sample })
    }

    pub fn builder(&self) -> Outcome<EngineBuilder> {
        self.builder_of(&self.model)
    }

    /// A builder that also has the cube [`ROLLED_UP`].
    pub fn builder_with_rollup(&self, rollup: toml::Table) -> Outcome<EngineBuilder> {
        let mut model = self.model.clone();
        let cubes = section(&mut model, "cubes")?;
        let mut cube = section(cubes, FACTS)?.clone();
        cube.extend([("facts".into(), FACTS.into()), ("rollups".into(), vec![rollup].into())]);
        cubes.insert(ROLLED_UP.into(), cube.into());
        self.builder_of(&model)
    }

    /// Up to `count` facts like the stored ones, with the ids from `first_id` on.
    pub fn rows(&self, first_id: i64, count: usize) -> Outcome<RecordBatch> {
        let count = count.min(self.sample.num_rows());
        with_ids(&self.sample.slice(fastrand::usize(..=self.sample.num_rows() - count), count), first_id)
    }

    fn builder_of(&self, model: &toml::Table) -> Outcome<EngineBuilder> {
        let file = self.keyed_file.with_extension("toml");
        fs::write(&file, model.to_string())?;
        Ok(Engine::builder().with_file(file))
    }
}

fn section<'a>(table: &'a mut toml::Table, name: &str) -> Outcome<&'a mut toml::Table> {
    Ok(table.get_mut(name).and_then(|it| it.as_table_mut()).ok_or_else(|| format!("the model has no `{name}`"))?)
}

fn with_ids(batch: &RecordBatch, first_id: i64) -> Outcome<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(first_id..first_id + batch.num_rows() as i64));
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    let columns = names.zip(batch.columns().iter().cloned()).chain([("id", ids)]);
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?)
}
