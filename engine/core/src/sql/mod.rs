//! Read-only SQL over tables and cubes.
//!
//! A [`Statement`] is planned as it was written. Its groupings are then run one by one, the innermost first, each whole
//! and counted, and each gives way to its rows. Only what is left is optimised, so nothing can change a verdict.
//! A grouping runs on the kernel if it can, and otherwise on DataFusion's operators, as the rest does.

mod aliases;
mod api;
mod contenders;
mod expansion;
mod finish;
mod gauge;
mod handover;
mod measure;
mod meter;
mod operators;
mod pages;
mod register;
mod relation;
mod rows;
mod scan;
mod stage;
mod statement;
mod subquery;
mod syntax;
mod using;
mod widened;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use api::{SqlSignature, SqlTable};
use arrow::array::RecordBatch;
use ashlar_kernel::Budget;
use datafusion::logical_expr::LogicalPlan;
pub(crate) use relation::{Relation, Source};
pub(crate) use rows::in_memory;
pub(crate) use statement::Statement;
pub(crate) use syntax::tables_in;

use crate::access::Access;
use crate::cube::View;
use crate::engine::Core;
use crate::exec::Limits;
use crate::expr::Params;
use crate::store::Snapshot;
use crate::{Result, batch};

/// What one statement reads, and what it may spend. DataFusion's tasks each hold it.
struct Reading {
    snapshot: Arc<Snapshot>,
    access: Access,
    budget: Budget,
    rows_scanned: AtomicU64,
}

impl Reading {
    fn new(snapshot: &Arc<Snapshot>, access: &Access, budget: &Budget) -> Arc<Self> {
        let (snapshot, access, budget) = (snapshot.clone(), access.clone(), budget.clone());
        Arc::new(Self { snapshot, access, budget, rows_scanned: 0.into() })
    }

    fn view(&self, source: Source) -> Result<View<'_>> {
        let catalog = &self.snapshot.catalog;
        let cube = match source {
            Source::Table(table) => {
                self.access.check_unrestricted("read tables").map(|()| &catalog.plain_cubes[table])?
            }
            Source::Cube(cube) => &catalog.cubes[cube],
        };
        View::new(cube, &self.snapshot, &self.budget).under(&self.access)
    }
}

/// Runs a plan over the tables of a snapshot, under no location limit. Its columns come in Ashlar's own types.
pub(crate) fn run(
    plan: LogicalPlan,
    core: &Core,
    snapshot: &Arc<Snapshot>,
    budget: &Budget,
) -> Result<Vec<RecordBatch>> {
    let (reading, limits) = (Reading::new(snapshot, &Access::default(), budget), Limits::default());
    let outcome: Result<_> = crate::runtime::with_deep_stack(|| {
        let plan = crate::expr::type_plan(plan, &[])?;
        let rest = stage::Stages::new(core, &reading, &limits, &Params::NONE).run(plan)?;
        let schema = operators::normal_schema(rest.schema());
        finish::rows_of(rest, &reading)?.iter().map(|rows| batch::retyped(rows, &schema)).collect()
    });
    outcome.map_err(|error| limits.blame(error, budget, core))
}
