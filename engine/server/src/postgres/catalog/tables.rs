//! Makes one user's catalog.
//!
//! `datafusion-pg-catalog` brings PostgreSQL's types, its functions and the columns of every table. The tables that
//! describe the model are made by `tables.sql`, and all of the others are emptied.

use std::sync::Arc;

use ashlar_cube::SqlTable;
use ashlar_cube::arrow::array::{ArrayRef, BooleanArray, Int32Array, RecordBatch, StringArray};
use ashlar_cube::datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use ashlar_cube::datafusion::datasource::empty::EmptyTable;
use ashlar_cube::datafusion::error::Result;
use ashlar_cube::datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use ashlar_cube::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use ashlar_cube::datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;

use super::{functions, vacant};
use crate::postgres::rows::{type_modifier, wire_type};
use crate::users::User;

pub const DATABASE: &str = "ashlar";
/// For all of a user's queries of the catalog together.
const MEMORY_BYTES: usize = 64 << 20;
/// Where PostgreSQL starts numbering its users' tables.
const FIRST_TABLE_OID: i32 = 16_384;

pub async fn database(user: &User) -> Result<SessionContext> {
    let mut config = SessionConfig::new().with_default_catalog_and_schema(DATABASE, "pg_catalog");
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(MEMORY_BYTES, 1.0)
        .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled));
    // A sort sets aside room to merge what it spills, and nothing spills here.
    let config = config.with_target_partitions(1).with_batch_size(256).with_sort_spill_reservation_bytes(0);
    let context = SessionContext::new_with_config_rt(config, runtime.build_arc()?);
    setup_pg_catalog(&context, DATABASE, EmptyContextProvider).map_err(|error| *error)?;
    empty_the_vacant(&context).await?;

    context.register_batch("fields", fields(&user.session.sql_tables())?)?;
    context.register_batch("owner", RecordBatch::try_from_iter([("name", texts([user.name.as_str()]))])?)?;
    for statement in include_str!("tables.sql").split(';') {
        context.sql(statement).await?.collect().await?;
    }
    functions::register_look_ups(&context).await?;
    Ok(context)
}

/// Puts the tables in a schema that can be changed.
async fn empty_the_vacant(context: &SessionContext) -> Result<()> {
    let schema = MemorySchemaProvider::new();
    for name in super::PG_CATALOG_TABLES {
        let mut table = context.table_provider(*name).await?;
        if vacant::is_vacant_table(name) {
            table = Arc::new(EmptyTable::new(table.schema()));
        }
        schema.register_table((*name).into(), table)?;
    }
    let database = context.catalog(DATABASE).expect("a context has its default catalog");
    database.register_schema("pg_catalog", Arc::new(schema)).map(drop)
}

/// A row for each column of each table.
fn fields(tables: &[SqlTable]) -> Result<RecordBatch> {
    let rows = tables.iter().zip(FIRST_TABLE_OID..).flat_map(|(table, oid)| {
        table.columns.fields().iter().zip(1..).map(move |(field, place)| (oid, table, place, field))
    });
    let rows: Vec<_> = rows.collect();
    let nullable: BooleanArray = rows.iter().map(|(.., field)| Some(field.is_nullable())).collect();
    Ok(RecordBatch::try_from_iter([
        ("table_oid", ints(rows.iter().map(|(oid, ..)| *oid))),
        ("table_schema", texts(rows.iter().map(|(_, table, ..)| table.schema))),
        ("table_name", texts(rows.iter().map(|(_, table, ..)| table.name.as_str()))),
        ("place", ints(rows.iter().map(|(_, _, place, _)| *place))),
        ("name", texts(rows.iter().map(|(.., field)| field.name().as_str()))),
        ("type_oid", ints(rows.iter().map(|(.., field)| wire_type(field.data_type()).oid().cast_signed()))),
        ("modifier", ints(rows.iter().map(|(.., field)| type_modifier(field.data_type())))),
        ("nullable", Arc::new(nullable)),
    ])?)
}

fn ints(values: impl IntoIterator<Item = i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(values))
}

fn texts<'a>(values: impl IntoIterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from(values.into_iter().collect::<Vec<_>>()))
}
