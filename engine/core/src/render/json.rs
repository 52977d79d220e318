//! Results, plans, descriptions and errors as JSON, each on one line.
//!
//! Rows are streamed by hand: there may be millions, and a decimal has more digits than a JSON library's number.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{Field, FieldRef};
use ashlar_dsl::ColumnType;
use serde_json::{Value as Json, json};

use super::buffered;
use super::column::{Cell, Column};
use crate::rules::listed;
use crate::{
    Cells, CubeDescription, Decided, DecisionDescription, Derivation, Description, Error, Explanation,
    HierarchyDescription, LevelSize, NodeStats, Outcome, PlannedRetrieval, SetBy, Stats, TableDescription,
};

impl Cells {
    /// Writes one line of JSON, as a `query` request is answered: `columns`, `rows`, `row_count`, `total_rows`,
    /// `version` and `stats`.
    ///
    /// Decimals keep all their digits. The floats that JSON lacks are the strings `"NaN"`, `"Infinity"` and
    /// `"-Infinity"`. `out` needs no buffer of its own.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        self.write_json_showing(usize::MAX, out)
    }

    /// As [`Self::write_json`], with only the first `show` rows. The rest aren't touched.
    pub(crate) fn write_json_showing(&self, show: usize, out: impl Write) -> io::Result<()> {
        let shown = self.batch.slice(0, show.min(self.row_count()));
        let names: Json = shown.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
        let columns: Vec<_> = shown.columns().iter().map(Column::new).collect();
        buffered(out, |out| {
            write!(out, r#"{{"columns":{names},"rows":"#)?;
            write_sequence(out, b"[]", 0..shown.num_rows(), |out, row| {
                write_sequence(out, b"[]", &columns, |out, column| column.get(row).write_json(out))
            })?;
            write!(out, r#","row_count":{},"total_rows":{}"#, self.row_count(), self.total_rows)?;
            writeln!(out, r#","version":{},"stats":{}}}"#, self.version, stats(&self.stats))
        })
    }
}

impl Decided {
    /// Writes one line of JSON, as a `decide` request is answered: `results` and `stats`.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        let results: Vec<_> =
            self.batches.iter().map(|batch| (Column::new(&as_objects(batch)), batch.num_rows())).collect();
        buffered(out, |out| {
            out.write_all(br#"{"results":"#)?;
            let cells = results.iter().flat_map(|(column, rows)| (0..*rows).map(|row| column.get(row)));
            write_sequence(out, b"[]", cells, |out, cell| cell.write_json(out))?;
            writeln!(out, r#","stats":{}}}"#, json!({ "compiled": self.compiled, "tests": self.tests }))
        })
    }
}

/// Each row as a struct, or if its columns are lists of one length, as a list of structs.
fn as_objects(batch: &RecordBatch) -> ArrayRef {
    let items = |(field, values): (&FieldRef, &ArrayRef)| {
        let values = values.as_list_opt::<i32>().map_or(values, |lists| lists.values()).clone();
        (Arc::new(Field::new(field.name(), values.data_type().clone(), true)), values)
    };
    let objects =
        StructArray::from(batch.schema_ref().fields().iter().zip(batch.columns()).map(items).collect::<Vec<_>>());
    listed(Arc::new(objects), batch.column(0).as_list_opt().map(|lists| lists.offsets().clone()))
}

impl Cell<'_> {
    pub(super) fn write_json<W: Write>(&self, out: &mut W) -> io::Result<()> {
        match self {
            Self::Null => out.write_all(b"null"),
            Self::Int(number) => Ok(serde_json::to_writer(out, number)?),
            Self::Float(number) if number.is_finite() => Ok(serde_json::to_writer(out, number)?),
            Self::Text(text) => Ok(serde_json::to_writer(out, text)?),
            Self::Bool(_) | Self::Decimal { .. } => write!(out, "{self}"),
            Self::Float(_) | Self::Date(_) | Self::Timestamp(_) => write!(out, "\"{self}\""),
            Self::List { items, range } => {
                write_sequence(out, b"[]", range.clone(), |out, item| items.get(item).write_json(out))
            }
            Self::Struct { fields, row } => write_sequence(out, b"{}", *fields, |out, (name, column)| {
                write!(out, "{}:", json!(name))?;
                column.get(*row).write_json(out)
            }),
        }
    }
}

fn write_sequence<W: Write, T>(
    out: &mut W,
    &[open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    write_item: impl Fn(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(&[open])?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write_item(out, item)?;
    }
    out.write_all(&[close])
}

fn stats(stats: &Stats) -> Json {
    let retrievals = list(
        &stats.retrievals,
        |it| json!({ "kind": it.kind.to_string(), "levels": it.levels, "locations": it.locations, "rollup": it.rollup }),
    );
    let mut counts = json!({ "locations": stats.locations, "retrievals": retrievals });
    if let Some(rows) = stats.rows_scanned {
        counts["rows_scanned"] = rows.into();
    }
    with_nodes(counts, &stats.nodes)
}

fn with_nodes(mut json: Json, nodes: &[NodeStats]) -> Json {
    if !nodes.is_empty() {
        json["nodes"] = list(
            nodes,
            |it| json!({ "url": it.url, "locations": it.locations, "bytes": it.bytes, "seconds": it.elapsed.as_secs_f64() }),
        );
    }
    json
}

impl Explanation {
    /// The plan as one line of JSON, as an `explain` request is answered. If the query was run, `run` says how it ended.
    pub fn to_json(&self) -> String {
        let limit = |(max, set_by): (u64, SetBy)| json!({ "max": max, "set_by": set_by.to_string() });
        let mut plan = json!({
            "cube": self.cube,
            "intermediate_limit": self.intermediate_limit.map(limit),
            "transient_limit": self.transient_limit.map(limit),
            "retrievals": list(&self.retrievals, retrieval),
        });
        if let Some(run) = &self.run {
            plan["run"] = match &run.rows {
                Ok(rows) => json!({ "row_count": rows }),
                Err(fault) => json!({ "error": error(fault) }),
            };
            plan["run"]["seconds"] = run.elapsed.as_secs_f64().into();
            plan["run"] = with_nodes(plan["run"].take(), &run.nodes);
        }
        plan.to_string()
    }
}

fn retrieval(retrieval: &PlannedRetrieval) -> Json {
    let mut step = json!({
        "kind": retrieval.kind.to_string(),
        "levels": level_names(&retrieval.levels),
        "members": list(&retrieval.levels, |level| level.members.into()),
        "conditions": retrieval.conditions,
        "computes": retrieval.computes,
        "measures": retrieval.measures,
        "rollup": retrieval.rollup,
        "reads": retrieval.reads,
        "at_most": retrieval.at_most,
    });
    match retrieval.outcome {
        Outcome::NotRun => {}
        Outcome::Stopped => step["stopped"] = true.into(),
        Outcome::Done { locations, elapsed } => {
            step["locations"] = locations.into();
            step["seconds"] = elapsed.as_secs_f64().into();
        }
    }
    step
}

impl Description {
    /// The description as one line of JSON, as a `describe` request is answered.
    pub(crate) fn to_json(&self) -> String {
        let decisions = list(&self.decisions, decision);
        json!({ "tables": list(&self.tables, table), "cubes": list(&self.cubes, cube), "decisions": decisions })
            .to_string()
    }
}

fn table(table: &TableDescription) -> Json {
    let mut fields =
        json!({ "name": table.name, "rows": table.rows, "columns": columns(&table.columns), "key": table.key });
    match &table.derivation {
        Some(Derivation::Calculated { mode, because, schedule }) => {
            fields["calculated"] = json!({ "mode": mode, "because": because, "schedule": schedule });
        }
        Some(Derivation::Recurring { source, schedule }) => {
            fields["recurring"] = json!({ "source": source, "schedule": schedule });
        }
        None => {}
    }
    fields
}

fn decision(decision: &DecisionDescription) -> Json {
    let DecisionDescription { name, hit, rules, inputs, outputs } = decision;
    json!({ "name": name, "hit": hit.to_string(), "rules": rules, "inputs": columns(inputs), "outputs": columns(outputs) })
}

fn columns(columns: &[(String, ColumnType)]) -> Json {
    list(columns, |(name, column_type)| json!({ "name": name, "type": column_type.to_string() }))
}

fn cube(cube: &CubeDescription) -> Json {
    json!({
        "name": cube.name,
        "facts": cube.facts,
        "combine": cube.parts,
        "measure_tables": cube.measure_tables,
        "joins": list(&cube.joins, |it| json!({ "name": it.name, "table": it.table, "unmatched_facts": it.unmatched_facts })),
        "hierarchies": list(&cube.hierarchies, hierarchy),
        "measures": list(&cube.measures, |(name, expression)| json!({ "name": name, "expression": expression })),
        "context": cube.context,
    })
}

fn hierarchy(hierarchy: &HierarchyDescription) -> Json {
    let levels = list(
        &hierarchy.levels,
        |level| json!({ "name": level.name, "type": level.column_type.to_string(), "members": level.members }),
    );
    json!({ "dimension": hierarchy.dimension, "name": hierarchy.name, "slicing": hierarchy.slicing, "levels": levels })
}

fn milliseconds(time: std::time::Duration) -> Json {
    format!("{}ms", time.as_micros() as f64 / 1e3).into()
}

impl Error {
    /// The error as one line of JSON, as a request is answered: `{"error": {"kind": …, "message": …}}`.
    ///
    /// A limit adds `max` and `set_by`, and a limit on locations also `limit`, `levels` and `measures`.
    pub fn to_json(&self) -> String {
        json!({ "error": error(self) }).to_string()
    }
}

fn error(error: &Error) -> Json {
    let mut fields = json!({ "kind": error.kind(), "message": error.to_string() });
    match error {
        Error::RetrievalResultSize(size) => {
            fields["limit"] = size.limit.to_string().into();
            fields["max"] = size.max.into();
            fields["set_by"] = size.set_by.to_string().into();
            fields["levels"] = level_names(&size.levels);
            fields["measures"] = json!(size.measures);
        }
        Error::TimeLimit { max, set_by, .. } => {
            fields["max"] = milliseconds(*max);
            fields["set_by"] = set_by.to_string().into();
        }
        Error::MemoryLimit { max_bytes, set_by, .. } => {
            fields["max"] = json!(max_bytes);
            fields["set_by"] = set_by.map(|set_by| set_by.to_string()).into();
        }
        _ => {}
    }
    let node = match error {
        Error::RetrievalResultSize(size) => size.node.as_ref(),
        Error::TimeLimit { node, .. } | Error::MemoryLimit { node, .. } => node.as_ref(),
        Error::Node { url, .. } => Some(url),
        _ => None,
    };
    if let Some(url) = node {
        fields["node"] = json!(url);
    }
    fields
}

fn level_names(levels: &[LevelSize]) -> Json {
    list(levels, |level| json!(level.name))
}

fn list<T>(items: &[T], item: impl Fn(&T) -> Json) -> Json {
    items.iter().map(item).collect()
}
