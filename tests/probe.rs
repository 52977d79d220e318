//! Looks inside a running query through a user function, so that no test has to guess how far it has got.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::arrow::datatypes::DataType;
use ashlar_cube::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use ashlar_cube::{Cube, Engine, EngineBuilder, Table};

/// How long a test waits for what must happen, before it fails instead of hanging.
const PATIENCE: Duration = Duration::from_secs(60);

/// A cube of `facts` numbers. The level `id` and the column `amount` count from 0, and `digit` is their last digit.
pub fn numbers(facts: usize) -> EngineBuilder {
    let column = |modulus| Arc::new(Int64Array::from_iter_values((0..facts as i64).map(|n| n % modulus))) as ArrayRef;
    let columns = [("id", column(i64::MAX)), ("digit", column(10)), ("amount", column(i64::MAX))];
    Engine::builder()
        .with_table(Table::from_batches("numbers", [RecordBatch::try_from_iter(columns).unwrap()]))
        .with_cube(Cube::builder("numbers").with_single_level_dimensions(["digit", "id"]).build().unwrap())
}

/// The state of `probe(x)`, a function that gives `x` back, counts the rows that it sees and can hold them up.
#[derive(Default)]
pub struct Probe {
    rows: AtomicUsize,
    free_rows: usize,
    pause: Duration,
    released: AtomicBool,
}

impl Probe {
    /// Holds nothing up.
    pub fn counting() -> Arc<Self> {
        Arc::default()
    }

    /// Holds every call until released.
    pub fn blocking() -> Arc<Self> {
        Self::slowing(0, PATIENCE)
    }

    /// Lets `free_rows` by, then holds each call for `pause` until released.
    pub fn slowing(free_rows: usize, pause: Duration) -> Arc<Self> {
        Arc::new(Self { free_rows, pause, ..Self::default() })
    }

    /// Registers the function.
    pub fn attach(self: &Arc<Self>, builder: EngineBuilder) -> EngineBuilder {
        let probe = self.clone();
        let call = Arc::new(move |arguments: &[ColumnarValue]| {
            if let ColumnarValue::Array(array) = &arguments[0]
                && probe.rows.fetch_add(array.len(), SeqCst) + array.len() > probe.free_rows
            {
                wait(probe.pause, || probe.released.load(SeqCst));
            }
            Ok(arguments[0].clone())
        });
        let int = DataType::Int64;
        builder.with_scalar_function(create_udf("probe", vec![int.clone()], int, Volatility::Immutable, call))
    }

    /// How many rows it has seen.
    pub fn rows(&self) -> usize {
        self.rows.load(SeqCst)
    }

    /// Whether a query has come far enough to be held up.
    pub fn is_reached(&self) -> bool {
        self.rows() > self.free_rows
    }

    pub fn release(&self) {
        self.released.store(true, SeqCst);
    }
}

/// Waits for another thread to make `condition` true.
#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    assert!(wait(PATIENCE, condition), "it never happened");
}

fn wait(longest: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() && start.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(1));
    }
    condition()
}
