//! Queries, from those that are all planning to those that are all grouping.

use ashlar_cube::{GetAggregatesQuery, Session, level};
use criterion::{Criterion, SamplingMode};

use crate::sales::Sales;

/// Revenue by `levels`.
pub fn revenue<const N: usize>(levels: [&str; N]) -> GetAggregatesQuery {
    GetAggregatesQuery::default().by(levels).measures(["revenue"])
}

/// Times each named query, as one group.
pub fn time(criterion: &mut Criterion, group: &str, session: &Session, queries: &[(&str, GetAggregatesQuery)]) {
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat);
    for (name, query) in queries {
        group.bench_function(*name, |bencher| bencher.iter(|| session.execute(query).expect("the query passes")));
    }
    group.finish();
}

/// On one block of facts, a query's time is its fixed cost.
pub fn overhead(criterion: &mut Criterion) {
    let queries = [
        ("total", revenue([])),
        ("filtered", revenue(["region"]).filter(level("year").eq(2024))),
        ("arithmetic", revenue(["year"]).measures(["revenue / orders as mean"]).with_subtotals()),
    ];
    time(criterion, "overhead", &Sales::generate(1_000).open().session(), &queries);
}

pub fn filtered(criterion: &mut Criterion, session: &Session) {
    let rebate = GetAggregatesQuery::default().measures(["sum(cents * discount) as rebate"]);
    let queries = [
        ("top levels", revenue(["year", "brand"]).filter("category = 'category 7' and region = 'region 2'")),
        ("deep level", revenue(["month"]).filter(level("city").is_in(["city 3", "city 140"]))),
        ("columns", rebate.filter("year = 2023 and discount between 1 and 3 and quantity < 25")),
        ("either", revenue(["channel"]).filter("country = 'country 4' or quantity > 47")),
        ("function", revenue(["channel"]).filter("sqrt(kilos) > 5")),
    ];
    time(criterion, "filtered", session, &queries);
}

pub fn pivot(criterion: &mut Criterion, session: &Session) {
    let plain = ["orders", "avg(kilos) as mean", "min(cents) as least", "max(cents) as most"];
    let queries = [
        ("two levels", revenue(["year", "country"])),
        ("five measures", revenue(["category", "channel"]).measures(plain)),
        ("subtotals", revenue(["month", "country"]).with_subtotals()),
        ("distinct", revenue(["year", "country"]).measures(["count(distinct customer) as buyers"])),
        ("median", revenue(["category"]).measures(["median(cents) as middle"])),
        ("datafusion", revenue(["category"]).measures(["regr_slope(cents, quantity) as slope"])),
    ];
    time(criterion, "pivot", session, &queries);
}

pub fn large(criterion: &mut Criterion, session: &Session) {
    let queries = [
        ("customers", revenue(["customer"])),
        ("top customers", revenue(["customer"]).order_by(["revenue desc"]).top(10)),
        ("dense", revenue(["customer", "department", "year"])),
        ("sparse", revenue(["customer", "product", "day"])),
    ];
    time(criterion, "large", session, &queries);
}
