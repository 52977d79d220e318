//! Subqueries, outer joins and set operations keep the meaning that SQL gives them, or are refused.

use super::{FLEET, check};

#[test]
fn a_subquery_may_be_correlated() {
    check(
        &FLEET,
        &[
            (
                "select id from rides a where minutes = (select max(minutes) from cubes.rides b where b.rider = a.rider)
                 order by 1",
                "id \n 4 \n 5 \n 6",
            ),
            (
                "select dock, (select count(*) from rides r where r.dock = d.dock) as n from docks d where dock > 2
                 order by 1",
                "dock, n \n 3, 2 \n 4, 1 \n 5, 0",
            ),
            (
                "select area from docks d where not exists (select 1 from cubes.rides r where r.dock = d.dock)",
                "area \n Kroken",
            ),
            ("select count(*) as n from docks where dock not in (select stops from rides)", "n \n 0"),
        ],
    );
}

#[test]
fn a_correlated_total_whose_empty_group_would_be_lost_is_refused() {
    let having = |total: &str| {
        format!(
            "select dock from docks d where exists (select count(*) from rides r where r.dock = d.dock {total}) order by 1"
        )
    };
    check(
        &FLEET,
        &[
            (having(""), "error: query correlated"),
            (having("having count(*) = 0"), "error: query correlated"),
            (having("having count(*) > 9"), "dock"),
        ],
    );
}

#[test]
fn not_in_is_unknown_beside_a_null_wherever_it_stands() {
    check(
        &FLEET,
        &[
            ("select dock from docks where dock not in (select stops from rides) or dock = 1", "dock \n 1"),
            ("select id from rides where stops not in (select dock from docks) or id = 1 order by 1", "id \n 1 \n 2"),
            ("select dock from docks where 9 not in (select stops from rides)", "dock"),
            ("select dock from docks where (dock in (select stops from rides)) is null order by 1", "dock \n 3 \n 5"),
            (
                "select dock from docks d where dock not in (select stops from rides r where r.dock = d.dock) order by 1",
                "dock \n 1 \n 2 \n 3 \n 5",
            ),
        ],
    );
}

#[test]
fn the_shared_column_of_an_outer_join_comes_from_the_side_that_has_the_row() {
    check(
        &FLEET,
        &[
            ("select dock from rides right join docks using (dock) where id is null", "dock \n 5"),
            (
                "select dock, count(id) as n from rides full join docks using (dock) where dock > 3 group by dock order by 1",
                "dock, n \n 4, 1 \n 5, 0",
            ),
            ("select dock from (select * from docks z left join rides a using (dock)) t where id is null", "dock \n 5"),
            ("select dock from rides natural full join docks", "error: query ON"),
            ("select * from docks natural left join rides", "error: query ON"),
        ],
    );
}

#[test]
fn set_operations_that_would_miscount_repeats_are_refused() {
    check(
        &FLEET,
        &[
            ("select dock from rides except all select dock from docks", "error: query EXCEPT ALL"),
            ("select 1 union (select distinct dock from rides intersect all select 1)", "error: query INTERSECT ALL"),
        ],
    );
}

#[test]
fn a_window_or_an_offset_for_each_outer_row_is_refused() {
    check(
        &FLEET,
        &[
            (
                "select n from docks d, lateral (select rank() over (order by id) as n from rides r where r.dock = d.dock) t",
                "error: query correlated",
            ),
            (
                "select 1 from docks d where exists (select 1 from rides r where r.dock = d.dock limit 1 offset 1)",
                "error: query correlated",
            ),
            (
                "select rank() over (order by dock) as n from docks d where not exists (select 1 from rides r where r.dock = d.dock)",
                "n \n 1",
            ),
        ],
    );
}
