//! A slicing hierarchy is never summed across its top level.

use std::sync::LazyLock;

use ashlar_cube::{GetAggregatesQuery, level};

use crate::check::Fixture;

static BUDGETS: LazyLock<Fixture> = LazyLock::new(|| {
    Fixture::new(
        "tables.lines.source = 'lines.csv'
         tables.drafts = { source = 'drafts.csv', key = ['draft_id'] }

         [cubes.latest]
         facts = 'lines'
         joins = [{ table = 'drafts', on = ['draft_id'] }]
         single_level_dimensions = ['team']
         dimensions.plan.drafts = { levels = ['draft', 'half'], slicing = true }

         [cubes.approved]
         facts = 'lines'
         dimensions.plan.drafts = { levels = ['draft_id'], slicing = true, default = 1 }",
        &[
            (
                "lines.csv",
                "draft_id, half, team, cost
                 2,        1,    ops,  1
                 1,        1,    ops,  2
                 1,        2,    lab,  4
                 2,        2,    ops,  8
                 ,         1,    lab,  16",
            ),
            ("drafts.csv", "draft_id, draft \n 1, v1 \n 2, v2 \n 3, v3"),
        ],
    )
});

fn spend(cube: &str) -> GetAggregatesQuery {
    GetAggregatesQuery::new(cube).measures(["sum(cost) as spend"])
}

#[test]
fn left_out_it_reads_the_last_member_that_is_not_null_and_has_facts() {
    BUDGETS.check(spend("latest"), "spend \n 9");
    BUDGETS.check(spend("latest").by(["team"]), "team, spend \n ops, 9");
}

#[test]
fn a_default_replaces_the_last_member() {
    BUDGETS.check(spend("approved"), "spend \n 6");
    BUDGETS.check(spend("approved").filter("draft_id = 2"), "draft_id, spend \n 2, 9");
}

#[test]
fn other_conditions_do_not_move_the_slice() {
    BUDGETS.check(spend("latest").filter("team = 'lab'"), "spend \n null");
    BUDGETS.check(spend("latest").filter("half = 2"), "spend \n 8");
}

#[test]
fn a_filter_on_the_top_level_groups_by_it_after_the_rest() {
    BUDGETS.check(
        spend("latest").by(["team"]).filter(level("draft").ne("v2")),
        "team, draft, spend
         lab,  v1,    4
         lab,  null,  16
         ops,  v1,    2",
    );
}

#[test]
fn subtotals_stay_within_each_slice() {
    BUDGETS.check(
        spend("latest").by(["half"]).with_subtotals(),
        "draft, half, spend, _grouping
         v1,    null, 6,     1
         v1,    1,    2,     0
         v1,    2,    4,     0
         v2,    null, 9,     1
         v2,    1,    1,     0
         v2,    2,    8,     0
         null,  null, 16,    1
         null,  1,    16,    0",
    );
    BUDGETS.check(spend("latest").by(["team"]).with_subtotals(), "team, spend, _grouping \n null, 9, 1 \n ops, 9, 0");
}
