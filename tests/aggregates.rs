//! The kernel's aggregates and DataFusion's, at points and at totals.

use crate::check::{Fixture, by, total};
use crate::rides::RIDES;

/// `aggregate` has these values over all rides, Bergen's and Oslo's.
#[track_caller]
fn check(aggregate: &str, [all, bergen, oslo]: [&str; 3]) {
    RIDES.check(
        by(["city"]).measures([format!("{aggregate} as it")]).with_subtotals(),
        &format!("city, it, _grouping \n null, {all}, 1 \n Bergen, {bergen}, 0 \n Oslo, {oslo}, 0"),
    );
}

#[test]
fn plain_aggregates_skip_nulls() {
    check("count(*)", ["6", "3", "3"]);
    check("count(stops)", ["5", "2", "3"]);
    check("sum(stops)", ["11", "8", "3"]);
    check("avg(stops)", ["2.2", "4.0", "1.0"]);
    check("min(stops)", ["0", "4", "0"]);
    check("max(rider)", ["O'Dea", "O'Dea", "Bo"]);
    check("min(taken_on)", ["2023-03-05", "2024-03-30", "2023-03-05"]);
}

#[test]
fn a_total_comes_from_the_facts_and_not_from_its_children() {
    check("count(distinct rider)", ["3", "3", "2"]);
    check("count(distinct pass)", ["2", "2", "2"]);
    check("median(minutes)", ["6.0", "16.0", "2.0"]);
    check("quantile_cont(minutes, 0.25)", ["2.5", "12.0", "1.5"]);
    check("var(stops)", ["3.2", "0.0", "1.0"]);
    check("sum(minutes) / count(stops)", ["12.6", "28.0", "2.33333333333"]);
}

#[test]
fn distinct_counts_each_value_once() {
    check("sum(distinct stops)", ["7", "4", "3"]);
    check("avg(distinct stops)", ["1.75", "4.0", "1.0"]);
    check("count(distinct stops % 2)", ["2", "1", "2"]);
}

#[test]
fn an_aggregates_filter_keeps_the_row() {
    check("count(*) filter (where year = 2023)", ["2", "0", "2"]);
    check("sum(minutes) filter (where stops < 2)", ["6", "null", "6"]);
    check("count(distinct rider) filter (where pass <> 'annual')", ["2", "1", "1"]);
    check("bit_or(minutes) filter (where city = 'Oslo')", ["7", "null", "7"]);
}

#[test]
fn datafusions_aggregates_work_and_merge() {
    check("bool_and(stops > 0)", ["false", "true", "false"]);
    check("bit_xor(stops)", ["3", "0", "3"]);
    check("approx_distinct(rider)", ["3", "3", "2"]);
    check("regr_slope(seconds, minutes)", ["60.0", "60.0", "60.0"]);
    check("var_pop(stops)", ["2.56", "0.0", "0.666666666667"]);
}

#[test]
fn an_ordered_aggregate_follows_its_own_order() {
    check("string_agg(rider, '/' order by minutes desc)", ["Bo/Ada/O'Dea/Ada/Bo/Ada", "Bo/Ada/O'Dea", "Ada/Bo/Ada"]);
    check("first_value(minutes order by taken_on desc)", ["32", "32", "4"]);
}

#[test]
fn over_no_facts_counts_are_zero_and_the_rest_are_null() {
    RIDES.check(
        total([
            "count(stops) as a",
            "avg(stops) as b",
            "median(stops) as c",
            "stddev(stops) as d",
            "bool_or(true) as e",
        ])
        .filter("minutes < 0"),
        "a, b,    c,    d,    e
         0, null, null, null, null",
    );
}

#[test]
fn spread_is_right_far_from_zero_and_null_where_undefined() {
    let readings = Fixture::flat(
        "",
        "meter, x,            y
         far,   1000000000.5, 3
         far,   1000000001.5, 2
         far,   1000000002.5, 1
         lone,  7.5,          1",
    );
    readings.check(
        by(["meter"]).measures(["round(stddev(x), 5) as spread", "round(corr(x - 1000000000, y), 5) as link"]),
        "meter, spread, link
         far,   1.0,    -1.0
         lone,  null,   null",
    );
}

#[test]
fn scalar_functions_and_case_work_inside_and_outside() {
    check("sum(case when pass = 'annual' then minutes else 0 end)", ["21", "16", "5"]);
    check("sum(coalesce(stops, 100))", ["111", "108", "3"]);
    check("case when ridden > 50 then upper(min(rider)) end", ["ADA", "ADA", "null"]);
    check("sum(1) + 1", ["7", "4", "4"]);
    check("42", ["42", "42", "42"]);
}

#[test]
fn every_aggregate_heeds_distinct() {
    check("bit_xor(distinct stops)", ["7", "4", "3"]);
    check("regr_count(distinct stops, stops)", ["4", "1", "3"]);
    check("covar_pop(distinct stops, stops)", ["2.1875", "0.0", "0.666666666667"]);
    check("stddev(distinct stops)", ["1.70782512766", "null", "1.0"]);
    check("string_agg(distinct rider, '/' order by rider desc)", ["O'Dea/Bo/Ada", "O'Dea/Bo/Ada", "Bo/Ada"]);
    RIDES.check_error(total(["count(distinct *)"]), "query", &["distinct"]);
}

#[test]
fn an_order_counts_only_where_it_can_matter() {
    check("median(minutes order by id)", ["6.0", "16.0", "2.0"]);
    check("count(stops order by id)", ["5", "2", "3"]);
    check("avg(stops order by id)", ["2.2", "4.0", "1.0"]);
    check("bit_or(minutes order by id)", ["63", "56", "7"]);
    check("percentile_cont(0.75) within group (order by minutes desc)", ["2.5", "12.0", "1.5"]);
    check("last_value(minutes order by -minutes)", ["1", "8", "1"]);
    check("nth_value(minutes, 2 order by minutes desc)", ["16", "16", "2"]);
}
