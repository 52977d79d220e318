//! A seeded mutation fuzzer for the parsers that Ashlar has of its own. The tests run it briefly, and a benchmark at length.
//!
//! An input may be refused. It may not panic, nor break the promise that its target checks.

mod inputs;
mod manifest;

use std::cell::OnceCell;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use ashlar_cube::{
    Change, ColumnType, DecisionTable, Engine, EngineBuilder, GetAggregatesQuery, HitPolicy, QueriesTimeLimit, Result,
    Session, Value,
};
use fastrand::Rng;
use tempfile::TempDir;

use self::inputs::Grammar;
use self::manifest::State;

pub const TARGETS: [&str; 4] = ["cell", "measure", "request", "manifest"];

pub struct Fuzzer {
    grammar: Grammar,
    engine: Engine,
    state: OnceCell<State>,
    folder: TempDir,
}

/// With one thread, an input does the same each time.
fn builder() -> EngineBuilder {
    Engine::builder().with_threads(1).with_memory_pool(64 << 20)
}

fn session_of(engine: &Engine) -> Session {
    let mut session = engine.session();
    session.context_mut().set(QueriesTimeLimit::with_limit(Duration::from_secs(2)));
    session
}

impl Fuzzer {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("model.toml"), include_str!("model.toml")).unwrap();
        fs::write(folder.path().join("t.csv"), include_str!("t.csv")).unwrap();
        let engine = builder().with_file(folder.path().join("model.toml")).open().unwrap();
        Self { grammar: Grammar::load(), engine, state: OnceCell::new(), folder }
    }

    /// The input of a target that has this seed.
    pub fn input(&self, target: &str, seed: u64) -> Vec<u8> {
        let random = &mut Rng::with_seed(seed);
        let (mut input, mutations) = match target {
            "manifest" => (random.choice(&self.state().samples).unwrap().clone(), [1, 1, 1, 2, 3]),
            rule => (self.grammar.sentence(rule, random), [0, 0, 1, 1, 4]),
        };
        (0..mutations[random.usize(..5)]).for_each(|_| self.grammar.mutate(&mut input, random));
        input
    }

    /// Gives an input to a target, and returns why it was refused if it was.
    pub fn run(&self, target: &str, input: &[u8]) -> Option<String> {
        let text = String::from_utf8_lossy(input);
        let outcome = match target {
            "cell" => self.cell(&text),
            "measure" => self.measure(&text),
            "manifest" => self.state().run(input),
            _ => return self.request(input),
        };
        outcome.err().map(|error| error.to_string())
    }

    /// As a condition on each type, a cell matches the same values whichever index finds them. It is also read from a
    /// file of semicolons, and as an action.
    fn cell(&self, cell: &str) -> Result<()> {
        let file = format!("n;label\n\"{}\";a\n[0,5..9];b", cell.replace('"', "\"\""));
        let _ = self.engine.session().what_if([Change::rules("band", file)]);
        let samples = [
            (ColumnType::Int, Value::Int(2)),
            (ColumnType::Float, 0.5.into()),
            (ColumnType::Decimal(38, 2), 1.into()),
            (ColumnType::Text, "Porto".into()),
            (ColumnType::Bool, true.into()),
            (ColumnType::Date, Value::Date(20_484)),
            (ColumnType::Timestamp, Value::Timestamp(0)),
        ];
        let outcomes = samples.map(|(column_type, value)| {
            let matches = |rule: [&str; 2], validate| {
                let table = DecisionTable::new("d").with_input("x", column_type).with_output("y", column_type);
                let table = table.with_hit(HitPolicy::All).with_rule(rule).with_validate(validate);
                let decider = builder().with_decision(table).open()?.session().decider("d")?;
                let _ = decider.flaws();
                let rules = |value| decider.decide_row(&[value]).map(|verdict| verdict.rules);
                Result::<_>::Ok([rules(value.clone())?, rules(Value::Null)?])
            };
            let _ = matches(["-", cell], true);
            let by_sieve = matches([cell, ""], true)?;
            assert_eq!(by_sieve, matches([cell, ""], false).unwrap(), "the indexes disagree on {column_type}");
            Ok(())
        });
        outcomes.into_iter().reduce(Result::or).unwrap()
    }

    /// A measure leaves no memory reserved, and its result can be written.
    fn measure(&self, measure: &str) -> Result<()> {
        let query = GetAggregatesQuery::default().by(["city", "month"]).measures([measure]).with_subtotals();
        let outcome = session_of(&self.engine).execute(&query).map(|cells| drop(cells.to_string()));
        assert_eq!(self.engine.metrics().query_bytes, 0, "memory is still reserved");
        outcome
    }

    /// Each answer is one line of JSON, also after whatever was committed. So each input gets a new engine.
    fn request(&self, request: &[u8]) -> Option<String> {
        let mut session = session_of(&builder().with_file(self.model()).open().unwrap());
        let (lines, mut answers) = ([request, b"\n", br#"{"op": "describe"}"#].concat(), Vec::new());
        session.answer_lines(&lines[..], &mut answers).unwrap();
        let answers = String::from_utf8(answers).unwrap();
        for answer in answers.lines() {
            serde_json::from_str::<&serde_json::value::RawValue>(answer).expect("an answer is JSON");
        }
        answers.lines().find(|answer| answer.starts_with(r#"{"error""#)).map(Into::into)
    }

    fn state(&self) -> &State {
        self.state.get_or_init(|| State::new(&self.model()))
    }

    fn model(&self) -> PathBuf {
        self.folder.path().join("model.toml")
    }
}
