//! Nothing that a role is told depends on the facts outside its filter.

use ashlar_cube::arrow::array::AsArray;
use ashlar_cube::{
    Cells, Change, Cube, Engine, GetAggregatesQuery, QueriesResultLimit, Result, Role, Session, SqlQuery, Value,
};
use fastrand::Rng;

use crate::check::{Setting, rows, table, text, values};
use crate::generate::{for_each_seed, journey, pick, space};
use crate::limits::limited;
use crate::naive::Operator::{Below, Equal, Or, Unequal};
use crate::naive::{Expr, Journey, Row, Scope, Slicing, Space, Table, World, order};

/// The cube that the role may read. It has the facts of the space's own, and names for the random measures.
const CUBE: &str = "shared";

#[test]
fn adding_and_removing_them_changes_no_answer_count_error_plan_or_description() {
    for_each_seed(6, |seed, rng| {
        let mut space = telling_space(seed, rng);
        let filter = filter(&space, seed);
        let (visible, hidden) = split(&space.world, &filter);
        let strangers = strangers(&space.world, &filter, seed, rng);
        let journeys: Vec<_> = (0..4).map(|_| journey(rng, &space)).collect();
        let questions = Questions::new(&space, &journeys);

        let setting = Setting::each_strategy(seed / 2, &[None, Some(7)])[seed % 4];
        let mut open = |facts: Vec<Row>| {
            space.world.facts.rows = facts;
            let role = Role::new("tenant").with_cube(CUBE, filter.to_string());
            setting.open(space.builder().with_cube(questions.cube.clone()).with_role(role))
        };
        let tenant = |engine: &Engine| {
            let mut session = engine.session();
            match seed / 3 % 2 {
                0 => session.assume_role("tenant").unwrap(),
                _ => session.restrict(filter.to_string()),
            }
            session
        };
        let (alone, among_others) = (tenant(&open(visible.clone())), open([&hidden[..], &visible[..]].concat()));
        let count = alone.sql(format!("select count(*) from cubes.{CUBE}")).unwrap();
        assert_eq!(rows(&count), [[Value::Int(visible.len() as i64)]]);

        let (wanted, session) = (questions.transcript(&alone), tenant(&among_others));
        let assert_unchanged = |when: &str| {
            for ((question, got), (_, wanted)) in questions.transcript(&session).iter().zip(&wanted) {
                assert!(got == wanted, "{when}, under {filter}: {question}\nwanted:\n{wanted}\ngot:\n{got}");
            }
        };
        assert_unchanged("with hidden facts");
        // A delete can name only the facts' own columns.
        let is_own = !["country", "town"].iter().any(|name| filter.to_string().contains(name));
        let leaving = is_own.then(|| Change::delete("sales", format!("{filter} is not true")));
        let coming = strangers.batches().into_iter().map(|batch| Change::append("sales", batch));
        among_others.session().commit(leaving.into_iter().chain(coming)).unwrap();
        assert_unchanged("after a commit of hidden facts");
    });
}

/// A space with enough facts to hide some, in which a channel's place depends on which of its facts are seen.
/// Every third has a slicing hierarchy, whose default slice depends on that too.
fn telling_space(seed: usize, rng: &mut Rng) -> Space {
    let mut found = std::iter::repeat_with(|| space(seed, rng)).find(|it| it.facts.len() > 20).unwrap();
    let amount = Expr::Field(found.world.field("amount"));
    let route = found.world.hierarchies.iter_mut().find(|hierarchy| hierarchy.name == "route").unwrap();
    route.levels[0].sort_by = Some(amount);
    found.slicing = seed.is_multiple_of(3).then_some(Slicing { axis: found.axes.len() - 1, default: None });
    found
}

/// Successive seeds restrict a joined level, a column, a level of the facts, a slice, a date and two hierarchies.
fn filter(space: &Space, seed: usize) -> Expr {
    let test =
        |name, operator, value: Value| Expr::Field(space.world.field(name)).binary(operator, Expr::Constant(value));
    let dates = space.facts.iter().map(|fact| &fact[space.world.field("sold_at").place]);
    match seed % 6 {
        0 => test("country", Unequal, "FR".into()),
        1 => test("amount", Below, 15.into()),
        2 => test("brand", Unequal, "d'Or".into()),
        3 => test("draft", Below, 3.into()),
        4 => test("sold_at", Unequal, dates.min_by(|a, b| order(a, b)).unwrap().clone()),
        _ => test("town", Equal, "north".into()).binary(Or, test("channel", Equal, "web".into())),
    }
}

/// The rows of the facts' table that pass `filter`, and those that don't.
fn split(world: &World, filter: &Expr) -> (Vec<Row>, Vec<Row>) {
    let (mut visible, mut hidden) = (Vec::new(), Vec::new());
    for (row, fact) in world.facts.rows.iter().zip(world.facts()) {
        let side = if filter.holds(Scope::Fact(&fact)).unwrap() { &mut visible } else { &mut hidden };
        side.push(row.clone());
    }
    (visible, hidden)
}

/// More hidden facts, from other dates and with members that `world` lacks.
fn strangers(world: &World, filter: &Expr, seed: usize, rng: &mut Rng) -> Table {
    let mut other = World { facts: telling_space(seed, rng).world.facts, ..world.clone() };
    let novelties =
        [("store", Value::Int(1)), ("brand", "ash".into()), ("channel", "van".into()), ("draft", Value::Int(7))];
    for row in &mut other.facts.rows {
        let (name, value) = pick(rng, &novelties);
        row[world.field(name).place] = value;
    }
    let (_, rows) = split(&other, filter);
    Table { rows, ..other.facts }
}

/// The same journeys as queries and as statements, and the cube that they ask.
struct Questions {
    cube: Cube,
    queries: Vec<GetAggregatesQuery>,
    statements: Vec<String>,
}

impl Questions {
    fn new(space: &Space, journeys: &[Journey]) -> Self {
        let mut cube = space.world.cube();
        (cube.name, cube.facts) = (CUBE.into(), Some("sales".into()));
        if let Some(slicing) = &space.slicing {
            let name = space.axes[slicing.axis].name;
            cube.dimensions[name][name].slicing = true;
        }
        let mut queries = vec![GetAggregatesQuery::new(CUBE).by(["channel"]).measures(["sum(amount)"])];
        let mut statements = vec![
            format!("select sold_at, brand, town, channel, amount from cubes.{CUBE} order by 1, 2, 3, 4, 5"),
            format!("select upper(brand), count(distinct town) from cubes.{CUBE} group by 1 order by 1"),
            format!("select brnad from cubes.{CUBE}"),
        ];
        for journey in journeys {
            let mut query = journey.query(space);
            query.cube = Some(CUBE.into());
            queries.push(query);
            let names = journey.measures.iter().map(|measure| {
                let name = format!("named{}", cube.measures.len());
                cube.measures.insert(name.clone(), measure.sql(space));
                name
            });
            statements.push(statement(space, journey, names.collect()));
        }
        Self { cube, queries, statements }
    }

    /// Each question, and all that `session` is told in answer but for versions and times.
    fn transcript(&self, session: &Session) -> Vec<(String, String)> {
        let mut lines = vec![("describe".to_string(), format!("{:#?}", session.describe().unwrap()))];
        for query in &self.queries {
            let (answer, plan) = (told(Ok(session.execute(query).unwrap())), session.explain(query).unwrap());
            let stopped = told(session.execute(&limited(query, 1, 3)));
            lines.push((format!("{query:?}"), format!("{answer}\n{plan:?}\n{stopped}")));
        }
        for statement in &self.statements {
            let stopped = SqlQuery::new(statement.as_str()).with_context_value(QueriesResultLimit::with_limit(1, 3));
            let ways: [SqlQuery; 3] = [statement.as_str().into(), format!("explain {statement}").into(), stopped];
            lines.push((statement.clone(), ways.map(|way| told(session.sql(way))).join("\n")));
        }
        lines
    }
}

/// A journey in SQL, in an order that leaves no ties.
fn statement(space: &Space, journey: &Journey, measures: Vec<String>) -> String {
    let (mut columns, mut paths) = (Vec::new(), Vec::new());
    for level in &journey.by {
        let path: Vec<_> = space.axes[level.axis].levels[..level.depth].iter().map(|it| it.name.to_string()).collect();
        paths.push(if journey.subtotals { format!("rollup({})", path.join(", ")) } else { path.join(", ") });
        columns.extend(path);
    }
    columns.extend(measures.iter().map(|name| format!("measure({name}) as {name}")));
    let clause = |words: &str, items: Vec<String>, separator: &str| match items.is_empty() {
        true => String::new(),
        false => format!(" {words} {}", items.join(separator)),
    };
    let filter = clause("where", journey.conditions.iter().map(Expr::to_string).collect(), " and ");
    let order_by = clause("order by", (1..=columns.len()).map(|place| place.to_string()).collect(), ", ");
    format!("select {} from cubes.{CUBE}{filter}{}{order_by}", columns.join(", "), clause("group by", paths, ", "))
}

/// An error with its fields, or a result with its counts and all that its dictionaries hold.
fn told(outcome: Result<Cells>) -> String {
    let cells = match outcome {
        Ok(cells) => cells,
        Err(error) => return format!("{error}\n{error:?}"),
    };
    let columns = cells.batches().iter().flat_map(|batch| batch.columns());
    let dictionaries = columns.filter_map(|column| column.as_any_dictionary_opt());
    let mut words: Vec<_> = dictionaries.flat_map(|it| values(it.values())).map(|word| text(&word)).collect();
    words.sort();
    format!("{}{words:?}\n{:?}", table(&cells), cells.stats())
}
