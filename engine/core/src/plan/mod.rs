//! From a query to its retrievals. The plan is what `explain` prints, and what the limits count.

mod cubes;
mod measure;
mod query;

use std::sync::Arc;

use ashlar_dsl::GetAggregatesQuery;
pub(crate) use cubes::bind_cubes;
pub(crate) use measure::{Measure, Term};
pub(crate) use query::BoundQuery;

use crate::Result;
use crate::cube::{Attribute, Condition, View};
use crate::expr::{Aggregate, Language};

pub(crate) struct Plan {
    pub query: BoundQuery,
    /// Each comes after the one that it is made from.
    pub retrievals: Vec<Retrieval>,
}

pub(crate) struct Retrieval {
    /// The deepest level of each hierarchy that it groups by.
    pub keys: Vec<Attribute>,
    pub conditions: Vec<Arc<Condition>>,
    pub aggregates: Vec<Arc<Aggregate<Attribute>>>,
    /// The names of the query's measures that need it.
    pub measures: Vec<String>,
    /// A finer retrieval whose states it merges, in place of a scan.
    pub finer: Option<usize>,
}

impl Plan {
    pub fn new(query: &GetAggregatesQuery, view: &View, language: &Language) -> Result<Self> {
        let query = BoundQuery::bind(query, view, language)?;
        let aggregates = Measure::aggregates(query.measures.iter().map(|(_, measure)| measure).chain(&query.having));
        let mut retrievals: Vec<Retrieval> = Vec::new();
        for keys in &query.groupings {
            let finer = retrievals.iter().rposition(|other| refines(&other.keys, keys));
            let (conditions, aggregates) = (query.conditions.clone(), aggregates.clone());
            let measures = query.measures.iter().map(|(name, _)| name.clone()).collect();
            retrievals.push(Retrieval { keys: keys.clone(), conditions, aggregates, measures, finer });
        }
        Ok(Self { query, retrievals })
    }
}

/// Whether each location of `fine` lies within one of `coarse`.
fn refines(fine: &[Attribute], coarse: &[Attribute]) -> bool {
    coarse.iter().all(|key| fine.iter().any(|own| own.decides(*key)))
}
