//! A role, or a restricted session, reads its own facts and nothing else, and changes nothing.

mod hidden_facts;

use std::sync::LazyLock;

use ashlar_cube::LocationLimit::{Intermediate, Transient};
use ashlar_cube::{
    Change, Context, GetAggregatesQuery, QueriesResultLimit, Role, Session, SetBy, SqlQuery, Value, level,
};
use serde_json::json;

use crate::check::{Fixture, Folder, assert_error, refusal, rows};
use crate::limits::{limited, verdict};
use crate::sql::{assert_answers, two_sessions};

const MODEL: &str = r#"
[tables]
loans = { source = "loans.csv", key = ["id"] }
branches = { source = "branches.csv", key = ["branch"] }
quotas.source = "quotas.csv"
grants.source = "grants.csv"
fines.source = "fines.csv"

[cubes.loans]
joins = [{ table = "branches", on = ["branch"] }]
measure_tables = [{ table = "quotas", levels = { town = "place" } }, { table = "grants", levels = { year = "paid" } }]
single_level_dimensions = ["genre"]
dimensions.place.map.levels = ["town", "branch"]
dimensions.time.calendar = { date = "lent_on", levels = ["year", "month"] }
measures = { lent = "sum(days)", quota = "sum(quotas.goal)", granted = "sum(grants.amount)" }
rollups = [{ by = ["genre"], measures = ["lent"] }]

[cubes.counts]
facts = "loans"
joins = [{ table = "branches", on = ["branch"] }]
dimensions.time.days = { levels = ["lent_on"], slicing = true }

[cubes.fines]
single_level_dimensions = ["genre"]
measures.fined = "sum(pence)"

[cubes.library]
combine = ["loans", "fines"]

[roles.coast]
cubes = { loans = "town <> 'Derby'", counts = "town <> 'Derby'" }

[roles.board]
cubes.library = "town <> 'Derby'"

[roles.auditor]
cubes.loans = "true"
context = { intermediate_limit = 3, transient_limit = 3 }
"#;

/// The coast's days are powers of two, and Derby's are thousands. Loan 7 has no town, so it passes no comparison.
const FILES: &[(&str, &str)] = &[
    (
        "loans.csv",
        "id, branch, genre, lent_on,    days
         1,  1,      crime, 2024-03-04, 1
         2,  1,      verse, 2024-04-04, 2
         3,  3,      crime, 2024-04-09, 4
         4,  2,      crime, 2024-01-15, 1000
         5,  2,      maps,  2024-04-15, 2000
         6,  2,      verse, 2025-01-15, 4000
         7,  9,      crime, 2024-04-20, 8000",
    ),
    // Nothing is lent in Cromer.
    ("branches.csv", "branch, town \n 1, Bude \n 2, Derby \n 3, Looe \n 4, Cromer"),
    ("quotas.csv", "place, goal \n Bude, 10 \n Derby, 9000 \n Looe, 20"),
    ("grants.csv", "paid, amount \n 2024, 500"),
    ("fines.csv", "genre, pence \n crime, 30 \n atlas, 60"),
];

static LIBRARY: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(MODEL, FILES));

fn loans<const M: usize, const N: usize>(by: [&str; M], measures: [&str; N]) -> GetAggregatesQuery {
    GetAggregatesQuery::new("loans").by(by).measures(measures)
}

fn as_role(mut session: Session, role: &str) -> Session {
    session.assume_role(role).unwrap();
    session
}

/// Sessions that see the coast, by a role and by `restrict`.
fn coast() -> impl Iterator<Item = Session> {
    two_sessions(&LIBRARY).flat_map(|mut session| {
        let by_role = as_role(session.clone(), "coast");
        session.restrict("town <> 'Derby'");
        [by_role, session]
    })
}

fn lent(session: &Session) -> Value {
    session.execute(&loans([], ["lent"])).unwrap().get(&[], "lent").unwrap()
}

#[test]
fn no_filter_or_function_reaches_a_hidden_fact() {
    let cases = [
        (loans(["genre"], ["lent"]), "genre, lent \n crime, 5 \n verse, 2"),
        (loans(["town"], []).filter("town = 'Derby' or true"), "town \n Bude \n Looe"),
        (loans([], ["lent"]).filter("town is null"), "lent \n null"),
        (loans([], ["lent", "unfiltered(lent) as every"]).filter("town = 'Bude'"), "lent, every \n 3, 7"),
        (loans([], ["at(lent, town, 'Derby') as a", "across(max(lent), town) as b"]), "a, b \n null, 4"),
        (
            loans(["town"], ["parent(lent, map) as p", "total(unfiltered(lent, map)) as t", "rank(lent, map) as r"]),
            "town, p, t, r \n Bude, 7, 7, 2 \n Looe, 7, 7, 1",
        ),
        // This cast fails on a genre that only Derby has.
        (loans([], ["lent"]).filter("cast(case genre when 'maps' then genre else '1' end as int) = 1"), "lent \n 7"),
    ];
    coast().for_each(|session| assert_answers(&cases, |query| session.execute(query)));
}

#[test]
fn steps_and_default_slices_come_from_the_visible_facts() {
    let cases = [
        (loans(["town"], ["shift(lent, town, -1) as before"]), "town, before \n Bude, null \n Looe, 3"),
        (loans(["genre"], ["moving(sum(lent), genre, 2) as two"]), "genre, two \n crime, 5 \n verse, 7"),
        (
            loans(["month"], ["cumulative(count(count(*)), calendar) as months", "shift(count(*), month, 1) as next"]),
            "year, month, months, next \n 2024, 3, 1, 2 \n 2024, 4, 2, null",
        ),
        (GetAggregatesQuery::new("counts").measures(["sum(days) as latest"]), "latest \n 4"),
    ];
    coast().for_each(|session| assert_answers(&cases, |query| session.execute(query)));
}

#[test]
fn a_measure_table_or_a_part_is_filtered_or_else_forbidden() {
    let cases = [
        (
            loans([], ["quota", "unfiltered(quota) as every", "at(quota, town, 'Derby') as there"]),
            "quota, every, there \n 30, 30, null",
        ),
        (loans([], ["granted"]), "error: forbidden"),
        (loans([], ["lent"]).having("granted > 0"), "error: forbidden"),
    ];
    coast().for_each(|session| assert_answers(&cases, |query| session.execute(query)));

    let library = |measure: &str| GetAggregatesQuery::new("library").by(["genre"]).measures([measure]);
    let cases = [
        (library("lent"), "genre, lent \n crime, 5 \n verse, 2"),
        (library("fined"), "error: forbidden"),
        (loans([], ["lent"]), "error: forbidden"),
    ];
    let board = as_role(LIBRARY.engine().session(), "board");
    assert_answers(&cases, |query| board.execute(query));

    let auditor = as_role(LIBRARY.engine().session(), "auditor");
    assert_answers(&[(loans([], ["granted"]), "granted \n 500")], |query| auditor.execute(query));
}

#[test]
fn sql_reads_the_visible_facts_of_cubes_and_no_table() {
    let cases = [
        ("select id from cubes.loans order by 1", "id \n 1 \n 2 \n 3"),
        ("select count(*) as n, max(days) as most, measure(lent) as lent from cubes.loans", "n, most, lent \n 3, 4, 7"),
        ("select count(*) as n from cubes.loans a, cubes.counts b", "n \n 9"),
        ("select id from cubes.loans where days = (select max(days) from cubes.counts)", "id \n 3"),
        ("select sum(days * 1000000000000000000) as huge from cubes.loans", "huge \n 7000000000000000000"),
        ("with loans as (select 1 as id) select id from loans", "id \n 1"),
        ("select measure(granted) from cubes.loans", "error: forbidden"),
        ("select id from loans", "error: forbidden"),
        ("explain select id from public.loans", "error: forbidden"),
        ("select id from cubes.loans where exists (select 1 from branches)", "error: forbidden"),
    ];
    coast().for_each(|session| assert_answers(&cases, |&statement| session.sql(statement)));
}

#[test]
fn a_role_is_told_of_its_own_cubes_and_members_only() {
    let session = as_role(LIBRARY.engine().session(), "coast");
    let description = session.describe().unwrap();
    assert!(description.tables.iter().all(|table| table.name != "fines"));
    assert_eq!(description.cubes.iter().map(|cube| cube.name.as_str()).collect::<Vec<_>>(), ["loans", "counts"]);
    let tables: Vec<_> = session.sql_tables().iter().map(|table| format!("{}.{}", table.schema, table.name)).collect();
    assert_eq!(tables, ["cubes.loans", "cubes.counts"]);

    let fines = GetAggregatesQuery::new("fines");
    assert_error(&session.execute(&fines).unwrap_err(), "forbidden", &[]);
    assert_error(&session.explain(&fines).unwrap_err(), "forbidden", &[]);
    assert_error(&session.sql("select 1 from cubes.fines").unwrap_err(), "forbidden", &[]);
    assert_eq!(session.prepare_sql("select * from cubes.fines").err().map(|error| error.kind()), Some("forbidden"));
    for error in [session.execute(&GetAggregatesQuery::new("fine")), session.sql("select 1 from cubes.fine")] {
        assert!(!error.unwrap_err().to_string().contains("fines"), "a hidden cube was suggested");
    }

    let query = loans(["genre"], ["lent"]);
    let retrieval = &session.explain(&query).unwrap().retrievals[0];
    assert_eq!((retrieval.levels[0].members, retrieval.at_most, retrieval.rollup), (Some(2), 2, false));
    assert_eq!(session.execute(&query).unwrap().stats().rows_scanned, None);
}

#[test]
fn a_restricted_session_changes_and_supposes_nothing() {
    let move_derby = || [Change::update("branches", [("town", "'Bude'")], "branch = 2")];
    for session in coast() {
        assert_error(&session.commit(move_derby()).unwrap_err(), "forbidden", &[]);
        assert_error(&session.what_if(move_derby()).unwrap_err(), "forbidden", &[]);
        assert_error(&session.sync().unwrap_err(), "forbidden", &[]);
    }
    let mut reader = LIBRARY.engine().session();
    reader.forbid_changes();
    assert_error(&reader.commit(move_derby()).unwrap_err(), "forbidden", &[]);
    assert_eq!(rows(&reader.sql("select sum(days) from loans").unwrap()), [[Value::Int(15_007)]]);
}

#[test]
fn restrictions_accumulate_and_stay_with_clones_and_futures() {
    let open = LIBRARY.engine().session();
    let mut session = as_role(open.clone(), "coast");
    session.restrict(level("genre").eq("crime"));
    assert_eq!(lent(&session), Value::Int(5));
    session.restrict("true");
    session.assume_role("auditor").unwrap();
    session.pin();
    session.unpin();
    assert_eq!([&session, &session.clone(), &open].map(lent), [5, 5, 15_007].map(Value::Int));
    let later = futures::executor::block_on(session.execute_async(&loans([], ["lent"]))).unwrap();
    assert_eq!(later.get(&[], "lent"), Some(Value::Int(5)));
    assert_error(&session.execute(&GetAggregatesQuery::new("counts")).unwrap_err(), "forbidden", &[]);
}

#[test]
fn a_statements_parameter_or_a_faulty_filter_opens_nothing() {
    let mut session = LIBRARY.engine().session();
    session.restrict("town = $town");
    assert!(session.execute(&loans([], ["lent"]).param("town", "Derby")).is_err());
    assert!(session.sql(SqlQuery::new("select id from cubes.loans").with_param("town", "Derby")).is_err());

    for filter in ["shelf = 1", "town = 'Bude') or (true", "days"] {
        let mut session = LIBRARY.engine().session();
        session.restrict(filter);
        assert!(session.execute(&loans([], ["lent"])).is_err(), "{filter}");
    }
    assert!(LIBRARY.engine().session().assume_role("coats").is_err());
}

#[test]
fn a_filter_that_fails_on_a_fact_does_not_quote_it() {
    let mut session = LIBRARY.engine().session();
    session.restrict("cast(town as int) > 0");
    let error = session.execute(&loans([], ["lent"])).unwrap_err();
    assert_eq!(error.to_string(), "this session may not read `loans`, since its filter fails on a fact");
}

#[test]
fn a_role_follows_commits_to_the_facts_and_to_joined_tables() {
    let role = Role::new("bude").with_cube("loans", "town = 'Bude'");
    let engine = Folder::new(MODEL, FILES).builder().with_role(role).open().unwrap();
    let (mut pinned, latest) = (as_role(engine.session(), "bude"), as_role(engine.session(), "bude"));
    pinned.pin();
    let steps = [
        (Change::update("branches", [("town", "'Bude'")], "branch = 3"), 7),
        (Change::delete("loans", "id in (2, 5)"), 5),
        (Change::update("loans", [("branch", "1")], "id = 4"), 1_005),
        (Change::delete("branches", "branch = 1"), 4),
    ];
    for (change, days) in steps {
        engine.session().commit([change]).unwrap();
        assert_eq!([&pinned, &latest].map(lent), [3, days].map(Value::Int));
    }
}

#[test]
fn a_roles_limits_are_ceilings() {
    let mut session = as_role(LIBRARY.engine().session(), "auditor");
    let (towns, genres) = (loans(["town"], []), loans(["genre"], []));
    session.context_mut().set(QueriesResultLimit::without_limit());
    assert_eq!(verdict(&session, &genres), Ok(3));
    assert_eq!(verdict(&session, &limited(&genres, 2, 9)), Err((Intermediate, 2, SetBy::Query)));
    assert_eq!(verdict(&session, &limited(&genres.with_subtotals(), 9, 9)), Err((Transient, 3, SetBy::Role)));
    assert!(matches!(verdict(&session, &towns), Err((_, 3, SetBy::Role))));
    assert_error(&session.sql("select distinct id + 1 from cubes.loans").unwrap_err(), "result_size", &["role"]);
}

#[test]
fn restrict_and_cap_make_ceilings_too() {
    let mut ceilings = Context::default();
    ceilings.set(QueriesResultLimit::with_limit(2, 9));
    let (mut restricted, mut capped) = (LIBRARY.engine().session(), LIBRARY.engine().session());
    *restricted.context_mut() = ceilings;
    restricted.restrict("true");
    capped.cap(ceilings);
    for session in [restricted, capped] {
        let outcome = verdict(&session, &limited(&loans(["genre"], []), 9, 9));
        assert!(matches!(outcome, Err((Intermediate, 2, _))), "{outcome:?}");
    }
}

#[test]
fn a_requests_role_holds_for_that_line_and_only_in_a_stream_of_lines() {
    let ask = |role: Option<&str>| {
        let mut request = json!({"op": "sql", "text": "select count(*) from cubes.loans"});
        if let Some(role) = role {
            request["role"] = role.into();
        }
        request.to_string()
    };
    let read = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let (mut session, mut out) = (LIBRARY.engine().session(), Vec::new());
    session.answer_lines([Some("coast"), None].map(ask).join("\n").as_bytes(), &mut out).unwrap();
    session.answer(&ask(Some("coast")), &mut out).unwrap();
    let answers: Vec<_> = String::from_utf8(out).unwrap().lines().map(read).collect();
    assert_eq!([&answers[0]["rows"], &answers[1]["rows"]], [&json!([[3]]), &json!([[7]])]);
    assert_eq!(answers[2]["error"]["kind"], "query");
}

#[test]
fn a_faulty_role_keeps_the_model_from_opening() {
    let cases = [
        ("cubes.lones = 'true'", "lones"),
        ("cubes.loans = 'shelf = 1'", "shelf"),
        ("cubes.loans = 'town ='", "town ="),
        ("cubes.loans = 'town = $town'", "town"),
        ("cubs.loans = 'true'", "cubs"),
    ];
    for (line, word) in cases {
        let folder = Folder::new(&format!("{MODEL}[roles.faulty]\n{line}"), FILES);
        assert_error(&refusal(folder.builder()), "model", &[word]);
    }
}
