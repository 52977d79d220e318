//! From Arrow batches to an engine that can answer: joining, coding and sorting.

use ashlar_cube::GetAggregatesQuery;
use criterion::{Criterion, SamplingMode, Throughput};

use crate::sales::Sales;

pub fn bench(criterion: &mut Criterion, sales: &Sales) {
    // The first answer is included, so that work put off until then can't pass for a faster load.
    let first = GetAggregatesQuery::default().by(["region", "department", "year"]).measures(["revenue"]);
    let mut group = criterion.benchmark_group("load");
    group.sampling_mode(SamplingMode::Flat).sample_size(10).throughput(Throughput::Elements(sales.fact_count as u64));
    group.bench_function("star", |bencher| {
        bencher.iter(|| sales.open().session().execute(&first).expect("the query is sound"));
    });
    group.finish();
}
