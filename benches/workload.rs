//! The comparison's queries, read from the files that it reads.

use ashlar_cube::GetAggregatesQuery;
use serde::Deserialize;

#[derive(Deserialize)]
struct Workload {
    query: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    name: String,
    by: Vec<String>,
    measures: Vec<String>,
    r#where: Option<String>,
    paths: Vec<Vec<String>>,
    order_by: Vec<String>,
    top: Option<usize>,
}

/// Each query of a workload's file, with its name.
pub fn queries(text: &str) -> Vec<(String, GetAggregatesQuery)> {
    let workload: Workload = toml::from_str(text).expect("the workload is sound");
    let named_query = |entry: Entry| {
        let mut query = GetAggregatesQuery::default().by(entry.by).measures(entry.measures).order_by(entry.order_by);
        query.filter = entry.r#where.map(Into::into);
        query.subtotals = !entry.paths.is_empty();
        query.top = entry.top;
        (entry.name, query)
    };
    workload.query.into_iter().map(named_query).collect()
}
