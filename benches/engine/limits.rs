//! What a limit costs a query that passes it, and how soon it stops one that doesn't.

use ashlar_cube::{GetAggregatesQuery, QueriesResultLimit, Session};
use criterion::Criterion;

use crate::queries::{revenue, time};

pub fn bench(criterion: &mut Criterion, session: &Session) {
    for (name, query) in
        [("dense", revenue(["customer", "department", "year"])), ("sparse", revenue(["customer", "product", "day"]))]
    {
        let locations = session.execute(&query).expect("the query passes").stats().locations;
        let at = |max| query.clone().with_context_value(QueriesResultLimit::with_limit(max, max));
        let group = format!("limits/{name}");
        time(criterion, &group, session, &[("none", query.clone()), ("exact", at(locations))]);
        let too_low = [("stopped at 1%", at(locations / 100)), ("stopped at the last", at(locations - 1))];
        time_stopped(criterion, &group, session, &too_low);
    }
}

fn time_stopped(criterion: &mut Criterion, group: &str, session: &Session, queries: &[(&str, GetAggregatesQuery)]) {
    let mut group = criterion.benchmark_group(group);
    for (name, query) in queries {
        group.bench_function(*name, |bencher| {
            bencher.iter(|| session.execute(query).expect_err("the limit is too low"))
        });
    }
    group.finish();
}
