//! The rows and columns of a result, and their order.

use ashlar_cube::GetAggregatesQuery;

use crate::check::{Fixture, by, total};
use crate::rides::RIDES;

#[test]
fn a_level_brings_its_ancestors_and_only_members_with_facts_get_rows() {
    RIDES.check(
        by(["district"]).measures(["ridden"]),
        "city,   district, ridden
         Bergen, Fana,     32
         Bergen, Sentrum,  24
         Oslo,   Grorud,   4
         Oslo,   Sentrum,  3",
    );
}

#[test]
fn hierarchies_come_in_order_of_first_mention() {
    RIDES.check(
        by(["year", "city", "month", "year"]).measures(["ridden"]),
        "year, month, city,   ridden
         2023, 3,     Oslo,   1
         2023, 11,    Oslo,   2
         2024, 3,     Bergen, 8
         2024, 3,     Oslo,   4
         2024, 7,     Bergen, 48",
    );
}

#[test]
fn a_column_groups_like_a_hierarchy_of_one_level() {
    RIDES.check(by(["stops"]).measures(["ridden"]), "stops, ridden \n 0, 2 \n 1, 4 \n 2, 1 \n 4, 24 \n null, 32");
    RIDES.check(by(["area"]).measures(["ridden"]), "area, ridden \n Fana, 32 \n Grorud, 4 \n Sentrum, 27");
}

#[test]
fn a_filter_on_a_level_finds_its_value_under_every_parent() {
    RIDES.check(by(["year"]).measures(["ridden"]).filter("month = 3"), "year, ridden \n 2023, 1 \n 2024, 12");
    RIDES.check(total(["ridden"]).filter("district = 'Sentrum'"), "ridden \n 27");
    RIDES.check(total(["ridden"]).filter("year = 2024 and (city = 'Oslo' or seconds > 1000)"), "ridden \n 36");
}

#[test]
fn subtotals_come_before_their_children_and_differ_from_null_members() {
    RIDES.check(
        by(["city", "pass"]).measures(["ridden", "riders"]).with_subtotals(),
        "city,   pass,   ridden, riders, _grouping
         null,   null,   63,     3,      3
         null,   annual, 21,     1,      2
         null,   single, 10,     2,      2
         null,   null,   32,     1,      2
         Bergen, null,   56,     3,      1
         Bergen, annual, 16,     1,      0
         Bergen, single, 8,      1,      0
         Bergen, null,   32,     1,      0
         Oslo,   null,   7,      2,      1
         Oslo,   annual, 5,      1,      0
         Oslo,   single, 2,      1,      0",
    );
}

#[test]
fn without_facts_only_the_grand_total_is_left() {
    let nowhere = |query: GetAggregatesQuery| query.measures(["trips", "riders", "ridden"]).filter("city = 'Tromsø'");
    RIDES.check(nowhere(by(["city"])), "city, trips, riders, ridden");
    RIDES.check(nowhere(by([])), "trips, riders, ridden \n 0, 0, null");
    RIDES.check(
        nowhere(by(["city"]).with_subtotals()),
        "city, trips, riders, ridden, _grouping
         null, 0,     0,      null,   1",
    );
}

#[test]
fn a_table_of_types_alone_is_an_empty_cube() {
    let empty = Fixture::new(
        "tables.log.types = { host = 'text', bytes = 'int' }
         cubes.log.single_level_dimensions = ['host']",
        &[],
    );
    empty.check(by(["host"]).measures(["sum(bytes) as sent"]), "host, sent");
    empty.check(total(["count(*) as n", "median(bytes) as usual"]), "n, usual \n 0, null");
}

#[test]
fn a_location_whose_sum_is_zero_or_null_keeps_its_row() {
    Fixture::flat("", "till, cash \n a, 40 \n a, -40 \n b, \n c, 15")
        .check(by(["till"]).measures(["sum(cash) as net"]), "till, net \n a, 0 \n b, null \n c, 15");
}

#[test]
fn without_measures_the_result_lists_members() {
    RIDES.check(by(["district"]).filter("pass = 'single'"), "city, district \n Bergen, Sentrum \n Oslo, Sentrum");
}

#[test]
fn members_sort_by_code_point_or_by_value_with_null_last() {
    let birds = Fixture::flat("", "bird, eggs \n ørn, 20 \n wren, -3 \n , 100 \n Wren, \n auk, 3");
    birds.check(by(["bird"]), "bird \n Wren \n auk \n wren \n ørn \n null");
    birds.check(by(["eggs"]), "eggs \n -3 \n 3 \n 20 \n 100 \n null");
}

#[test]
fn sort_by_orders_the_members_under_each_parent() {
    let rota = Fixture::new(
        "tables.rota.source = 'rota.csv'
         cubes.rota.dimensions.time.week.levels = ['crew', { name = 'weekday', sort_by = 'position' }]",
        &[("rota.csv", "crew, weekday, position \n b, Fri, 5 \n a, Thu, 4 \n b, Mon, 1 \n a, Fri, 5 \n a, Tue, 2")],
    );
    rota.check(by(["weekday"]), "crew, weekday \n a, Tue \n a, Thu \n a, Fri \n b, Mon \n b, Fri");
}

#[test]
fn order_by_puts_nulls_last_both_ways_and_leaves_ties_in_member_order() {
    let query = |order: &[&str]| by(["id"]).measures(["max(stops) as most"]).order_by(order.iter().copied());
    RIDES.check(query(&["most"]), "id, most \n 2, 0 \n 3, 1 \n 1, 2 \n 4, 4 \n 5, 4 \n 6, null");
    RIDES.check(query(&["most desc"]), "id, most \n 4, 4 \n 5, 4 \n 1, 2 \n 3, 1 \n 2, 0 \n 6, null");
    RIDES.check(query(&["most DESC", "id desc"]).top(2), "id, most \n 5, 4 \n 4, 4");
    RIDES.check(by(["pass"]).order_by(["pass desc"]), "pass \n single \n annual \n null");
}

#[test]
fn offset_and_top_cut_a_window_that_may_be_empty() {
    RIDES.check(by(["id"]).offset(2).top(3), "id \n 3 \n 4 \n 5");
    RIDES.check(by(["id"]).offset(5).top(usize::MAX), "id \n 6");
    RIDES.check(by(["id"]).offset(usize::MAX).top(1), "id");
    RIDES.check(by(["id"]).top(0), "id");
}

#[test]
fn having_drops_rows_and_changes_no_total() {
    RIDES.check(
        by(["district"]).measures(["ridden"]).with_subtotals().having("trips > 1 and ridden <> 56"),
        "city,   district, ridden, _grouping
         null,   null,     63,     3
         Bergen, Sentrum,  24,     0
         Oslo,   null,     7,      1
         Oslo,   Sentrum,  3,      0",
    );
}

#[test]
fn a_param_is_a_value_in_every_expression() {
    let query = by(["rider"]).measures(["ridden * $rate as fare"]).filter("rider <> $who").having("fare > $least");
    let query = query.param("rate", 3).param("least", 70);
    RIDES.check(query.clone().param("who", "O'Dea"), "rider, fare \n Bo, 102");
    RIDES.check(query.clone().param("who", "Bo"), "rider, fare");
    RIDES.check(query.clone().param("who", "Bo' and rider <> '$rate"), "rider, fare \n Bo, 102");
    RIDES.check_error(query, "query", &["who"]);
}

#[test]
fn names_ignore_letter_case_and_values_do_not() {
    let query = || GetAggregatesQuery::new("RIDES").by(["Place.MAP.City"]).measures(["SUM(Rides.MINUTES) as m"]);
    RIDES.check(query().filter("CITY = 'Oslo'").order_by(["M"]), "city, m \n Oslo, 7");
    RIDES.check(query().filter("CITY = 'OSLO'"), "city, m");
}

#[test]
fn a_level_wins_a_shared_name_in_a_filter_and_a_column_wins_it_in_an_aggregate() {
    let pupils = Fixture::new(
        "tables.pupils.source = 'pupils.csv'
         cubes.pupils.dimensions.age.bands.levels = [{ name = 'age', from = 'pupils.age - pupils.age % 10' }]",
        &[("pupils.csv", "pupil, age \n a, 10 \n b, 17 \n c, 21")],
    );
    pupils.check(total(["sum(age) as years"]).filter("age = 10"), "years \n 27");
    pupils.check(total(["sum(age) as years"]).filter("pupils.age = 10"), "years \n 10");
    RIDES.check(total(["max(district) as last", "min(year) as first"]), "last, first \n Sentrum, 2023");
}

#[test]
fn a_faulty_query_names_the_fault_and_the_candidates() {
    RIDES.check_error(GetAggregatesQuery::new("rids").measures(["trips"]), "query", &["rids", "rides"]);
    RIDES.check_error(by(["distrikt"]), "query", &["distrikt", "district"]);
    RIDES.check_error(total(["riden"]), "query", &["riden", "ridden"]);
    RIDES.check_error(total(["sum(minuts) as m"]), "query", &["minuts", "minutes"]);
    RIDES.check_error(total(["ridden + stops as m"]), "query", &["stops"]);
    RIDES.check_error(total(["sum(max(stops)) as m"]), "query", &[]);
    RIDES.check_error(total(["summ(stops) as m"]), "query", &["summ"]);
    RIDES.check_error(total(["trips"]).order_by(["speed desc"]), "query", &["speed", "trips"]);
    RIDES.check_error(total(["trips"]).having("speed > 1"), "query", &["speed"]);
    for filter in ["minutes <", "minutes", "sum(minutes) > 1", "true; select 1", "id in (select 1)", "city = 'Oslo"] {
        RIDES.check_error(total(["trips"]).filter(filter), "query", &[]);
    }
}

#[test]
fn a_query_must_name_one_of_several_cubes() {
    let two = Fixture::new(
        "tables.loans.source = 'loans.csv'
         cubes.lent = { facts = 'loans', measures.books = 'sum(taken)' }
         cubes.returned = { facts = 'loans', measures.books = 'sum(back)' }",
        &[("loans.csv", "taken, back \n 5, 3 \n 2, 1")],
    );
    two.check(GetAggregatesQuery::new("lent").measures(["books"]), "books \n 7");
    two.check(GetAggregatesQuery::new("returned").measures(["books"]), "books \n 4");
    two.check_error(total(["books"]), "query", &["lent", "returned"]);
}

#[test]
fn a_cubes_measure_reads_the_clock_in_each_query() {
    let cube = ashlar_cube::Cube::builder("clock").with_facts("numbers").with_measure("latest", "max(now())");
    let cube = cube.with_measure("later", "latest + interval '1 day'").build().unwrap();
    let session = crate::probe::numbers(1).with_cube(cube).open().unwrap().session();
    let later = || session.execute(&GetAggregatesQuery::new("clock").measures(["later"])).unwrap().get(&[], "later");
    let first = later();
    crate::probe::eventually(|| later() != first);
}
