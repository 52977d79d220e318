//! A measure table is aggregated at its own grain. `journeys.rs` puts one through random nestings too.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ashlar_cube::RetrievalKind;

use crate::check::{Fixture, Folder, assert_error, by, refusal, total};
use crate::generate::{for_each_seed, journey, space, targets};
use crate::journeys::assert_agrees;
use crate::naive::{Formula, Function, Journey, Row, Sorted};

const FILES: &[(&str, &str)] = &[
    (
        "visits.csv",
        "ward, bed, shift, minutes
         A,    1,   day,   1
         A,    2,   day,   2
         A,    2,   night, 4
         B,    1,   night, 8
         ,     1,   day,   16",
    ),
    // Ward C has no visits.
    ("rota.csv", "unit, nurses \n A, 10 \n A, 20 \n C, 100 \n , 1000"),
];

fn model(measure_table: &str) -> String {
    format!(
        "tables = {{ visits.source = 'visits.csv', rota.source = 'rota.csv' }}
         [cubes.visits]
         single_level_dimensions = ['shift']
         dimensions.place.wards.levels = ['ward', 'bed']
         measure_tables = [{measure_table}]
         measures = {{ care = 'sum(minutes)', staff = 'sum(rota.nurses)' }}"
    )
}

static CLINIC: LazyLock<Fixture> =
    LazyLock::new(|| Fixture::new(&model("{ table = 'rota', levels = { ward = 'unit' } }"), FILES));

#[test]
fn values_repeat_beneath_the_mapped_level_and_totals_include_factless_points() {
    CLINIC.check(
        by(["bed"]).measures(["care", "staff"]).with_subtotals(),
        "ward, bed,  care, staff, _grouping
         null, null, 31,   1130,  3
         A,    null, 7,    30,    1
         A,    1,    1,    30,    0
         A,    2,    6,    30,    0
         B,    null, 8,    null,  1
         B,    1,    8,    null,  0
         null, null, 16,   1000,  1
         null, 1,    16,   1000,  0",
    );
}

#[test]
fn only_conditions_on_mapped_levels_alone_apply() {
    CLINIC.check(total(["staff"]).filter("ward < 'C' and bed = 2 and minutes > 2"), "staff \n 30");
    CLINIC.check(total(["staff"]).filter("ward = 'B' or shift = 'day'"), "staff \n 1130");
}

#[test]
fn a_factless_point_can_be_read_but_is_no_step() {
    CLINIC.check(
        total(["at(staff, ward, 'C') as there", "at(shift(staff, ward, 1), ward, 'B') as next"]),
        "there, next \n 100, null",
    );
}

#[test]
fn an_aggregate_reads_one_table() {
    CLINIC.check_error(total(["sum(minutes * rota.nurses)"]), "query", &["rota"]);
    CLINIC.check_error(total(["care"]).filter("rota.nurses > 1"), "query", &["rota"]);
}

#[test]
fn a_faulty_measure_table_is_a_model_error() {
    let cases: &[(&str, &[&str])] = &[
        ("{ table = 'roster', levels = { ward = 'unit' } }", &["roster", "rota"]),
        ("{ table = 'rota', levels = { wing = 'unit' } }", &["wing", "ward"]),
        ("{ table = 'rota', levels = { ward = 'team' } }", &["team", "unit"]),
        ("{ table = 'rota', levels = { bed = 'unit' } }", &["bed", "unit"]),
        ("{ table = 'rota', levels = { ward = 'unit' } }, { table = 'rota', levels = {} }", &["rota"]),
    ];
    for (measure_table, words) in cases {
        assert_error(&refusal(Folder::new(&model(measure_table), FILES).builder()), "model", words);
    }
}

#[test]
fn a_table_retrieval_counts_each_of_its_points_with_or_without_facts() {
    for_each_seed(4, |seed, rng| {
        let mut space = space(seed, rng);
        (space.targets, space.slicing) = (Some(targets(rng, &space)), None);
        let (session, targets) = (space.builder().open().unwrap().session(), space.targets.as_ref().unwrap());
        for _ in 0..6 {
            let (by, measures) = (journey(rng, &space).by, vec![Formula::Targets(Function::Sum)]);
            let grouped =
                |place| by.iter().any(|it| space.axes[it.axis].levels[..it.depth].iter().any(|it| it.place == place));
            let point = |row: &Row| -> Vec<_> {
                let mapped = targets.levels.iter().zip(row).filter(|(level, _)| grouped(level.place));
                mapped.map(|(_, value)| Sorted(value.clone())).collect()
            };
            let points = targets.table.rows.iter().map(point).collect::<BTreeSet<_>>().len() as u64;

            let journey = Journey { by, measures, conditions: Vec::new(), subtotals: false };
            let stats = assert_agrees(&session, &journey.query(&space), &journey.rows(&space));
            let tables = stats.retrievals.iter().filter(|it| it.kind == RetrievalKind::Table);
            assert_eq!(tables.map(|it| it.locations).collect::<Vec<_>>(), [points], "{journey:?}");
        }
    });
}
