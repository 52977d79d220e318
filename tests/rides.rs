//! The cube that most cases ask: six bicycle rides. Their minutes are powers of two, so a sum says which are in it.
//!
//! They reach 2 cities, 4 districts, 3 passes, 5 pairs of city and pass, and 6 of district and pass.

use std::sync::LazyLock;

use crate::check::Fixture;

pub static RIDES: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(MODEL, FILES));

/// It ends inside the cube's own table, so that a case can add a key.
pub const MODEL: &str = r#"
tables.rides = { source = "rides.csv", key = ["id"], columns = { seconds = "minutes * 60" } }
tables.docks = { source = "docks.csv", key = ["dock"] }

[cubes.rides]
joins = [{ table = "docks", on = ["dock"] }]
single_level_dimensions = ["pass"]
dimensions.place.map.levels = ["city", { name = "district", from = "docks.area" }]
dimensions.time.calendar = { date = "taken_on", levels = ["year", "month"] }
measures.ridden = "sum(minutes)"
measures.trips = "count(*)"
measures.riders = "count(distinct rider)"
measures.typical = "ridden / trips"
"#;

pub const FILES: &[(&str, &str)] = &[
    (
        "rides.csv",
        "id, dock, pass,   taken_on,   rider,  minutes, stops
         1,  1,    annual, 2023-03-05, Ada,    1,       2
         2,  1,    single, 2023-11-20, Bo,     2,       0
         3,  2,    annual, 2024-03-09, Ada,    4,       1
         4,  3,    single, 2024-03-30, O'Dea,  8,       4
         5,  3,    annual, 2024-07-01, Ada,    16,      4
         6,  4,    ,       2024-07-14, Bo,     32,      ",
    ),
    (
        "docks.csv",
        "dock, city,   area
         1,    Oslo,   Sentrum
         2,    Oslo,   Grorud
         3,    Bergen, Sentrum
         4,    Bergen, Fana
         5,    Tromsø, Kroken",
    ),
];
