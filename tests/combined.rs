//! A combined cube has the union of its parts' rows, and repeats each part along the hierarchies that it lacks.

use std::sync::LazyLock;

use ashlar_cube::{ColumnType, Cube, Engine, EngineBuilder, Filter, GetAggregatesQuery, Table, Value};
use fastrand::Rng;

use crate::check::{Fixture, Folder, Setting, assert_error, refusal, text};
use crate::generate::{for_each_seed, pick, table};
use crate::journeys::assert_agrees;
use crate::naive::{Levels, Part, Survey};
use crate::properties::OnPanic;

const FILES: &[(&str, &str)] = &[
    (
        "picked.csv",
        "day, fruit, row, kilos \n 2024-01-05, fig, 1, 1 \n 2024-02-05, fig, 2, 2 \n 2024-02-06, pear, 1, 4",
    ),
    ("sold.csv", "day, fruit, stall, kilos \n 2024-02-09, fig, quay, 10 \n 2024-04-09, plum, square, 20"),
];

fn model(farm: &str) -> String {
    format!(
        "tables.picked.source = 'picked.csv'
         tables.sold.source = 'sold.csv'
         [cubes.picked]
         single_level_dimensions = ['fruit', 'row']
         dimensions.time.calendar = {{ date = 'day', levels = ['year', 'month'] }}
         measures.crop = 'sum(kilos)'
         [cubes.sold]
         single_level_dimensions = ['fruit', 'stall']
         dimensions.time.calendar = {{ date = 'day', levels = ['year', 'month'] }}
         measures.sales = 'sum(kilos)'
         [cubes.farm]
         {farm}"
    )
}

static FARM: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(&model("combine = ['picked', 'sold']"), FILES));

fn farm<const N: usize>(levels: [&str; N]) -> GetAggregatesQuery {
    GetAggregatesQuery::new("farm").by(levels)
}

#[test]
fn functions_move_over_the_members_of_all_parts() {
    let measures = [
        "shift(crop, month, -2) as earlier",
        "cumulative(sum(coalesce(crop, 0) - coalesce(sales, 0)), calendar) as left_over",
    ];
    FARM.check(
        farm(["month"]).measures(measures),
        "year, month, earlier, left_over
         2024, 1,     null,    1
         2024, 2,     null,    -3
         2024, 4,     6,       -23",
    );
    FARM.check(
        farm(["fruit"]).measures(["crop / total(sales) as part", "rank(sales, fruit) as place"]),
        "fruit, part,           place
         fig,   0.1,            2
         pear,  0.133333333333, null
         plum,  null,           1",
    );
}

#[test]
fn a_total_is_no_sum_of_copies() {
    FARM.check(
        farm(["stall"]).measures(["crop", "sales"]).with_subtotals(),
        "stall,  crop, sales, _grouping
         null,   7,    30,    1
         quay,   7,    10,    0
         square, 7,    20,    0",
    );
}

#[test]
fn with_no_measure_it_lists_the_members_of_all_parts() {
    FARM.check(farm(["fruit"]), "fruit \n fig \n pear \n plum");
}

#[test]
fn it_has_no_facts_to_aggregate() {
    FARM.check_error(farm([]).measures(["sum(kilos)"]), "query", &["combined", "facts"]);
}

#[test]
fn parts_that_do_not_fit_are_a_model_error() {
    let other = |rest| format!("combine = ['picked', 'other'] \n [cubes.other] \n facts = 'sold' \n {rest}");
    let cases: &[(String, &[&str])] = &[
        ("combine = ['picked', 'bought']".into(), &["bought", "sold"]),
        ("combine = ['picked', 'farm']".into(), &["farm"]),
        ("combine = ['picked', 'picked']".into(), &["picked"]),
        ("combine = ['picked', 'sold'] \n facts = 'sold'".into(), &["combine", "facts"]),
        ("combine = ['picked', 'sold'] \n measures.crop = 'sales'".into(), &["crop"]),
        ("combine = ['picked', 'sold'] \n measures.n = 'count(*)'".into(), &["facts"]),
        (other("measures.crop = 'count(*)'"), &["crop"]),
        (other("dimensions.time.calendar.levels = ['stall']"), &["calendar", "levels"]),
        (other("dimensions.row.row.levels = [{ name = 'row', from = 'stall' }]"), &["row"]),
    ];
    for (farm, words) in cases {
        println!("{farm}");
        assert_error(&refusal(Folder::new(&model(farm), FILES).builder()), "model", words);
    }
}

const HIERARCHIES: [Levels; 4] = [&["brand", "item"], &["channel"], &["region", "depot"], &["week"]];

#[test]
fn random_parts_give_the_rows_and_the_counts_of_the_twin() {
    for_each_seed(8, |seed, rng| {
        let parts = [("sales", "sold", [0, 1, 3].as_slice()), ("stock", "held", &[0, 2]), ("crews", "paid", &[2, 3])];
        let parts = parts.map(|(name, measure, hierarchies)| part(rng, name, measure, hierarchies));
        let setting = Setting::each_strategy(seed / 4, &[None, Some(3)])[seed % 4];
        let session = setting.open(builder(&parts)).session();
        for _ in 0..10 {
            let survey = survey(rng);
            let _note = OnPanic(format!("under {setting:?}: {survey:?}"));
            let (rows, locations) = survey.answer(&parts);
            assert_eq!(assert_agrees(&session, &query(&survey, &parts), &rows).locations, locations);
        }
    });
}

fn part(rng: &mut Rng, name: &'static str, measure: &'static str, hierarchies: &[usize]) -> Part {
    let names = hierarchies.iter().flat_map(|&place| HIERARCHIES[place]).chain(&["n"]);
    let mut values = || (rng.i64(0..2)..rng.i64(2..5)).map(Value::Int).collect();
    let columns: Vec<_> = names.map(|&name| (name, ColumnType::Int, values())).collect();
    let rows = pick(rng, &[0, 3, 12, 12, 30]);
    Part { facts: table(rng, name, &columns, rows), measure }
}

fn builder(parts: &[Part]) -> EngineBuilder {
    let all = Cube::builder("all").combining(parts.iter().map(|part| part.facts.name));
    parts.iter().fold(Engine::builder().with_cube(all.build().unwrap()), |builder, part| {
        let mut cube = Cube::builder(part.facts.name).with_measure(part.measure, "sum(n)");
        for levels in HIERARCHIES.iter().filter(|levels| part.has(levels[0])) {
            let started = cube.with_dimension(levels[0]).with_hierarchy(levels[0]);
            cube = levels.iter().fold(started, |cube, &level| cube.with_level(level));
        }
        builder.with_table(Table::from_batches(part.facts.name, part.facts.batches())).with_cube(cube.build().unwrap())
    })
}

fn survey(rng: &mut Rng) -> Survey {
    let mut by = HIERARCHIES.map(|levels| &levels[..rng.usize(1..=levels.len())]).to_vec();
    rng.shuffle(&mut by);
    by.truncate(rng.usize(..4));
    let condition = |rng: &mut Rng| {
        (0..rng.usize(1..4)).map(|_| (pick(rng, &HIERARCHIES.concat()), Value::Int(rng.i64(0..3)))).collect()
    };
    let conditions = (0..rng.usize(..3)).map(|_| condition(rng)).collect();
    Survey { by, used: pick(rng, &[&[0][..], &[1], &[0, 1], &[2, 0], &[0, 1, 2]]).into(), conditions }
}

fn query(survey: &Survey, parts: &[Part]) -> GetAggregatesQuery {
    let by = survey.by.iter().map(|levels| levels[levels.len() - 1]);
    let mut query = GetAggregatesQuery::new("all").by(by).measures(survey.used.iter().map(|&it| parts[it].measure));
    let any = |tests: &Vec<(&str, Value)>| {
        tests.iter().map(|(level, value)| format!("{level} = {}", text(value))).collect::<Vec<_>>().join(" or ").into()
    };
    query.filter = survey.conditions.iter().map(any).reduce(Filter::and);
    query
}

/// A farm whose crew has no calendar, and has measures of its own that use functions.
static CREWED: LazyLock<Fixture> = LazyLock::new(|| {
    let crew = "combine = ['picked', 'crew']
        [tables.crew]
        source = 'crew.csv'
        [cubes.crew]
        single_level_dimensions = ['fruit']
        measures = { hands = 'sum(hands)', place = 'rank(hands, fruit)', kinds = 'across(count(1), fruit)' }";
    Fixture::new(&model(crew), &[FILES, &[("crew.csv", "fruit, hands \n fig, 3 \n lime, 5")]].concat())
});

#[test]
fn a_part_is_the_same_at_any_member_of_a_hierarchy_that_it_lacks() {
    let measures =
        ["shift(place, month, -1) as place_before", "shift(across(sum(hands), fruit), month, -1) as hands_before"];
    CREWED.check(
        farm(["month", "fruit"]).measures(measures).filter("month = 2"),
        "year, month, fruit, place_before, hands_before
         2024, 2,     fig,   2,            3
         2024, 2,     lime,  1,            5",
    );
}

#[test]
fn a_parts_own_measure_reads_that_part_alone() {
    CREWED.check(farm([]).measures(["kinds"]), "kinds \n 2");
    CREWED.check(farm(["fruit"]).measures(["kinds"]), "fruit, kinds \n fig, 1 \n lime, 1");
}

#[test]
fn unfiltered_keeps_a_level_that_at_holds() {
    FARM.check(farm([]).measures(["at(unfiltered(crop), month, 2) as it"]).filter("fruit = 'fig'"), "it \n 6");
}

#[test]
fn holding_a_level_where_the_filter_does_retrieves_no_more_facts() {
    let query =
        GetAggregatesQuery::new("picked").by(["fruit"]).measures(["crop", "at(crop, row, 1) as it"]).filter("row = 1");
    assert_eq!(FARM.engine().session().execute(&query).unwrap().stats().locations, 4);
}

#[test]
fn a_limit_error_names_the_conditions_that_a_function_looks_past() {
    let query =
        GetAggregatesQuery::new("picked").by(["month"]).measures(["shift(crop, month, -1)"]).filter("month = 2");
    let limit = ashlar_cube::QueriesResultLimit::with_limit(1, 10);
    assert_error(
        &FARM.engine().session().execute(&query.with_context_value(limit)).unwrap_err(),
        "result_size",
        &["past `month = 2`"],
    );
}
