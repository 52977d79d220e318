//! What the tests of calculated tables and recurring analytics stand on.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ashlar_cube::{EngineBuilder, Session, Timestamp, Value};

use crate::check::{rows, text};

/// A clock that shows what it was last set to.
#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    pub fn attach(&self, builder: EngineBuilder) -> EngineBuilder {
        let micros = self.0.clone();
        builder.with_clock(move || time(micros.load(SeqCst)))
    }

    pub fn set(&self, time: &str) {
        self.set_micros(time.parse::<Timestamp>().unwrap().as_micros());
    }

    pub fn set_micros(&self, micros: i64) {
        self.0.store(micros, SeqCst);
    }

    pub fn advance(&self, micros: i64) {
        self.0.fetch_add(micros, SeqCst);
    }
}

fn time(micros: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros.try_into().expect("no test goes back before 1970"))
}

/// A statement's rows, each as one line, sorted. Floats are rounded, since the order of a sum moves their last digits.
#[track_caller]
pub fn lines(session: &Session, sql: &str) -> Vec<String> {
    let cell = |value: &Value| match value {
        Value::Float(number) => format!("{:?}", ((number + 1e-10) * 1e6).round() / 1e6 + 0.0),
        other => text(other),
    };
    let cells = session.sql(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let mut lines: Vec<_> = rows(&cells).iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(" ")).collect();
    lines.sort();
    lines
}
