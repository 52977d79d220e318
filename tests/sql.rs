//! What SQL statements over tables and cubes mean, and which are refused.

mod differential;
mod embedding;
mod limits;
mod subqueries;

use std::fmt::Debug;
use std::sync::LazyLock;

use ashlar_cube::{Cells, ColumnType, Result, Session, SqlQuery, Value};

use crate::check::{Fixture, header, rows, table, text, unpadded};
use crate::input_sizes::{chain, nested};
use crate::rides::{FILES, MODEL};

/// The rides, with measures that read elsewhere, and two more cubes of the same facts.
static FLEET: LazyLock<Fixture> = LazyLock::new(|| {
    let more = "measures.share = 'ridden / parent(ridden, map)'
        measures.before = 'shift(ridden, year, -1)'
        measures.regardless = 'unfiltered(ridden, calendar)'

        [cubes.yearly]
        facts = 'rides'
        dimensions.time.periods.slicing = true
        dimensions.time.periods.levels = [
            { name = 'year', from = 'extract(year from taken_on)' },
            { name = 'month', from = 'extract(month from taken_on)' },
        ]
        measures.ridden = 'sum(minutes)'

        [cubes.tight]
        facts = 'rides'
        context.intermediate_limit = 2";
    Fixture::new(&format!("{MODEL}{more}"), FILES)
});

/// A session with the defaults and one thread, and one with small segments and several threads.
pub fn two_sessions(fixture: &Fixture) -> impl Iterator<Item = Session> {
    fixture.sessions().step_by(5)
}

/// Each question has its answer: a table, or `error:` with the error's kind and some words of its message.
#[track_caller]
pub fn assert_answers<Q: Debug>(cases: &[(Q, &str)], ask: impl Fn(&Q) -> Result<Cells>) {
    let fault = |(question, wanted): &(Q, &str)| {
        let got = ask(question).map_or_else(|error| format!("error: {} {error}", error.kind()), |cells| table(&cells));
        let agrees = match wanted.split_whitespace().collect::<Vec<_>>()[..] {
            ["error:", kind, ref words @ ..] => {
                got.starts_with(&format!("error: {kind} ")) && words.iter().all(|word| got.contains(word))
            }
            _ => got == unpadded(wanted),
        };
        (!agrees).then(|| format!("{:.300}\nwanted:\n{}got:\n{got:.1000}\n", format!("{question:?}"), unpadded(wanted)))
    };
    let faults: Vec<_> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// The lines of a statement's `EXPLAIN`.
#[track_caller]
pub fn plan(session: &Session, statement: &str) -> String {
    let cells = session.sql(format!("explain {statement}")).unwrap();
    assert_eq!(header(&cells), ["plan"]);
    rows(&cells).iter().map(|line| text(&line[0]) + "\n").collect()
}

#[track_caller]
fn check<Q: Into<SqlQuery> + Clone + Debug>(fixture: &Fixture, cases: &[(Q, &str)]) {
    for session in two_sessions(fixture) {
        assert_answers(cases, |statement| session.sql(statement.clone()));
    }
}

#[test]
fn a_cube_has_a_row_for_each_fact_with_its_levels_and_columns() {
    check(
        &FLEET,
        &[
            (
                "select id, year, month, city, district, area, pass, seconds from cubes.rides where id > 4 order by id",
                "id, year, month, city,   district, area,    pass,   seconds
                 5,  2024, 7,     Bergen, Sentrum,  Sentrum, annual, 960
                 6,  2024, 7,     Bergen, Fana,     Fana,    null,   1920",
            ),
            ("select id from cubes.rides where month = 3 and minutes > dock order by id", "id \n 3 \n 4"),
            ("select id from cubes.rides where taken_on < '2024-01-01' order by id desc limit 1", "id \n 2"),
            ("select rider from cubes.rides where city = 'Tromsø'", "rider"),
            ("select * from docks where dock = 5", "dock, city, area \n 5, Tromsø, Kroken"),
            ("select count(*) as n from public.docks", "n \n 5"),
            ("select city from rides", "error: query city"),
            ("select 1 from cubes.trams", "error: query trams"),
        ],
    );
}

#[test]
fn letter_case_does_not_matter_and_a_result_keeps_its_spelling() {
    let model = "tables.Hives.source = 'hives.csv'
        cubes.Apiary = { facts = 'Hives', single_level_dimensions = ['Site'], measures.Yield = 'sum(\"Honey kg\")' }";
    check(
        &Fixture::new(model, &[("hives.csv", "Site, Honey kg \n North, 1 \n North, 2 \n south, 4")]),
        &[
            ("SELECT * FROM HIVES WHERE SITE = 'south'", "Site, Honey kg \n south, 4"),
            (r#"select sum("HONEY KG") as "All of It" from "hives" where "site" = 'North'"#, "All of It \n 3"),
            ("select count(*) as n from hives where site = 'north'", "n \n 0"),
            (
                "select Site, MEASURE(yield) as Kilos from CUBES.apiary A group by a.SITE order by KILOS desc",
                "Site, Kilos \n south, 4 \n North, 3",
            ),
            ("with Latest as (select max(site) as Name from Hives) select T.Name from LATEST t", "Name \n south"),
        ],
    );
}

#[test]
fn a_result_may_have_a_column_twice() {
    check(
        &FLEET,
        &[
            ("select id, id, r.dock, r.dock from rides r where id = 1 order by id", "id, id, dock, dock \n 1, 1, 1, 1"),
            ("select 1 as N, 2 as N", "N, N \n 1, 2"),
            (
                "select city, * from docks order by city desc limit 1",
                "city, dock, city, area \n Tromsø, 5, Tromsø, Kroken",
            ),
            (
                "select d.*, d.dock, id from docks d join rides on id = d.dock where id = 5",
                "dock, city, area, dock, id \n 5, Tromsø, Kroken, 5, 5",
            ),
            ("select * exclude (city), city from docks where dock = 5", "dock, area, city \n 5, Kroken, Tromsø"),
            (
                "select city, city, count(*) as n from docks group by city order by 3 limit 1",
                "city, city, n \n Tromsø, Tromsø, 1",
            ),
        ],
    );
}

#[test]
fn a_pattern_may_have_an_escape_of_its_own() {
    let statement = r"select '5%' like '5/%' escape '/' as a, '55' like '5/%' escape '/' as b,
                      'a\b/' ilike 'A\_..' escape '.' as c, 'a\b.' ilike 'A\_..' escape '.' as d";
    check(&FLEET, &[(statement, "a, b, c, d \n true, false, false, true")]);
}

#[test]
fn timestamps_are_cut_to_periods_on_the_kernel_or_off_it() {
    let rows = "at,                   n
                1969-12-31T23:59:59Z, 1
                2024-02-29T10:15:00Z, 2
                2024-03-03T10:45:00Z, 4
                2024-03-04T00:00:00Z, 8
                9000-12-31T12:00:00Z, 16
                ,                     32";
    let fixture = Fixture::flat("at = 'timestamp'", rows);
    for (period, filter, days) in [
        ("week", "", "1969-12-29, 1 \n 2024-02-26, 6 \n 2024-03-04, 8 \n 9000-12-29, 16"),
        ("month", "", "1969-12-01, 1 \n 2024-02-01, 2 \n 2024-03-01, 12 \n 9000-12-01, 16"),
        ("QUARTER", "where n > 0", "1969-10-01, 1 \n 2024-01-01, 14 \n 9000-10-01, 16"),
    ] {
        let groups = format!("select date_trunc('{period}', at) as start, sum(n) as n from facts {filter} group by 1");
        let statement = format!("select cast(start as date) as day, n from ({groups}) t order by 1");
        check(&fixture, &[(&statement, &format!("day, n \n {days} \n null, 32"))]);
        let is_on_kernel = |session| plan(&session, &statement).contains("kernel grouping");
        assert!(two_sessions(&fixture).all(|session| is_on_kernel(session) == filter.is_empty()));
    }
}

#[test]
fn the_best_of_many_groups_are_found_among_ties_and_nulls() {
    let session = crate::probe::numbers(70_000).open().unwrap().session();
    let groups = "select id, nullif(sum(amount) % 35000, 7) as n from numbers group by id";
    for (order, ids) in
        [("n desc nulls last, id desc", "id\n69999\n34999\n69998\n"), ("n nulls first, id", "id\n7\n35007\n0\n")]
    {
        let best = session.sql(format!("select id from ({groups}) t order by {order} limit 3")).unwrap();
        assert_eq!(table(&best), ids);
    }
}

#[test]
fn parameters_are_values_and_never_text_of_the_statement() {
    let minutes =
        |condition: &str| SqlQuery::new(format!("select sum(minutes) as it from cubes.rides where {condition}"));
    check(
        &FLEET,
        &[
            (minutes("rider = $who").with_param("who", "O'Dea"), "it \n 8"),
            (minutes("rider = $who").with_param("who", "' or '' = '"), "it \n null"),
            (minutes("rider = $who").with_param("who", Value::Null), "it \n null"),
            (minutes("id between $1 and $2").with_param("1", 2).with_param("2", 3), "it \n 6"),
            (minutes("taken_on >= $since").with_param("since", "2024-07-01"), "it \n 48"),
            (minutes("dock in (select dock from docks where area = $area)").with_param("area", "Fana"), "it \n 32"),
            (minutes("rider = $who"), "error: query who"),
            (SqlQuery::new("select $a, $b, $a + 1").with_param("a", 1).with_param("b", 1), "$a, $b, $a + 1 \n 1, 1, 2"),
            (SqlQuery::new("select id from rides order by id limit $n").with_param("n", 1), "id \n 1"),
            (
                SqlQuery::new("select measure(before) as it from cubes.rides where year = $y").with_param("y", 2024),
                "it \n 3",
            ),
        ],
    );
}

#[test]
fn preparing_gives_the_parameters_and_the_columns() {
    let session = FLEET.engine().session();
    let signature = session.prepare_sql("select rider, count(*) as n from rides where id > $1 group by 1").unwrap();
    assert_eq!(signature.params, [("1".to_string(), Some(ColumnType::Int))]);
    assert_eq!(signature.schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>(), ["rider", "n"]);
}

#[test]
fn grouping_has_the_meaning_that_sql_gives_it() {
    check(
        &FLEET,
        &[
            (
                "select month, sum(minutes) as m from cubes.rides group by month order by 1",
                "month, m \n 3, 13 \n 7, 48 \n 11, 2",
            ),
            (
                "select district, count(distinct rider) as n from cubes.rides group by 1 order by 1",
                "district, n \n Fana, 1 \n Grorud, 1 \n Sentrum, 3",
            ),
            (
                "select pass, grouping(pass) as g, count(distinct rider) as n from cubes.rides
                 group by rollup(pass) order by g, pass",
                "pass, g, n \n annual, 0, 1 \n single, 0, 2 \n null, 0, 1 \n null, 1, 3",
            ),
            (
                "select year, city, grouping(city, year) as g, sum(minutes) as m from cubes.rides
                 group by cube(year, city) order by g, year, city",
                "year, city,   g, m
                 2023, Oslo,   0, 3
                 2024, Bergen, 0, 56
                 2024, Oslo,   0, 4
                 null, Bergen, 1, 56
                 null, Oslo,   1, 7
                 2023, null,   2, 3
                 2024, null,   2, 60
                 null, null,   3, 63",
            ),
            (
                "select city, count(*) as n from cubes.rides group by grouping sets ((city), (city)) order by 1",
                "city, n \n Bergen, 3 \n Bergen, 3 \n Oslo, 3 \n Oslo, 3",
            ),
            (
                "select city, count(*) as n, sum(minutes) as m from cubes.rides where id > 9 group by rollup(city)",
                "city, n, m \n null, 0, null",
            ),
            ("select count(*) as n from cubes.rides where id > 9 group by city", "n"),
            (
                "select minutes > 4 as longer, count(*) filter (where stops = 4) as n from rides group by 1 order by 1",
                "longer, n \n false, 0 \n true, 2",
            ),
            ("select distinct pass from cubes.rides order by 1", "pass \n annual \n single \n null"),
            ("select rider, count(*) from cubes.rides group by city", "error: query rider"),
        ],
    );
}

#[test]
fn measure_reads_a_measure_at_the_groups_location() {
    check(
        &FLEET,
        &[
            (
                "select city, measure(typical) as t, measure(riders) as r, max(stops) as s from cubes.rides
                 where id <> 3 and id <> 4 group by rollup(city) order by 1",
                "city, t, r, s \n Bergen, 24.0, 2, 4 \n Oslo, 1.5, 2, 2 \n null, 12.75, 2, 4",
            ),
            (
                "select district, measure(share) as share from cubes.rides where id not in (3, 5)
                 group by city, district having measure(ridden) > 3 order by 1",
                "district, share \n Fana, 0.8 \n Sentrum, 0.2",
            ),
            (
                "select year, month, measure(before) as b from cubes.rides where year = 2024 group by 1, 2 order by 2",
                "year, month, b \n 2024, 3, 1 \n 2024, 7, null",
            ),
            ("select measure(regardless) as m from cubes.rides where year = 2023 and rider = 'Ada'", "m \n 21"),
            ("select measure(regardless) as m from cubes.rides where year = 2023 or rider = 'Ada'", "m \n 23"),
            ("select measure(ridden) as m from cubes.rides group by month order by 1", "m \n 2 \n 13 \n 48"),
            ("select measure(before) from cubes.rides group by month", "error: query"),
            ("select measure(walked) from cubes.rides", "error: query walked"),
            ("select measure(ridden) from rides", "error: query"),
            ("select measure(ridden) from cubes.rides r join docks d on r.dock = d.dock", "error: query"),
            ("select id from cubes.rides where measure(ridden) > 1", "error: query"),
        ],
    );
}

#[test]
fn measure_stays_in_one_slice_and_a_plain_aggregate_sees_them_all() {
    check(
        &FLEET,
        &[
            ("select measure(ridden) as m, sum(minutes) as s from cubes.yearly", "m, s \n 60, 63"),
            ("select measure(ridden) as m from cubes.yearly where year = 2023", "m \n 3"),
            ("select measure(ridden) as m from cubes.yearly group by year order by year", "m \n 3 \n 60"),
            (
                "select month, measure(ridden) as m from cubes.yearly where year = 2023
                 group by year, rollup(month) order by 1",
                "month, m \n 3, 1 \n 11, 2 \n null, 3",
            ),
            ("select measure(ridden) from cubes.yearly where year > 2000", "error: query"),
            ("select year, measure(ridden) from cubes.yearly group by rollup(year)", "error: query"),
            ("select sum(minutes) as s from cubes.yearly group by rollup(year) order by 1", "s \n 3 \n 60 \n 63"),
        ],
    );
}

#[test]
fn joins_windows_and_subqueries_run_around_a_grouping() {
    check(
        &FLEET,
        &[
            (
                "with used as (select dock, measure(ridden) as m from cubes.rides group by dock)
                 select d.dock, m from docks d left join used u on u.dock = d.dock where d.dock > 2 order by 1",
                "dock, m \n 3, 24 \n 4, 32 \n 5, null",
            ),
            (
                "select d.area, sum(minutes) as m from rides r join docks d using (dock) group by 1 order by 1",
                "area, m \n Fana, 32 \n Grorud, 4 \n Sentrum, 27",
            ),
            (
                "select month, sum(measure(ridden)) over (order by year, month) as so_far from cubes.rides
                 group by year, month order by so_far",
                "month, so_far \n 3, 1 \n 11, 3 \n 3, 15 \n 7, 63",
            ),
            (
                "select rider, rank() over (order by sum(minutes) desc) as place from rides group by 1 order by 2",
                "rider, place \n Bo, 1 \n Ada, 2 \n O'Dea, 3",
            ),
            (
                "with t as (select year, sum(minutes) as m from cubes.rides group by 1)
                 select a.year, a.m - b.m as gain from t a join t b on a.year = b.year + 1",
                "year, gain \n 2024, 57",
            ),
            ("select city from docks except select city from cubes.rides group by city", "city \n Tromsø"),
            (
                "with recursive up(n) as (select min(id) from rides union all select n * 2 from up where n < 4)
                 select minutes from rides join up on id = n order by 1",
                "minutes \n 1 \n 2 \n 8",
            ),
            ("select id from rides where minutes > (select avg(minutes) from cubes.rides) order by 1", "id \n 5 \n 6"),
        ],
    );
}

#[test]
fn a_subtotal_tells_two_names_of_one_column_apart() {
    check(
        &FLEET,
        &[(
            "select a, b from (select city as a, city as b from cubes.rides where id = 1) t group by rollup(a, b) order by 1, 2",
            "a, b \n Oslo, Oslo \n Oslo, null \n null, null",
        )],
    );
}

#[test]
fn timestamps_may_stand_in_values_and_in_a_recursion_and_null_in_a_limit() {
    check(
        &FLEET,
        &[
            (
                "select extract(day from t) as d from (values (timestamp '2026-01-02'), (null)) v(t) order by 1",
                "d \n 2 \n null",
            ),
            (
                "with recursive days as (select timestamp '2026-01-01' as t
                 union all select t + interval '1 day' from days where t < '2026-01-04')
                 select count(*) as n from days",
                "n \n 4",
            ),
            ("select id from rides where id < 3 order by id limit null", "id \n 1 \n 2"),
        ],
    );
}

#[test]
fn arithmetic_and_sums_are_exact_wherever_they_run() {
    let rows = "id, n,                    price
                1,  9223372036854775807,  0.10
                2,  9223372036854775807,  0.25
                3,  -9223372036854775807, 0.10";
    check(
        &Fixture::flat("price = 'decimal(3,2)'", rows),
        &[
            ("select 7 / 2 as a, 7 / 0 as b, 7 % 0 as c", "a, b, c \n 3.5, null, null"),
            ("select id / (id - 1) as q from facts order by id", "q \n null \n 2.0 \n 1.5"),
            ("select cast(3000000000.0 as int) as wide", "wide \n 3000000000"),
            ("select count(*) as n from facts where price = 0.1", "n \n 2"),
            ("select count(*) as n from facts where price <= 0.09 + 0.01", "n \n 2"),
            ("select n + id from facts", "error: overflow"),
            ("select id from facts where n * 2 > 0", "error: overflow"),
            ("select sum(n) as s, sum(price) as p from facts", "s, p \n 9223372036854775807, 0.45"),
            ("select sum(n) as s from facts join (values (1)) one on true", "s \n 9223372036854775807"),
            ("select distinct sum(n) over () as s from facts", "s \n 9223372036854775807"),
            ("select sum(n) from cubes.facts where id < 3", "error: overflow"),
            ("select sum(n) from facts group by id < 3", "error: overflow"),
            ("select sum(n) over (order by id) from facts", "error: overflow"),
            ("select sum(n) over (order by id rows between 1 preceding and current row) from facts", "error: overflow"),
            (
                "select sum(price) over (order by id rows between 1 preceding and current row) as p
                 from facts order by id",
                "p \n 0.10 \n 0.35 \n 0.35",
            ),
            (
                "select sum(id) over (order by id rows between 1 following and 1 following) as s
                 from facts order by id",
                "s \n 2 \n 3 \n null",
            ),
            ("select avg(price) as a, median(id) as m from facts where id < 3 group by id > 0", "a, m \n 0.175, 1.5"),
            ("select avg(price) over (order by id) as a from facts order by id", "a \n 0.1 \n 0.175 \n 0.15"),
        ],
    );
}

#[test]
fn a_value_leaves_a_sliding_window_without_a_trace() {
    let rows = "id, n, x \n 1, 2, 1e300 \n 2, 2, 1 \n 3, 3, 2 \n 4, , 2 \n 5, , ";
    let over = |call: &str| format!("select {call} over (order by id rows 1 preceding) as it from facts order by id");
    check(
        &Fixture::flat("", rows),
        &[
            (over("sum(x)"), "it \n 1e300 \n 1e300 \n 3.0 \n 4.0 \n 2.0"),
            (over("avg(x * x)"), "it \n inf \n inf \n 2.5 \n 4.0 \n 4.0"),
            (over("var_pop(least(x, 1e15))"), "it \n 0.0 \n 2.5e29 \n 0.25 \n 0.0 \n 2.5e29"),
            (over("var_pop(-n)"), "it \n 0.0 \n 0.0 \n 0.25 \n 0.0 \n null"),
            (over("stddev(n)"), "it \n null \n 0.0 \n 0.707106781187 \n null \n null"),
            (over("corr(x, n)"), "it \n null \n null \n 1.0 \n null \n null"),
            (over("sum(distinct x)"), "it \n 1e300 \n 1e300 \n 3.0 \n 2.0 \n 2.0"),
            (over("sum(distinct n)"), "it \n 2 \n 2 \n 5 \n 3 \n null"),
            (over("avg(distinct n)"), "it \n 2.0 \n 2.0 \n 2.5 \n 3.0 \n null"),
            (over("lag(n, 1, 0.0)"), "it \n 0 \n 2 \n 2 \n 3 \n null"),
            (over("lag(n, 1, 0.5)"), "error: query 0.5 int"),
        ],
    );
}

#[test]
fn a_statement_that_writes_names_a_file_or_is_not_one_query_is_refused() {
    let refused = [
        "insert into docks values (6, 'Bodø', 'Rønvik')",
        "update docks set city = 'Bodø'",
        "delete from docks",
        "truncate table docks",
        "drop table docks",
        "create table spare as select 1",
        "create view spare as select 1",
        "create schema spare",
        "select * into spare from docks",
        "with gone as (delete from docks returning dock) select * from gone",
        "explain analyze delete from docks",
        "set datafusion.execution.batch_size = 1",
        "copy docks to 'spare.csv'",
        "create external table spare stored as csv location 'docks.csv'",
        "select * from 'docks.csv'",
        "select * from read_csv('docks.csv')",
        "select 1; delete from docks",
        "select 1; select 2",
        "select from where",
        "",
    ];
    check(&FLEET, &refused.map(|statement| (statement, "error: query")));
    check(&FLEET, &[("select count(*) as n from docks; -- All five are left.", "n \n 5")]);
}

#[test]
fn input_past_a_size_limit_is_an_error_that_names_it() {
    let minutes_where = |condition: String| format!("select sum(minutes) as m from cubes.rides where {condition}");
    let of_length = |bytes: usize| format!("select 1 as one{}", " ".repeat(bytes - "select 1 as one".len()));
    let cube_of =
        |keys| format!("select count(*) from rides group by cube({})", chain(keys, ", ", |n| format!("id + {n}")));
    let cases = [
        (of_length(1 << 20), "one \n 1"),
        (of_length((1 << 20) + 1), "error: query 1 MiB"),
        (minutes_where(nested("abs(", "id", ")", 100) + " = 6"), "m \n 32"),
        (minutes_where(nested("abs(", "id", ")", 129) + " = 6"), "error: query 128"),
        (minutes_where(nested("(", "true", ")", 20_000)), "error: query 128"),
        (minutes_where(chain(100_000, "+", |_| "1".into()) + " = id"), "error: query 128"),
        (minutes_where(chain(1_000, " or ", |n| format!("minutes = {}", n + 5))), "m \n 56"),
        (minutes_where(format!("minutes in ({})", chain(5_000, ", ", |n| (n + 5).to_string()))), "m \n 56"),
        (nested("select * from (", "select 1 as one", ") t", 20), "one \n 1"),
        (nested("select * from (", "select 1 as one", ") t", 20_000), "error: query 128"),
        (cube_of(13), "error: query 4,096"),
        (cube_of(40), "error: query 4,096"),
    ];
    let session = FLEET.engine().session();
    assert_answers(&cases, |statement| session.sql(statement.as_str()));
}

#[test]
fn explain_says_where_each_grouping_runs_and_runs_none() {
    let cases = [
        ("select id from cubes.rides", 0, 0),
        ("select month, measure(ridden) from cubes.rides where id > 1 group by month", 1, 0),
        ("select distinct rider from rides", 1, 0),
        ("select who, count(*) from (select rider as who from rides where id > 1) t group by who", 1, 0),
        ("select count(*) from cubes.rides group by minutes % 3", 0, 1),
        ("select count(*) from rides join docks using (dock)", 0, 1),
        ("select max(n) from (select count(*) as n from cubes.rides group by city) t", 1, 1),
        // Running either of these would fail.
        ("select count(*) from cubes.tight group by id", 1, 0),
        ("select sum(minutes * 9223372036854775807) from rides", 1, 0),
    ];
    let session = FLEET.engine().session();
    for (statement, on_the_kernel, in_datafusion) in cases {
        let plan = plan(&session, statement);
        let counts = ["kernel grouping", "DataFusion grouping"].map(|words| plan.matches(words).count());
        assert_eq!(counts, [on_the_kernel, in_datafusion], "{statement}\n{plan}");
    }
}

#[test]
fn the_first_rows_of_many_pages_are_those_of_a_whole_sort() {
    let row = |id: usize| {
        let (n, x) = (id * 37 % 23, (id * 29 % 31) as f64 / 4.0 - 3.0);
        let or_null = |every, cell: String| if id.is_multiple_of(every) { String::new() } else { cell };
        format!("{id}, {}, {}, {}", or_null(11, n.to_string()), or_null(40, x.to_string()), or_null(7, format!("w{n}")))
    };
    let rows: Vec<_> = std::iter::once("id, n, x, word".into()).chain((1..=200).map(row)).collect();
    let tuning = ashlar_cube::Tuning { segment_rows: 30, ..Default::default() };
    let facts = crate::check::Folder::new("tables.facts.source = 'facts.csv'", &[("facts.csv", &rows.join("\n"))]);
    let session = facts.builder().with_tuning(tuning).open().unwrap().session();
    for key in ["n", "x", "word", "id"] {
        for order in ["asc nulls last", "asc nulls first", "desc nulls last", "desc nulls first"] {
            for (filter, cut, wanted) in [("true", "limit 5", 0..5), ("x > 0", "limit 9 offset 20", 20..29)] {
                let whole = format!("select id, word from facts where {filter} order by {key} {order}, id");
                let rows_of = |text: String| crate::check::rows(&session.sql(text).unwrap());
                assert_eq!(rows_of(format!("{whole} {cut}")), rows_of(whole.clone())[wanted], "{whole} {cut}");
            }
        }
    }
}
