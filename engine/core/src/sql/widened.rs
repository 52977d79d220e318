//! A table with more columns, for one grouping: the periods that its keys cut timestamps to. The kernel can group that.

use std::sync::Arc;

use ashlar_kernel::Reservation;
use datafusion::logical_expr::Expr;

use crate::cube::{Attribute, CubeModel, View};
use crate::expr::Scalar;
use crate::store::{Part, Snapshot, Stored, TableState};
use crate::{Result, Table};

pub(super) struct Widened {
    pub cube: CubeModel,
    /// Its table has no rows until it is [filled](Self::fill).
    pub snapshot: Snapshot,
    /// What each new column stands for.
    pub keys: Vec<(Expr, Attribute)>,
    values: Vec<Scalar<Attribute>>,
}

impl Widened {
    /// `view` is of a table. `None` if that already has a column with the name of a key.
    pub fn new(view: &View, keys: Vec<(Expr, Scalar<Attribute>)>) -> Result<Option<Self>> {
        let (source, language) = (view.cube.facts(), &view.snapshot.catalog.language);
        let own = source.schema.columns.fields();
        let names: Vec<_> = keys.iter().map(|(key, _)| key.human_display().to_string()).collect();
        let added = names.iter().zip(&keys).map(|(name, (_, value))| (name.as_str(), value.data_type.clone()));
        let columns = own.iter().map(|field| (field.name().as_str(), field.data_type().clone())).chain(added);
        let Ok(table) = Table::new(source.schema.name()).with_columns(columns) else { return Ok(None) };
        let (schema, mut snapshot) = (table.into_schema(language)?, view.snapshot.clone());
        snapshot.tables[source.table] = Arc::new(TableState::empty(schema.clone()));
        let cube = CubeModel::plain(&schema, &snapshot.schemas(), language)?;
        let placed = |((key, value), column)| ((key, Attribute::Column { source: 0, column }), value);
        let (keys, values) = keys.into_iter().zip(own.len()..).map(placed).unzip();
        Ok(Some(Self { cube, snapshot, keys, values }))
    }

    /// Gives it the rows of `view`, and holds `bytes` for their new columns and codes.
    pub fn fill(&mut self, view: &View, bytes: usize) -> Result<Reservation> {
        let (table, memory) = (view.cube.facts().table, view.budget.reserve(bytes)?);
        let widen = |Part { segment, removed }: &Part| {
            let mut columns = segment.columns.clone();
            for value in &self.values {
                let inputs = view.fact_columns(segment, &value.inputs)?;
                columns.push(Stored::derive(value, &inputs, segment.rows(), view.budget, |_| Ok(()))?);
            }
            Ok(Part { segment: Arc::new(segment.with_columns(columns)), removed: removed.clone() })
        };
        let parts = view.snapshot.table(table).parts.iter().map(widen).collect::<Result<_>>()?;
        self.snapshot.tables[table] = Arc::new(TableState { parts, ..self.snapshot.table(table).fork() });
        Ok(memory)
    }
}
