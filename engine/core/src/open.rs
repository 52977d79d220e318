//! Opens an engine: checks the whole model, and only then reads, sorts and indexes the rows.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ashlar_dsl::{Cube, Model, ModelError};
use ashlar_kernel::{Budget, MemoryPool, Pool};
use encoding_rs_io::DecodeReaderBytes;

use crate::cube::{CubeModel, View};
use crate::engine::Shared;
use crate::expr::Language;
use crate::source::{self, Layout};
use crate::store::{KeyFinder, Loader, Snapshot, TableSchema, TableState};
use crate::table::Rows;
use crate::{Engine, EngineBuilder, Error, Progress, Result, Table, plan};

pub(crate) fn open(mut builder: EngineBuilder) -> Result<Engine> {
    let mut models = Vec::new();
    for file in std::mem::take(&mut builder.files) {
        if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            let model = read_model(&file)?;
            let table = |definition| Table { definition, rows: Rows::Source };
            builder.tables.extend(model.tables.iter().cloned().map(table));
            builder.cubes.extend(model.cubes.iter().cloned());
            models.push(model);
        } else {
            let name = table_name(&file);
            builder = builder.with_cube(Cube::builder(&name).build()?).with_table(Table::from_source(name, file));
        }
    }
    assemble(builder).map_err(|error| match error {
        Error::Model(error) => models.iter().fold(error, |error, model| model.locate(error)).into(),
        other => other,
    })
}

fn read_model(file: &Path) -> Result<Model, ModelError> {
    let mut text = String::new();
    let read = std::fs::File::open(file).and_then(|file| DecodeReaderBytes::new(file).read_to_string(&mut text));
    read.map_err(|cause| ModelError::new(&[], format!("can't read the model {}: {cause}", file.display())))?;
    Model::from_toml(&text, file)
}

/// `orders`, from `data/orders.csv.gz`.
fn table_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').find(|part| !part.is_empty()).filter(|stem| !stem.contains(['*', '?'])).unwrap_or("data").into()
}

fn assemble(builder: EngineBuilder) -> Result<Engine> {
    let EngineBuilder { tables, cubes, tuning, progress, .. } = builder;
    let mut model = Model::default();
    (model.tables, model.cubes) = (tables.iter().map(|table| table.definition.clone()).collect(), cubes);
    model.validate()?;

    let threads = builder.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let pool =
        Pool::new(threads).map_err(|cause| ModelError::new(&[], format!("can't start {threads} threads: {cause}")))?;
    let pool = Arc::new(pool);
    let budget = Budget::unlimited(pool.clone());
    let language = Language::new(builder.scalar_functions, builder.aggregate_functions);
    let report = |schema: &TableSchema, step, rows| {
        progress.iter().for_each(|report| report(Progress { table: schema.name().into(), step, rows }));
    };

    let (mut schemas, mut contents) = (Vec::new(), Vec::new());
    for Table { definition, rows } in tables {
        let files = if definition.source.is_some() { source::files(&definition)? } else { Vec::new() };
        let layout = match &rows {
            Rows::Source if !files.is_empty() => source::infer(&definition, &files, &pool)?,
            Rows::Batches(batches) if !batches.is_empty() => Layout::of_arrow(&definition, &batches[0].schema())?,
            Rows::Provider(provider) => Layout::of_arrow(&definition, &provider.schema())?,
            _ => Layout::declared(&definition),
        };
        schemas.push(Arc::new(TableSchema::bind(definition, layout, &language)?));
        contents.push((rows, files));
    }
    let bind = |cube| CubeModel::bind(cube, &schemas, &language).map(Arc::new);
    let cubes = model.cubes.into_iter().map(bind).collect::<Result<Vec<_>>>()?;
    cubes.iter().try_for_each(|cube| plan::check_measures(cube, &language))?;

    let mut snapshot = Snapshot { version: 1, tables: Vec::new() };
    for (schema, (rows, files)) in schemas.iter().zip(contents) {
        let progress = |rows| report(schema, "reading", rows);
        let loader =
            Loader { schema, segment_rows: tuning.segment_rows.max(1), progress: &progress, rows_read: 0.into() };
        let parts = loader.finish(encode(&loader, rows, &files, &pool)?, 0, &budget)?;
        snapshot.tables.push(Arc::new(TableState::new(schema.clone(), parts)));
    }
    for (index, schema) in schemas.iter().enumerate() {
        if let Some(cube) = cubes.iter().find(|cube| cube.facts().table == index) {
            report(schema, "sorting", snapshot.tables[index].rows());
            let view = View::new(cube, &snapshot, &budget);
            let parts = snapshot.tables[index].parts.iter().map(|part| view.clustered(part)).collect::<Result<_>>()?;
            snapshot.tables[index] = Arc::new(TableState::new(schema.clone(), parts));
        }
        KeyFinder::new(schema, &snapshot.tables[index].parts).check_unique(&budget)?;
    }
    for cube in &cubes {
        report(&cube.facts().schema, "indexing", snapshot.tables[cube.facts().table].rows());
        View::new(cube, &snapshot, &budget).prepare()?;
    }

    let memory_bytes = builder.memory_pool_bytes.unwrap_or_else(|| usable_memory() / 2);
    let memory = Arc::new(MemoryPool::new(memory_bytes.try_into().unwrap_or(usize::MAX)));
    Ok(Engine(Arc::new(Shared { cubes, language, pool, memory, tuning, snapshot: Arc::new(snapshot) })))
}

fn encode(loader: &Loader, rows: Rows, files: &[PathBuf], pool: &Pool) -> Result<Vec<crate::store::Encoded>> {
    let TableSchema { definition, layout, .. } = loader.schema;
    let in_table = |error: Error| error.within(format_args!("table `{}`", definition.name));
    match rows {
        Rows::Source => {
            let read = |file| source::read(definition, layout, file, pool, |batch| loader.encode(&batch));
            Ok(pool.map_each(files.iter().map(PathBuf::as_path), read)?.concat())
        }
        Rows::Provider(provider) => {
            source::read_provider(&provider, layout, |batch| loader.encode(&batch)).map_err(in_table)
        }
        Rows::Batches(batches) => {
            const TASK_ROWS: usize = 1 << 17;
            let (mut tasks, mut rows_before) = (Vec::new(), 0);
            for batch in batches {
                let (rows, columns) = (batch.num_rows(), layout.schema.fields().len());
                if batch.num_columns() < columns {
                    let cause =
                        format!("the first batch has {columns} columns, and another only {}", batch.num_columns());
                    return Err(in_table(Error::Data(cause)));
                }
                let slice = |first: usize| (batch.slice(first, TASK_ROWS.min(rows - first)), rows_before + first);
                tasks.extend((0..rows).step_by(TASK_ROWS).map(slice));
                rows_before += rows;
            }
            pool.map_each(tasks, |(batch, before)| loader.encode(&layout.conform_at(&batch, before).map_err(in_table)?))
        }
    }
}

/// The machine's memory, or the container's if that is less.
fn usable_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limits = [Some(system.total_memory()), system.cgroup_limits().map(|limits| limits.total_memory)];
    limits.into_iter().flatten().filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
}
