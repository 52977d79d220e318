//! Saying what the cubes are: in a file or with the builder, rightly or wrongly.

use ashlar_cube::{Cube, Engine, Error, Join, Level, QueriesResultLimit, Table};
use ashlar_dsl::Model;

use crate::check::{Fixture, Folder, assert_error, by, refusal};
use crate::rides::{FILES, MODEL, RIDES};

fn rides_cube() -> Cube {
    Cube::builder("rides")
        .with_join(Join::new("docks", ["dock"]))
        .with_single_level_dimensions(["pass"])
        .with_dimension("place")
        .with_hierarchy("map")
        .with_level("city")
        .with_level(Level::new("district").with_expression("docks.area"))
        .with_dimension("time")
        .with_hierarchy("calendar")
        .with_date("taken_on")
        .with_level("year")
        .with_level("month")
        .with_measure("ridden", "sum(minutes)")
        .with_measure("trips", "count(*)")
        .with_measure("riders", "count(distinct rider)")
        .with_measure("typical", "ridden / trips")
        .build()
        .unwrap()
}

#[test]
fn the_builder_and_the_model_file_make_the_same_cubes() {
    assert_eq!(Model::from_toml(MODEL, "model.toml").unwrap().cubes, [rides_cube()]);

    let file = "
        [cubes.fleet]
        facts = 'counts'
        joins = [{ table = 'docks', on = ['home'], as = 'base', required = true }]
        dimensions.time.counted = { levels = [{ name = 'season', sort_by = 'nth' }], slicing = true, default = 'May' }
        dimensions.time.clock = { date = 'seen', time_zone = 'Europe/Oslo', levels = [{ name = 'h', from = 'hour' }] }
        context = { intermediate_limit = 'default', transient_limit = 1_000_000 }";
    let built = Cube::builder("fleet")
        .with_facts("counts")
        .with_join(Join::new("docks", ["home"]).with_alias("base").required())
        .with_dimension("time")
        .with_hierarchy("counted")
        .with_level(Level::new("season").with_sort_by("nth"))
        .slicing()
        .with_default_member("May")
        .with_hierarchy("clock")
        .with_date("seen")
        .with_time_zone("Europe/Oslo")
        .with_level(Level::new("h").with_expression("hour"))
        .with_shared_context_value(QueriesResultLimit::default_limit());
    assert_eq!(Model::from_toml(file, "model.toml").unwrap().cubes, [built.build().unwrap()]);
}

#[test]
fn the_builder_and_the_model_file_make_the_same_engine() {
    let folder = Folder::new(MODEL, FILES);
    let table = |name: &str| Table::from_source(name, folder.path(&format!("{name}.csv")));
    let built = Fixture::built(|| {
        Engine::builder()
            .with_table(table("rides").with_key(["id"]).with_column("seconds", "minutes * 60"))
            .with_table(table("docks").with_key(["dock"]))
            .with_cube(rides_cube())
    });
    let description = |fixture: &Fixture| format!("{:#?}", fixture.engine().describe().unwrap());
    assert_eq!(description(&built), description(&RIDES));
    for fixture in [&built, &RIDES] {
        fixture.check(
            by(["year", "city"]).measures(["typical", "max(seconds) as longest"]).filter("minutes < 32"),
            "year, city,   typical, longest
             2023, Oslo,   1.5,     120
             2024, Bergen, 12.0,    960
             2024, Oslo,   4.0,     240",
        );
    }
}

#[test]
fn describe_counts_rows_and_the_members_that_facts_reach() {
    let description = RIDES.engine().describe().unwrap();
    let tables: Vec<_> = description.tables.iter().map(|table| (table.name.as_str(), table.rows)).collect();
    assert_eq!(tables, [("rides", 6), ("docks", 5)]);
    let levels = description.cubes[0].hierarchies.iter().flat_map(|hierarchy| &hierarchy.levels);
    let mut members: Vec<_> = levels.map(|level| (level.name.as_str(), level.members)).collect();
    members.sort();
    assert_eq!(members, [("city", 2), ("district", 4), ("month", 4), ("pass", 3), ("year", 2)]);
}

/// Replacing `right` with `wrong` in the rides model is a `model` error at that line, with `words` in its cause.
#[track_caller]
fn check_fault(right: &str, wrong: &str, words: &[&str]) {
    let line = 1 + MODEL.lines().position(|line| line.contains(right)).unwrap();
    let error = refusal(Folder::new(&MODEL.replacen(right, wrong, 1), FILES).builder());
    assert_error(&error, "model", &["model.toml", &format!("line {line}\n")]);
    let Error::Model(fault) = &error else { unreachable!() };
    assert!(words.iter().all(|word| fault.message.contains(word)), "wanted {words:?} in the cause: {error}");
}

#[test]
fn bad_toml_and_unknown_keys_point_at_their_line() {
    check_fault(r#"["pass"]"#, "[pass]", &[]);
    check_fault("single_level_dimensions", "single_levels", &["single_levels", "single_level_dimensions"]);
    check_fault("from =", "form =", &["form"]);
    check_fault(r#"key = ["id"]"#, "types = { id = 'long' }", &["long", "int"]);
    check_fault(r#"measures.trips = "count(*)""#, "context.time_limit = 'brief'", &["brief"]);
}

#[test]
fn unknown_names_point_at_their_line_and_list_the_candidates() {
    check_fault(r#"key = ["id"]"#, "key = ['ident']", &["ident"]);
    check_fault("minutes * 60", "minuts * 60", &["minuts", "minutes"]);
    check_fault(r#"table = "docks""#, "table = 'ducks'", &["ducks", "docks"]);
    check_fault(r#"on = ["dock"]"#, "on = ['duck']", &["duck", "dock"]);
    check_fault(r#"["pass"]"#, "['past']", &["past", "pass"]);
    check_fault("docks.area", "docks.aria", &["aria", "area"]);
    check_fault(r#""month""#, "'fortnight'", &["fortnight", "iso_week"]);
    check_fault("distinct rider", "distinct raider", &["raider", "rider"]);
    check_fault("ridden / trips", "ridden / trps", &["trps", "trips"]);
}

#[test]
fn definitions_that_make_no_sense_point_at_their_line() {
    check_fault("sum(minutes)", "sum(minutes", &[]);
    check_fault("ridden / trips", "ridden / stops", &["stops"]);
    check_fault("ridden / trips", "typical + 1", &["typical"]);
    check_fault("minutes * 60", "sum(minutes)", &[]);
    check_fault("minutes * 60", "random()", &["random"]);
    check_fault("docks.area", "now()", &["now"]);
    check_fault(r#"on = ["dock"]"#, "on = ['dock', 'id']", &[]);
    check_fault(r#"date = "taken_on""#, "date = 'minutes'", &["minutes"]);
    check_fault(r#"date = "taken_on""#, "date = 'taken_on', time_zone = 'Europe/Narnia'", &["Europe/Narnia"]);
    check_fault(r#"date = "taken_on""#, "date = 'taken_on', slicing = true", &["slice"]);
}

#[test]
fn a_cycle_of_measures_is_named_whole() {
    let folder = Folder::new(&MODEL.replace("count(*)", "ridden / typical"), FILES);
    let Error::Model(fault) = refusal(folder.builder()) else { panic!("wanted a model error") };
    assert!(fault.line.is_some() && fault.message.contains("trips") && fault.message.contains("typical"), "{fault}");
}

#[test]
fn a_fault_in_a_built_cube_has_keys_and_no_line() {
    let folder = Folder::new(MODEL, FILES);
    let cube = Cube::builder("extra").with_facts("rides").with_measure("far", "sum(miles)").build().unwrap();
    let Error::Model(fault) = refusal(folder.builder().with_cube(cube)) else { panic!("wanted a model error") };
    assert_eq!(fault.keys, ["cubes", "extra", "measures", "far"]);
    assert_eq!(fault.line, None);
    assert_error(&refusal(folder.builder().with_cube(rides_cube())), "model", &["rides"]);
    assert_error(&refusal(Engine::builder().with_cube(rides_cube())), "model", &["rides"]);
}

#[test]
fn a_builder_step_out_of_place_says_what_comes_first() {
    let fault = Cube::builder("rides").with_dimension("time").with_level("year").build().unwrap_err();
    assert!(fault.message.contains("with_hierarchy"), "{fault}");
}
