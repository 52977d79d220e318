//! The functions that a query of the catalog may call. No other is known, so none reads a file or makes a large value
//! of a small one.

use std::collections::HashMap;
use std::sync::Arc;

use ashlar_cube::arrow::array::new_empty_array;
use ashlar_cube::datafusion::common::ScalarValue;
use ashlar_cube::datafusion::error::Result as DataFusionResult;
use ashlar_cube::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use ashlar_cube::datafusion::prelude::SessionContext;
use ashlar_cube::datafusion::sql::sqlparser::ast::Value;

use super::tables::DATABASE;
use crate::postgres::Result;
use crate::postgres::settings::{POSTGRES_VERSION, Settings};

pub const AGGREGATES: &[&str] =
    &["array_agg", "avg", "bool_and", "bool_or", "count", "max", "min", "string_agg", "sum"];

/// DataFusion's own.
const GENERAL: &[&str] = &[
    "abs",
    "array_contains",
    "array_length",
    "array_to_string",
    "btrim",
    "coalesce",
    "concat",
    "dense_rank",
    "greatest",
    "least",
    "left",
    "length",
    "lower",
    "now",
    "nullif",
    "rank",
    "right",
    "row_number",
    "split_part",
    "starts_with",
    "strpos",
    "upper",
];

/// `datafusion-pg-catalog`'s.
const POSTGRES: &[&str] = &[
    "current_schemas",
    "format_type",
    "has_any_column_privilege",
    "has_database_privilege",
    "has_schema_privilege",
    "has_table_privilege",
    "pg_encoding_to_char",
    "quote_ident",
];

/// Each maps the first column of its query to the second, and anything else to null.
const LOOK_UPS: &[(&str, &str)] = &[
    ("pg_table_is_visible", "select oid, relnamespace = 2200 from pg_class"),
    ("pg_relation_name", "select oid, case relnamespace when 2200 then '' else 'cubes.' end || relname from pg_class"),
    ("to_regnamespace", "select nspname, oid from pg_namespace"),
    (
        "to_regclass",
        "select lower(nspname || '.' || relname), c.oid from pg_class c join pg_namespace n on n.oid = relnamespace
         union all select lower(relname), oid from pg_class where relnamespace = 2200",
    ),
    ("to_regtype", "select typname, oid from pg_type union all select format_type(oid, -1), oid from pg_type"),
];

/// Who is asking.
pub struct Caller<'a> {
    pub name: &'a str,
    pub settings: &'a Settings,
}

impl Caller<'_> {
    /// The value of a function that has just one here. `argument` is its first, if that is constant text.
    pub fn constant(&self, function: &str, argument: Option<&str>) -> Result<Option<Value>> {
        let text = |text: &str| Some(Value::SingleQuotedString(text.into()));
        Ok(match function {
            "version" => text(&format!("PostgreSQL {POSTGRES_VERSION} (Ashlar {})", env!("CARGO_PKG_VERSION"))),
            "current_database" | "current_catalog" => text(DATABASE),
            "current_schema" => text("public"),
            "current_user" | "session_user" | "user" | "pg_get_userbyid" => text(self.name),
            "current_setting" => text(&argument.map_or(Ok(String::new()), |name| self.settings.show(name))?),
            "pg_type_is_visible" | "pg_collation_is_visible" | "pg_function_is_visible" => Some(Value::Boolean(true)),
            "pg_backend_pid" => Some(Value::Number(self.settings.process_id.to_string(), false)),
            "pg_is_in_recovery" => Some(Value::Boolean(false)),
            // Nothing has a comment, a definition or a size on disk.
            "obj_description" | "col_description" | "shobj_description" | "pg_size_pretty" => Some(Value::Null),
            _ if function.starts_with("pg_get_") => Some(Value::Null),
            _ if function.starts_with("pg_") && function.ends_with("_size") => Some(Value::Null),
            _ => None,
        })
    }
}

pub fn is_known(name: &str) -> bool {
    [AGGREGATES, GENERAL, POSTGRES].iter().any(|names| names.contains(&name)) || is_look_up(name)
}

/// Whether a query without tables needs the catalog for this word.
pub fn is_postgres_only(word: &str) -> bool {
    let about_the_connection = ["version", "current_database", "current_catalog", "current_schema", "current_setting"];
    let about_the_user = ["current_user", "session_user"];
    [&about_the_connection[..], &about_the_user, POSTGRES].iter().any(|names| names.contains(&word))
        || word.starts_with("pg_")
        || is_look_up(word)
}

fn is_look_up(name: &str) -> bool {
    LOOK_UPS.iter().any(|(known, _)| *known == name)
}

pub async fn register_look_ups(context: &SessionContext) -> DataFusionResult<()> {
    for (name, query) in LOOK_UPS {
        let frame = context.sql(query).await?;
        let [from, to] = [0, 1].map(|column| frame.schema().field(column).data_type().clone());
        let (null, mut pairs) = (ScalarValue::try_from(&to)?, HashMap::new());
        for batch in frame.collect().await? {
            for row in 0..batch.num_rows() {
                let cell = |column| ScalarValue::try_from_array(batch.column(column), row);
                pairs.insert(cell(0)?.to_string(), cell(1)?);
            }
        }
        let look_up = move |arguments: &[ColumnarValue]| -> DataFusionResult<ColumnarValue> {
            let keys = ColumnarValue::values_to_arrays(arguments)?.remove(0);
            if keys.is_empty() {
                return Ok(new_empty_array(&null.data_type()).into());
            }
            let find = |row| {
                let key = ScalarValue::try_from_array(&keys, row).ok().filter(|key| !key.is_null())?;
                pairs.get(&key.to_string().replace('"', "").to_lowercase())
            };
            Ok(ScalarValue::iter_to_array((0..keys.len()).map(|row| find(row).unwrap_or(&null).clone()))?.into())
        };
        context.register_udf(create_udf(name, vec![from], to, Volatility::Immutable, Arc::new(look_up)));
    }
    Ok(())
}
