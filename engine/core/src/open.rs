//! Opens an engine: checks the whole model, and only then reads, sorts and indexes the rows.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ashlar_dsl::{Cube, Model, ModelError, Role};
use ashlar_kernel::{Budget, Halt, MemoryPool, Pool};

use crate::access::{Grant, check_role};
use crate::catalog::Catalog;
use crate::commit::{Clash, Head, Report};
use crate::cube::View;
use crate::derived::Jobs;
use crate::engine::Core;
use crate::expr::Language;
use crate::remote::Cluster;
use crate::rules::Book;
use crate::source::{self, Extract, Layout};
use crate::store::folder::{self, Opening, Restored};
use crate::store::{Encoded, Loader, Snapshot, TableSchema, TableState};
use crate::table::Rows;
use crate::{Engine, EngineBuilder, Error, Progress, Result, Table, Tuning};

pub(crate) fn open(mut builder: EngineBuilder) -> Result<Engine> {
    let mut models = Vec::new();
    for file in std::mem::take(&mut builder.files) {
        if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            let model = read_model(&file)?;
            let table = |definition| Table { definition, rows: Rows::Source };
            builder.tables.extend(model.tables.iter().cloned().map(table));
            builder.cubes.extend(model.cubes.iter().cloned());
            builder.decisions.extend(model.decisions.iter().cloned());
            builder.roles.extend(model.roles.iter().cloned());
            builder.users.extend(model.users.iter().cloned());
            builder.derived.extend(model.derived.iter().cloned());
            models.push(model);
        } else {
            let name = table_name(&file);
            let rows = builder.wanted.clone().filter(|_| builder.state.is_none()).map_or(Rows::Source, Rows::Narrowed);
            builder = builder
                .with_cube(Cube::builder(&name).build()?)
                .with_table(Table { rows, ..Table::from_source(name, file) });
        }
    }
    assemble(builder).map_err(|error| match error {
        Error::Model(error) => models.iter().fold(error, |error, model| model.locate(error)).into(),
        other => other,
    })
}

fn read_model(file: &Path) -> Result<Model, ModelError> {
    let unreadable = |cause| ModelError::new(&[], format!("can't read the model {}: {cause}", file.display()));
    let text = source::read_text(file).map_err(unreadable)?;
    Model::from_toml(&text, file)
}

/// `orders`, from `data/orders.csv.gz`.
fn table_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').find(|part| !part.is_empty()).filter(|stem| !stem.contains(['*', '?'])).unwrap_or("data").into()
}

fn assemble(builder: EngineBuilder) -> Result<Engine> {
    let EngineBuilder { tables, cubes, decisions, tuning, progress, .. } = builder;
    let mut model = Model::default();
    (model.tables, model.cubes) = (tables.iter().map(|table| table.definition.clone()).collect(), cubes);
    (model.decisions, model.roles, model.users) = (decisions, builder.roles, builder.users);
    model.derived = builder.derived;
    model.validate()?;

    let threads = builder.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let pool =
        Pool::new(threads).map_err(|cause| ModelError::new(&[], format!("can't start {threads} threads: {cause}")))?;
    let pool = Arc::new(pool);
    let memory_bytes = builder.memory_pool_bytes.unwrap_or_else(|| crate::memory::usable_bytes() / 2);
    let functions = Language::new(builder.scalar_functions, builder.aggregate_functions, memory_bytes);

    let memory = Arc::new(MemoryPool::new(memory_bytes.try_into().unwrap_or(usize::MAX)));
    let tuning = Tuning { segment_rows: tuning.segment_rows.clamp(1, 1 << 30), ..tuning };
    let new_core = |snapshot: Snapshot, folder, jobs, cluster| {
        let grant = |role: &Role| {
            check_role(role, &snapshot.catalog.cubes, &snapshot.catalog.language)?;
            Ok((role.name.clone(), Arc::new(Grant::Role(role.clone()))))
        };
        let roles = model.roles.iter().map(grant).collect::<Result<_>>()?;
        let (head, pool, clock, (leases, counters)) =
            (Head::new(snapshot, folder), pool.clone(), builder.clock, Default::default());
        Result::<_>::Ok(Core {
            pool,
            memory,
            tuning,
            users: model.users,
            roles,
            head,
            cluster,
            leases,
            jobs,
            clock,
            counters,
        })
    };
    if let Some(transport) = builder.transport {
        if !(tables.is_empty() && model.decisions.is_empty() && model.derived.is_empty() && builder.state.is_none()) {
            let refusal =
                "a query node has no tables, rules or state of its own; its model may add combined cubes and roles";
            return Err(ModelError::new(&[], refusal).into());
        }
        let cluster =
            Cluster::open(transport, model.cubes, functions, &Budget::unlimited(pool.clone(), Halt::default()))?;
        let core = new_core(cluster.snapshot(), None, Jobs::default(), Some(cluster))?;
        return Ok(Engine { core: Arc::new(core), merger: Arc::default() });
    }

    let mut opening = builder.state.map(|path| Opening::new(path, builder.disk)).transpose()?;
    let committed = |name: &str, given: &_| opening.as_ref().map_or(Ok(None), |it| it.committed_rules(name, given));
    let rules = Book::open(model.decisions, functions, &pool, committed)?;
    let language = rules.language();
    let (mut schemas, mut given) = (Vec::new(), Vec::new());
    for Table { mut definition, mut rows } in tables {
        let layout = match &rows {
            Rows::Narrowed(wanted) if let Some((layout, extract)) = Extract::of(&definition, wanted, &pool) => {
                (definition.source, rows) = (None, Rows::Extract(extract));
                layout
            }
            Rows::Source | Rows::Narrowed(_) if definition.source.is_some() => {
                let files = source::files(&definition)?;
                let stored = opening.as_mut().and_then(|opening| opening.layout(&definition, &files, &pool));
                stored.map_or_else(|| source::infer(&definition, &files, &pool), Ok)?
            }
            Rows::Batches(batches) if !batches.is_empty() => Layout::of_arrow(&definition, &batches[0].schema())?,
            Rows::Provider(provider) => Layout::of_arrow(&definition, &provider.schema())?,
            _ => Layout::declared(&definition),
        };
        schemas.push(Arc::new(TableSchema::bind(definition, layout, &language)?));
        given.push(rows);
    }
    let (jobs, internal) = Jobs::bind(model.derived, &mut schemas, &language)?;
    let all = [&schemas[..], &internal].concat();
    let empty = |schema: &Arc<TableSchema>| Arc::new(TableState::empty(schema.clone()));
    let [tables, internal] = [&schemas, &internal].map(|schemas| schemas.iter().map(empty).collect());
    let fingerprint = folder::fingerprint(&schemas, &model.cubes);
    let catalog = Arc::new(Catalog::bind(rules, language, &schemas, model.cubes)?);
    let (folder, restored) = opening.map(|it| it.read(&all, &catalog.rules, fingerprint, &pool)).transpose()?.unzip();
    let restored = restored.unwrap_or_default();
    let (version, least_stamp) = (restored.version, restored.least_stamp);
    let core = new_core(Snapshot { version, tables, internal, least_stamp, catalog, link: None }, folder, jobs, None)?;
    let report =
        |table: &str, step, rows| progress.iter().for_each(|it| it(Progress { table: table.into(), step, rows }));
    load(&core, given, restored, &report)?;
    Ok(Engine { core: Arc::new(core), merger: Arc::default() })
}

/// Makes the first commit, of the rows that the tables had in the state folder or else were given, and of their files.
fn load(core: &Core, mut given: Vec<Rows>, restored: Restored, report: Report) -> Result<()> {
    let Restored { version, is_same_model, has_new_rules, mut tables, .. } = restored;
    let budget = core.unlimited();
    core.commit(&budget, report, |draft| {
        let is_new: Vec<_> = (0..draft.snapshot.tables.len()).map(|table| !tables.contains_key(&table)).collect();
        // The internal tables come first, since their cursors say what the others hold.
        for table in (is_new.len()..draft.snapshot.all().count()).chain(draft.in_load_order()) {
            tables.remove(&table).map_or(Ok(()), |stored| draft.restore(table, stored))?;
        }
        core.jobs.resume(&draft.snapshot, &budget)?;
        for table in draft.in_load_order() {
            let rows = given.get_mut(table).map_or(Rows::Source, |rows| std::mem::replace(rows, Rows::Source));
            if is_new[table] {
                let encoded = draft.load(table, |loader| encode(loader, rows, &core.pool))?;
                draft.add(table, encoded, Clash::Refuse, true)?;
                draft.is_commit = true;
            }
            draft.sync_table(table)?;
        }
        draft.is_commit |= version == 0 || has_new_rules;
        if version == 0 || is_same_model { Ok(()) } else { draft.check_restored() }
    })?;
    if is_same_model {
        // These rows have been checked against this model, so each level can wait for a query that needs it.
        return Ok(());
    }
    let snapshot = core.head.snapshot();
    for (table, state) in snapshot.tables.iter().enumerate() {
        for cube in snapshot.catalog.cubes_of(table) {
            report(state.schema.name(), "indexing", state.rows());
            View::new(cube, &snapshot, &budget).prepare()?;
        }
    }
    Ok(())
}

fn encode(loader: &Loader, rows: Rows, pool: &Pool) -> Result<Vec<Encoded>> {
    let (schema, layout) = (loader.schema, &loader.schema.layout);
    let conform = |batch: &RecordBatch, rows_before| match (layout.schema.fields().len(), batch.num_columns()) {
        (first, own) if own < first => {
            Err(Error::Data(format!("the first batch has {first} columns, and another only {own}")))
        }
        _ => layout.conform_at(batch, rows_before),
    };
    let encoded = match rows {
        Rows::Source | Rows::Narrowed(_) => Ok(Vec::new()),
        // Its errors name the file, as those of a whole source do.
        Rows::Extract(extract) => return extract.read(layout, pool, |batch| loader.encode(&batch)),
        Rows::Provider(provider) => source::read_provider(&provider, layout, |batch| {
            loader.encode(&batch).map_err(|error| schema.blame_by_values(error, &batch))
        }),
        Rows::Batches(batches) => loader.encode_all(&batches, pool, conform).map_err(|error| {
            let conformed = batches.iter().map_while(|batch| conform(batch, 0).ok());
            schema.blame(error, conformed, |row, _| source::row_number(row))
        }),
    };
    encoded.map_err(|error| error.within(format_args!("table `{}`", schema.name())))
}
