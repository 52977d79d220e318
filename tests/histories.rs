//! After any history of commits and merges, rows, counts and verdicts equal the naive twin's over the rows that are
//! left, with rollups and without.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ashlar_cube::arrow::compute::concat_batches;
use ashlar_cube::{Change, Engine, Rollup, Session, Value};
use fastrand::Rng;

use crate::check::Setting;
use crate::generate::{Questions, Variety, for_each_seed, world};
use crate::naive::{Expr, Field, Operator, Question, Row, Scope, Sorted, Table, World};
use crate::properties::{OnPanic, assert_agrees};

#[test]
fn many_small_commits() {
    let served = AtomicUsize::new(0);
    for_each_seed(4, |seed, rng| {
        served.fetch_add(live_through(seed, rng, 60, &[1, 1, 1, 2, 5, 30], 40), Relaxed);
    });
    assert!(served.into_inner() > 0, "no rollup served a query");
}

#[test]
fn large_commits_among_small_ones() {
    let served = AtomicUsize::new(0);
    for_each_seed(2, |seed, rng| {
        served.fetch_add(live_through(seed, rng, 3_000, &[1, 3, 2_500], 16), Relaxed);
    });
    assert!(served.into_inner() > 0, "no rollup served a query");
}

/// Makes `steps` commits, whose changes bring one of `sizes` rows. Returns how many answers came from a rollup.
fn live_through(seed: usize, rng: &mut Rng, facts: usize, sizes: &[usize], steps: usize) -> usize {
    let mut history = History::new(world(rng, facts, Variety::Mixed), ["ticket", "serial"][seed % 2]);
    let covered = [(); 2].map(|()| coverable_question(rng, &history.world));
    let [plain, _, rolled, _] = Setting::each_strategy(seed, &[None, Some(facts / 3)]);
    let engines = [history.open(plain, &[]), history.open(rolled, &covered)];
    let mut pinned = (history.world.clone(), engines.each_ref().map(pin));
    let mut served = 0;
    for step in 1..=steps {
        let before = history.world.clone();
        let changes: Vec<_> = (0..rng.usize(1..4)).map(|_| history.change(rng, sizes)).collect();
        let _note = OnPanic(format!("at step {step}"));
        let sessions = engines.each_ref().map(Engine::session);
        match rng.u8(..10) {
            0 => {
                let spoilt = || changes.iter().cloned().chain([Change::delete("sales", "nowhere = 1")]);
                sessions.iter().for_each(|session| assert!(session.commit(spoilt()).is_err()));
                history.world = before;
            }
            1 => {
                let supposed = sessions.each_ref().map(|session| session.what_if(changes.clone()).unwrap());
                served += ask(rng, &std::mem::replace(&mut history.world, before), &supposed, &covered);
            }
            _ => sessions.iter().for_each(|session| _ = session.commit(changes.clone()).unwrap()),
        }
        if rng.u8(..8) == 0 {
            engines.iter().for_each(|engine| engine.compact().unwrap());
        }
        if step % 4 == 0 {
            served += ask(rng, &history.world, &sessions, &covered);
        }
        if step % 16 == 0 {
            served += ask(rng, &pinned.0, &pinned.1, &covered);
            pinned = (history.world.clone(), engines.each_ref().map(pin));
        }
    }
    served
}

fn pin(engine: &Engine) -> Session {
    let mut session = engine.session();
    session.pin();
    session
}

/// A question with only such aggregates as a rollup keeps.
fn coverable_question(rng: &mut Rng, world: &World) -> Question {
    let Question { by, mut measures, .. } = Questions { rng, world, facts: &world.facts(), most_groupings: 1 }.any();
    let is_large = |text: String| ["distinct", "median", "quantile", "corr"].iter().any(|name| text.contains(name));
    measures.retain(|(_, measure)| !is_large(measure.to_string().to_lowercase()));
    if by.is_empty() || measures.is_empty() {
        return coverable_question(rng, world);
    }
    Question { by, measures, ..Question::default() }
}

/// Asks any question, and one that a rollup should cover. Returns how many answers came from a rollup.
fn ask(rng: &mut Rng, world: &World, sessions: &[Session], covered: &[Question]) -> usize {
    let facts = world.facts();
    let mut coarser = rng.choice(covered).unwrap().clone();
    let field = rng.choice(coarser.by.concat()).unwrap().field;
    coarser.conditions.extend(rng.bool().then(|| comparison(rng, field, &facts)));
    coarser.by.iter_mut().for_each(|path| path.truncate(rng.usize(..=path.len() + 1)));
    coarser.by.retain(|path| !path.is_empty());

    let mut served = 0;
    for question in [coarser, Questions { rng, world, facts: &facts, most_groupings: 6 }.any()] {
        let (query, answer) = (question.query(), question.answer(&facts));
        for session in sessions {
            let _note = OnPanic(format!("{} facts: {query:#?}", facts.len()));
            assert_agrees(session, &query, &answer, facts.len() as u64);
            served += usize::from(session.execute(&query).is_ok_and(|cells| cells.stats().retrievals[0].rollup));
        }
    }
    served
}

/// Compares a field with its value in one of `rows`.
fn comparison(rng: &mut Rng, field: Field, rows: &[Row]) -> Expr {
    let value = rng.choice(rows).map_or(Value::Null, |row| row[field.place].clone());
    let operator = rng.choice([Operator::Equal, Operator::Equal, Operator::Below]).unwrap();
    Expr::Field(field).binary(operator, Expr::Constant(value))
}

/// A world that changes. Its tables are numbered with the facts first.
struct History {
    world: World,
    /// The tables as they began, from which new rows take their values.
    origins: Vec<Table>,
    /// The column of the facts that is made their key.
    key: Field,
    keys_made: i64,
}

impl History {
    fn new(world: World, key: &'static str) -> Self {
        let mut history = Self { key: world.field(key), world, origins: Vec::new(), keys_made: 0 };
        for row in 0..history.world.facts.rows.len() {
            history.world.facts.rows[row][history.key.place] = history.new_key();
        }
        history.origins = (0..=history.world.joins.len()).map(|table| history.table(table).clone()).collect();
        history
    }

    fn open(&self, setting: Setting, covered: &[Question]) -> Engine {
        let mut cube = self.world.cube();
        for query in covered.iter().map(Question::query) {
            let mut rollup = Rollup::default();
            (rollup.by, rollup.measures) = (query.by, query.measures);
            cube.rollups.push(rollup);
        }
        let tables = self.origins.iter().enumerate().map(|(number, table)| {
            ashlar_cube::Table::from_batches(table.name, table.batches()).with_key([self.key_of(number).name])
        });
        setting.open(tables.fold(Engine::builder().with_cube(cube), |builder, table| builder.with_table(table)))
    }

    /// Changes one table here, and returns the same change for an engine.
    fn change(&mut self, rng: &mut Rng, sizes: &[usize]) -> Change {
        let number = if rng.u8(..3) == 0 { rng.usize(1..self.origins.len()) } else { 0 };
        let (origin, key) = (self.origins[number].clone(), self.key_of(number));
        let column = |place: usize| Field { name: origin.columns[place].0, place };
        let tested = if rng.bool() { key } else { column(rng.usize(..origin.columns.len())) };
        let condition = comparison(rng, tested, &self.table(number).rows);
        let passes = |row: &Row| condition.holds(Scope::Fact(row)).unwrap();
        match rng.u8(..6) {
            0 => {
                self.table(number).rows.retain(|row| !passes(row));
                Change::delete(origin.name, condition.to_string())
            }
            1 => {
                let set = column(
                    rng.choice((0..origin.columns.len()).filter(|&it| it != key.place).collect::<Vec<_>>()).unwrap(),
                );
                let value = rng.choice(&origin.rows).map_or(Value::Null, |row| row[set.place].clone());
                self.table(number)
                    .rows
                    .iter_mut()
                    .filter(|row| passes(row))
                    .for_each(|row| row[set.place] = value.clone());
                Change::update(origin.name, [(set.name, Expr::Constant(value).to_string())], condition.to_string())
            }
            kind => {
                let (count, appends) = (*rng.choice(sizes).unwrap(), number == 0 && kind < 4);
                let mixed =
                    |_| (0..origin.columns.len()).map(|at| Some(rng.choice(&origin.rows)?[at].clone())).collect();
                let mut rows: Vec<Row> = (0..count).filter_map(mixed).collect();
                rows.iter_mut().filter(|_| appends).for_each(|row| row[key.place] = self.new_key());

                let table = self.table(number);
                let keyed = table.rows.drain(..).chain(rows.clone()).map(|row| (Sorted(row[key.place].clone()), row));
                let mut latest = BTreeMap::new();
                latest.extend(keyed);
                table.rows = latest.into_values().collect();

                let (name, batches) = (origin.name, Table { rows, ..origin }.batches());
                let batch = concat_batches(&batches[0].schema(), &batches).unwrap();
                if appends { Change::append(name, batch) } else { Change::upsert(name, batch) }
            }
        }
    }

    fn table(&mut self, number: usize) -> &mut Table {
        if number == 0 { &mut self.world.facts } else { &mut self.world.joins[number - 1].table }
    }

    fn key_of(&self, number: usize) -> Field {
        if number == 0 { self.key } else { Field { name: self.origins[number].columns[0].0, place: 0 } }
    }

    fn new_key(&mut self) -> Value {
        self.keys_made += 1;
        if self.key.name == "serial" { format!("s{}", self.keys_made).into() } else { self.keys_made.into() }
    }
}
