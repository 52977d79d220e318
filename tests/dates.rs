//! Date hierarchies, and the zones in which they split instants.

use crate::check::{Fixture, by, total};

/// A cube whose `hierarchies` stand in one dimension, over `rows`.
fn calendar(hierarchies: &str, rows: &str) -> Fixture {
    let model = format!(
        "tables.events.source = 'events.csv'
         cubes.events.measures.hits = 'sum(n)'
         [cubes.events.dimensions.time]
         {hierarchies}"
    );
    Fixture::new(&model, &[("events.csv", rows)])
}

#[test]
fn a_date_splits_into_integers_that_no_zone_shifts() {
    let days = calendar(
        "calendar = { date = 'held', time_zone = 'Pacific/Honolulu', levels = ['year', 'quarter', 'month', 'day'] }",
        "held, n \n 2024-02-29, 1 \n 1969-12-31, 2 \n , 4 \n 2024-04-01, 8 \n 1900-03-01, 16",
    );
    days.check(
        by(["day"]).measures(["hits"]),
        "year, quarter, month, day,  hits
         1900, 1,       3,     1,    16
         1969, 4,       12,    31,   2
         2024, 1,       2,     29,   1
         2024, 2,       4,     1,    8
         null, null,    null,  null, 4",
    );
    days.check(total(["hits"]).filter("held between '1969-12-31' and date '2024-02-29'"), "hits \n 3");
}

#[test]
fn an_iso_week_may_lie_in_the_year_before_or_after() {
    let weeks = calendar(
        "weeks = { date = 'held', levels = ['iso_year', 'iso_week'] }",
        "held, n \n 2019-12-29, 1 \n 2019-12-30, 2 \n 2020-12-31, 4 \n 2021-01-03, 8 \n 2021-01-04, 16",
    );
    weeks.check(
        by(["iso_week"]).measures(["hits"]),
        "iso_year, iso_week, hits
         2019,     52,       1
         2020,     1,        2
         2020,     53,       12
         2021,     1,        16",
    );
}

#[test]
fn an_instant_falls_on_the_day_of_its_hierarchys_zone() {
    let instants = calendar(
        "utc = { date = 'held', levels = ['year', 'hour'] }
         nepal = { date = 'held', time_zone = 'Asia/Kathmandu', levels = ['year', { name = 'local', from = 'hour' }] }",
        "held,                        n
         2023-12-31T18:14:59.999999Z, 1
         2023-12-31T18:15:00,         2
         2023-12-31T19:00:00-05:00,   4
         1969-12-31T23:59:59.999999Z, 8",
    );
    instants.check(by(["hour"]).measures(["hits"]), "utc.year, hour, hits \n 1969, 23, 8 \n 2023, 18, 3 \n 2024, 0, 4");
    instants.check(
        by(["local"]).measures(["hits"]),
        "nepal.year, local, hits
         1970,       5,     8
         2023,       23,    1
         2024,       0,     2
         2024,       5,     4",
    );
    instants.check(total(["max(held) as latest"]).filter("time.nepal.year = 2024"), "latest \n 2024-01-01T00:00:00Z");
    instants.check_error(by(["year"]), "query", &["utc.year", "nepal.year"]);
}

#[test]
fn daylight_saving_skips_one_hour_and_merges_two() {
    // In 2024, New York's clocks jumped at 07:00 UTC on 10 March, and fell back at 06:00 UTC on 3 November.
    let nights = calendar(
        "clock = { date = 'held', time_zone = 'America/New_York', levels = ['month', 'day', 'hour'] }",
        "held,                 n
         2024-03-10T06:59:59Z, 1
         2024-03-10T07:00:00Z, 2
         2024-11-03T03:59:59Z, 4
         2024-11-03T05:30:00Z, 8
         2024-11-03T06:30:00Z, 16
         2024-11-03T07:00:00Z, 32",
    );
    nights.check(
        by(["hour"]).measures(["hits"]),
        "month, day, hour, hits
         3,     10,  1,    1
         3,     10,  3,    2
         11,    2,   23,   4
         11,    3,   1,    24
         11,    3,   2,    32",
    );
}
