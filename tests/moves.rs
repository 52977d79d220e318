//! The functions that read a measure elsewhere in the cube, on rows few enough to add up by eye.

use std::sync::{Arc, LazyLock};

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Cube, Engine, Error, QueriesResultLimit, RetrievalKind, Table};

use crate::check::{Fixture, Folder, assert_error, by, refusal, total};

/// Each loan is a power of ten or twice one, so a sum shows its parts. Nothing is lent in February 2024.
static LIBRARY: LazyLock<Fixture> = LazyLock::new(|| {
    Fixture::new(
        "tables.loans.source = 'loans.csv'

         [cubes.loans]
         single_level_dimensions = ['desk']
         dimensions.time.calendar = { date = 'lent_on', levels = ['year', 'quarter', 'month', 'day'] }
         dimensions.books.shelves = { levels = ['wing', 'subject'] }
         measures.lent = 'sum(books)'",
        &[(
            "loans.csv",
            "lent_on,    wing, subject, desk,  books
             2023-12-31, east, art,     front, 1
             2024-01-29, east, law,     back,  2
             2024-01-31, west, art,     front, 10
             2024-03-29, east, art,     back,  20
             2024-03-31, west, maps,    front, 100
             2024-04-30, west, ,        front, 200",
        )],
    )
});

/// A cube with one date hierarchy, over rows of `seen` and `n`. `calendar` is the rest of that hierarchy's keys.
fn diary(calendar: &str, rows: &str) -> Fixture {
    let model = format!(
        "tables.diary.source = 'diary.csv'
         cubes.diary.measures.events = 'sum(n)'
         cubes.diary.dimensions.time.calendar = {{ date = 'seen', {calendar} }}"
    );
    Fixture::new(&model, &[("diary.csv", &format!("seen, n\n{rows}"))])
}

#[test]
fn a_null_member_has_a_parent_and_a_rank_but_is_no_step() {
    let measures =
        ["parent(lent, shelves) as up", "rank(lent, shelves) as place", "shift(lent, subject, -1) as before"];
    LIBRARY.check(
        by(["subject"]).measures(measures).measures(["cumulative(sum(lent), shelves) as running"]),
        "wing, subject, up,  place, before, running
         east, art,     23,  1,     null,   21
         east, law,     23,  2,     21,     23
         west, art,     310, 3,     2,      33
         west, maps,    310, 2,     10,     133
         west, null,    310, 1,     null,   null",
    );
}

#[test]
fn a_location_that_no_member_has_is_empty_and_can_be_left_again() {
    let measures = ["shift(count(*), wing, 1) as there", "shift(shift(lent, wing, -1), wing, 1) as back"];
    LIBRARY.check(
        by(["subject"]).filter("wing = 'east'").measures(measures),
        "wing, subject, there, back
         east, art,     1,     21
         east, law,     0,     2",
    );
    LIBRARY.check(
        total(["at(count(*), desk, 'roof') as none", "at(shift(count(*), desk, -1), desk, 'roof') as stepless"]),
        "none, stepless \n 0, null",
    );
}

#[test]
fn at_extends_a_path_by_one_level_and_is_a_condition_further_down() {
    let measures = ["at(parent(lent, shelves), subject, 'art') as up", "at(lent, subject, 'art') as art"];
    LIBRARY.check(
        by(["wing"]).measures(measures).with_subtotals(),
        "wing, up,   art, _grouping
         null, null, 31,  1
         east, 23,   21,  0
         west, 310,  10,  0",
    );
}

#[test]
fn a_day_keeps_its_number_even_in_a_month_that_lacks_it() {
    LIBRARY.check(
        by(["day"])
            .filter("month = 3")
            .measures(["shift(count(*), month, -1) as one", "shift(lent, month, -2) as two"]),
        "year, quarter, month, day, one, two
         2024, 1,       3,     29,  0,   2
         2024, 1,       3,     31,  0,   10",
    );
}

#[test]
fn a_condition_on_the_date_is_held_within_the_month_that_it_moves_to() {
    // Three months on, 31 January is 30 April.
    LIBRARY.check(
        by(["month"]).filter("lent_on = '2024-04-30'").measures(["shift(lent, month, -3) as january"]),
        "year, quarter, month, january \n 2024, 2, 4, 10",
    );
}

#[test]
fn unfiltered_takes_the_date_column_for_part_of_its_calendar() {
    let query = total(["unfiltered(lent, calendar) as ever"]).filter("lent_on > '2024-04-01' and desk = 'front'");
    LIBRARY.check(query, "ever \n 311");
}

#[test]
fn across_several_levels_the_first_named_decides_the_order() {
    let measures = ["across(last(lent), desk, wing) as by_desk", "across(first(lent), desk, year) as by_desk_too"];
    LIBRARY.check(
        total(measures).measures(["across(first(lent), year, desk) as by_year"]),
        "by_desk, by_desk_too, by_year \n 310, 22, 1",
    );
}

#[test]
fn a_condition_on_months_follows_a_shift_by_quarters() {
    LIBRARY.check(
        by(["quarter"]).filter("month = 4").measures(["lent", "shift(lent, quarter, -1) as january"]),
        "year, quarter, lent, january \n 2024, 2, 200, 12",
    );
}

#[test]
fn weeks_step_through_a_53rd() {
    diary("levels = ['iso_year', 'iso_week']", "2020-12-21, 1 \n 2021-01-03, 2 \n 2021-01-04, 4").check(
        by(["iso_week"]).measures(["shift(events, iso_week, -1) as before", "shift(count(*), iso_year, 1) as later"]),
        "iso_year, iso_week, before, later
         2020,     52,       null,   0
         2020,     53,       1,      0
         2021,     1,        2,      null",
    );
}

#[test]
fn an_hour_that_the_clocks_skip_is_no_step_and_one_that_they_repeat_is_one() {
    let hours = "time_zone = 'Europe/Madrid', levels = ['year', 'month', 'day', 'hour']";
    let query = || by(["hour"]).measures(["shift(events, hour, -1) as before"]);
    diary(hours, "2024-03-31T00:30:00Z, 1 \n 2024-03-31T01:30:00Z, 2").check(
        query(),
        "year, month, day, hour, before
         2024, 3,     31,  1,    null
         2024, 3,     31,  3,    1",
    );
    diary(hours, "2024-10-27T00:30:00Z, 1 \n 2024-10-27T01:30:00Z, 2 \n 2024-10-27T02:30:00Z, 4").check(
        query(),
        "year, month, day, hour, before
         2024, 10,    27,  2,    null
         2024, 10,    27,  3,    3",
    );
}

#[test]
fn the_default_slice_is_lifted_by_moving_but_not_by_unfiltered() {
    let stock = Fixture::new(
        "tables.counts.source = 'counts.csv'
         cubes.counts.dimensions.time.takes = { levels = ['take'], slicing = true }
         cubes.counts.measures.held = 'sum(n)'",
        &[("counts.csv", "take, n \n 1, 1 \n 2, 10 \n 3, 100")],
    );
    let measures = ["unfiltered(held) as same", "shift(held, take, -1) as before", "at(held, take, 1) as opening"];
    stock.check(
        total(measures).measures(["moving(avg(held), takes, 2) as mean", "parent(held, takes) as up"]),
        "same, before, opening, mean, up \n 100, 10, 1, 55.0, null",
    );
}

#[test]
fn with_no_facts_the_grand_total_still_has_its_row() {
    let measures = ["across(count(lent), desk) as desks", "total(count(*)) as none", "unfiltered(lent) as every"];
    LIBRARY.check(total(measures).filter("books < 0"), "desks, none, every \n 0, 0, 333");
}

#[test]
fn the_median_of_a_lone_null_is_null() {
    let query = total(["across(median(nullif(lent, 1)), year) as middle"]).filter("year = 2023");
    LIBRARY.check(query, "middle \n null");
}

#[test]
fn steps_and_widths_may_be_parameters_and_of_any_size() {
    let measures = ["shift(lent, year, $n) as far", "moving(sum(lent), calendar, 9223372036854775807) as wide"];
    for n in [i64::MIN, i64::MAX] {
        LIBRARY.check(
            by(["year"]).measures(measures).param("n", n),
            "year, far, wide \n 2023, null, 1 \n 2024, null, 333",
        );
    }
}

#[test]
fn a_window_overflows_only_if_its_own_sum_does() {
    let most = i64::MAX;
    let years = diary("levels = ['year']", &format!("2021-01-01, {most} \n 2022-01-01, -1 \n 2023-01-01, {most}"));
    years.check(
        by(["year"]).measures(["moving(sum(events), calendar, 2) as pair"]),
        &format!("year, pair \n 2021, {most} \n 2022, {0} \n 2023, {0}", most - 1),
    );
    years.check_error(by(["year"]).measures(["cumulative(sum(events), calendar) as all"]), "overflow", &[]);
}

#[test]
fn a_faulty_call_says_what_is_wrong() {
    let cases: &[(&str, &[&str])] = &[
        ("parent(lent)", &["parent", "hierarchy"]),
        ("parent(lent, attic)", &["attic", "shelves"]),
        ("total()", &["total"]),
        ("at(lent, wing)", &["at", "value"]),
        ("at(lent, wing, lent)", &["constant"]),
        ("at(lent, year, 'soon')", &["soon"]),
        ("shift(lent, decade, 1)", &["decade", "year"]),
        ("shift(lent, year, 1.5)", &["shift"]),
        ("shift(lent, year, null)", &["shift"]),
        ("cumulative(lent, calendar)", &["cumulative", "sum"]),
        ("cumulative(sum(lent), calendar, wing)", &["wing", "calendar"]),
        ("cumulative(sum(books), calendar)", &["books"]),
        ("moving(sum(lent), calendar, 0)", &["moving"]),
        ("moving(bit_or(lent), calendar, 2)", &["median"]),
        ("across(sum(lent))", &["across", "level"]),
        ("across(sum(distinct lent), desk)", &["across"]),
        ("across(quantile_cont(lent, 2), desk)", &["quantile_cont"]),
        ("across(sum(min(wing)), desk)", &["text"]),
        ("rank(lent)", &["rank", "hierarchy"]),
        ("sum(parent(lent, shelves))", &["parent"]),
    ];
    for (call, words) in cases {
        println!("{call}");
        LIBRARY.check_error(by(["month"]).measures([*call]), "query", words);
    }
    LIBRARY.check_error(by(["month"]).filter("total(lent) > 1"), "query", &["total"]);
}

#[test]
fn a_faulty_call_in_a_model_keeps_it_from_opening() {
    let cases: &[(&str, &[&str])] = &[
        ("a = 'parent(count(*), attic)'", &["attic"]),
        ("a = 'cumulative(count(*) + 1, n)'", &["cumulative"]),
        ("a = 'shift(b, n, 1)', b = 'across(sum(a), n)'", &["a", "b", "cycle"]),
    ];
    for (measures, words) in cases {
        let model = format!(
            "tables.t.source = 't.csv' \n cubes.t = {{ single_level_dimensions = ['n'], measures = {{ {measures} }} }}"
        );
        assert_error(&refusal(Folder::new(&model, &[("t.csv", "n \n 1")]).builder()), "model", words);
    }
}

#[test]
fn a_plan_of_more_than_10_000_retrievals_is_refused() {
    // Each measure reads the one before it under two more conditions, so the filters double at each step.
    let mut model = "tables.t.source = 't.csv' \n [cubes.t] \n context.memory_limit = '64MiB'".to_owned();
    model += "\n measures.m0 = 'count(*)'";
    let columns: Vec<_> = (1..=40).map(|step| format!("c{step}")).collect();
    for step in 1..=40 {
        let at = |value| format!("at(m{}, c{step}, {value})", step - 1);
        model += &format!("\n dimensions.d.h{step}.levels = [{{ name = 'top{step}', from = 'n' }}, 'c{step}']");
        model += &format!("\n measures.m{step} = '{} + {}'", at(0), at(1));
    }
    let rows = format!("n,{} \n 1{}", columns.join(","), ",1".repeat(40));
    let session = Folder::new(&model, &[("t.csv", &rows)]).builder().open().unwrap().session();
    assert_eq!(session.execute(&total(["m3"])).unwrap().row_count(), 1);
    assert_error(&session.execute(&total(["m40"])).unwrap_err(), "query", &["10,000", "retrievals"]);
}

#[test]
fn a_calendar_steps_over_at_most_10_million_periods() {
    let ages = diary("levels = ['year', 'month', 'day', 'hour']", "1000-01-01T00:00:00Z, 1 \n 2200-01-01T00:00:00Z, 2");
    ages.check(by(["year"]).measures(["shift(events, year, -1200) as then"]), "year, then \n 1000, null \n 2200, 1");
    ages.check_error(by(["hour"]).measures(["shift(events, hour, -1)"]), "query", &["10", "periods"]);
}

#[test]
fn when_four_rows_break_the_limit_the_error_says_which_measure_needed_more_and_why() {
    let column = |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..100_001).map(value))) as ArrayRef;
    let rows = RecordBatch::try_from_iter([("zone", column(|row| row % 4)), ("ticket", column(|row| row))]).unwrap();
    let cube = Cube::builder("fares")
        .with_single_level_dimensions(["zone", "ticket"])
        .with_measure("rides", "count(*)")
        .with_measure("busiest", "across(max(rides), ticket)")
        .with_shared_context_value(QueriesResultLimit::default_limit());
    let builder = Engine::builder().with_table(Table::from_batches("fares", [rows]));
    let session = builder.with_cube(cube.build().unwrap()).open().unwrap().session();

    assert_eq!(session.execute(&by(["zone"]).measures(["rides"])).unwrap().row_count(), 4);
    let error = session.execute(&by(["zone"]).measures(["rides", "busiest"])).unwrap_err();
    assert_error(
        &error,
        "result_size",
        &["100,000", "ticket (100,001 members)", "busiest", "across(max(rides), ticket)"],
    );
    let Error::RetrievalResultSize(error) = error else { unreachable!("its kind is `result_size`") };
    assert_eq!((error.kind, error.measures), (RetrievalKind::Facts, vec!["busiest".into()]));
    assert!(error.advice.iter().all(|line| !line.contains("group by ticket")), "{:?}", error.advice);
}
