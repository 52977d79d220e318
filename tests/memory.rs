//! A query's own memory limit, and the pool that all of an engine's queries share.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ashlar_cube::arrow::array::{ArrayRef, AsArray, Int64Array};
use ashlar_cube::arrow::datatypes::{DataType, Int64Type};
use ashlar_cube::datafusion::common::{Result, ScalarValue};
use ashlar_cube::datafusion::logical_expr::function::AccumulatorArgs;
use ashlar_cube::datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, Volatility, create_udaf, create_udf,
};
use ashlar_cube::{Engine, Error, GetAggregatesQuery, QueriesMemoryLimit, SetBy};

use crate::check::{Setting, by, total};
use crate::limits::limited;
use crate::probe::{Probe, eventually, numbers};

const MIB: u64 = 1 << 20;

/// The number of rows, or the size and the origin of the memory that ran out.
fn outcome(engine: &Engine, query: &GetAggregatesQuery) -> Result<usize, (u64, Option<SetBy>)> {
    engine.session().execute(query).map(|cells| cells.row_count()).map_err(|error| match error {
        Error::MemoryLimit { max_bytes, set_by, .. } => (max_bytes, set_by),
        other => panic!("wanted a result or a lack of memory, got: {other}"),
    })
}

fn within(query: GetAggregatesQuery, bytes: u64) -> GetAggregatesQuery {
    query.with_context_value(QueriesMemoryLimit::with_limit(bytes))
}

#[test]
fn the_limit_covers_locations_and_aggregate_states() {
    let cases = [
        (by(["id"]).measures(["sum(amount) as it"]), 20_000),
        (total(["median(amount * 1.5) as it"]), 1),
        (total(["count(distinct amount * 1000003) as it"]), 1),
        (total(["length(string_agg(cast(amount as varchar), ' ')) as it"]), 1),
    ];
    for setting in Setting::each_strategy(0, &[None]) {
        let engine = setting.open(numbers(20_000));
        for (query, rows) in &cases {
            let at = |bytes| outcome(&engine, &within(query.clone(), bytes));
            assert_eq!(at(32 << 10), Err((32 << 10, Some(SetBy::Query))), "{:?} under {setting:?}", query.measures);
            assert_eq!(at(256 * MIB), Ok(*rows), "{:?} under {setting:?}", query.measures);
        }
    }
}

#[test]
fn memory_follows_the_location_limit_and_not_the_result() {
    let engine = numbers(150_000).with_threads(2).open().unwrap();
    let query = within(by(["id"]).measures(["sum(amount) as a", "avg(amount) as b", "max(amount) as c"]), 2 * MIB);
    assert_eq!(engine.session().execute(&query).unwrap_err().kind(), "memory_limit");
    assert_eq!(engine.session().execute(&limited(&query, 100, 100)).unwrap_err().kind(), "result_size");
}

/// `hoard(x, n)` reads `x`, and says that its state takes `n` MiB. With room for a copy, a query takes twice that.
fn hoard() -> AggregateUDF {
    let (int, start) = (DataType::Int64, Arc::new(|_: AccumulatorArgs| Ok(Box::new(Hoard(0)) as _)));
    create_udaf("hoard", vec![int.clone(); 2], int.clone().into(), Volatility::Immutable, start, vec![int].into())
}

#[derive(Debug)]
struct Hoard(i64);

impl Accumulator for Hoard {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.merge_batch(&values[1..])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0 = states[0].as_primitive::<Int64Type>().iter().flatten().fold(self.0, i64::max);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        self.0 as usize * MIB as usize
    }
}

/// An engine with a pool of 64 MiB. With one thread, a query has one state.
fn pooled(facts: usize, probe: &Arc<Probe>) -> Engine {
    let builder = probe.attach(numbers(facts)).with_aggregate_function(hoard());
    builder.with_threads(1).with_memory_pool(64 * MIB).open().unwrap()
}

#[test]
fn the_pool_bounds_a_query_without_a_limit_and_gets_its_memory_back() {
    let engine = pooled(3_000, &Probe::counting());
    for _ in 0..4 {
        assert_eq!(outcome(&engine, &total(["hoard(amount, 32) as it"])), Err((64 * MIB, None)));
        assert_eq!(outcome(&engine, &total(["hoard(amount, 31) as it"])), Ok(1));
    }
}

#[test]
fn when_the_pool_runs_out_the_query_that_holds_the_most_fails() {
    // The large query crawls rather than blocks, since the small one may wait for it to give its memory back.
    let probe = Probe::slowing(20_000, Duration::from_millis(200));
    let engine = pooled(130_000, &probe);
    thread::scope(|scope| {
        let large = scope.spawn(|| outcome(&engine, &total(["hoard(probe(amount), 28) as it"])));
        eventually(|| probe.is_reached() || large.is_finished());
        assert!(probe.is_reached(), "the large query fits while it is alone");
        let small = outcome(&engine, &total(["hoard(amount, 8) as it"]));
        probe.release();
        assert_eq!((large.join().unwrap(), small), (Err((64 * MIB, None)), Ok(1)));
    });
}

#[test]
fn an_aggregate_is_charged_for_the_whole_of_the_buffers_that_it_keeps() {
    // Each call's result has a MiB of capacity, and 20,480 facts take at least 20 calls.
    let roomy = Arc::new(|arguments: &[ColumnarValue]| {
        let mut values = Vec::with_capacity(MIB as usize / 8);
        values.extend_from_slice(arguments[0].to_array(1)?.as_primitive::<Int64Type>().values());
        Ok(ColumnarValue::Array(Arc::new(Int64Array::from(values))))
    });
    let roomy = create_udf("roomy", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, roomy);
    let engine = numbers(20_480).with_scalar_function(roomy).with_threads(1).open().unwrap();
    let at = |measure, bytes| outcome(&engine, &within(total([measure]), bytes));
    assert_eq!(at("array_agg(roomy(amount))", 16 * MIB), Err((16 * MIB, Some(SetBy::Query))));
    assert_eq!(at("array_agg(roomy(amount))", 24 * MIB), Ok(1));
    assert_eq!(at("bit_xor(roomy(amount))", 4 * MIB), Ok(1));
}

#[test]
fn an_ordered_aggregate_is_charged_for_the_values_that_it_holds() {
    let engine = numbers(10_000).with_threads(1).open().unwrap();
    let wide = "lpad(cast(id as varchar), 500, '0')";
    let at = |measure: String, bytes| outcome(&engine, &within(total([&measure]), bytes));
    assert_eq!(at(format!("nth_value({wide}, 2 order by id)"), 4 * MIB), Err((4 * MIB, Some(SetBy::Query))));
    assert_eq!(at(format!("nth_value({wide}, 2 order by id)"), 64 * MIB), Ok(1));
    assert_eq!(at(format!("first_value({wide} order by id)"), 4 * MIB), Ok(1));

    let in_order = "array_agg(id order by -id) = array_sort(array_agg(id), 'desc') as it";
    assert_eq!(engine.session().execute(&total([in_order])).unwrap().get(&[], "it"), Some(true.into()));
}
