//! Scalar and aggregate functions of the user's own.

use std::sync::{Arc, LazyLock};

use ashlar_cube::arrow::array::{ArrayRef, AsArray};
use ashlar_cube::arrow::datatypes::{DataType, Int64Type};
use ashlar_cube::datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use ashlar_cube::datafusion::logical_expr::function::AccumulatorArgs;
use ashlar_cube::datafusion::logical_expr::{
    Accumulator, AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udaf, create_udf,
};

use crate::check::{Fixture, Folder, by, total};
use crate::rides::{FILES, MODEL, RIDES};

static EXTENDED: LazyLock<Fixture> = LazyLock::new(|| {
    let model = MODEL.replace("minutes * 60", "doublings(minutes) * 10")
        + "dimensions.length.length.levels = [{ name = 'parity', from = 'doublings(minutes) % 2' }]
           measures.compound = 'multiplied(minutes)'";
    let folder = Folder::new(&model, FILES);
    Fixture::built(|| folder.builder().with_scalar_function(doublings()).with_aggregate_function(multiplied()))
});

/// The whole logarithm to base two, which fails for zero.
fn doublings() -> ScalarUDF {
    let call = Arc::new(|arguments: &[ColumnarValue]| {
        let log =
            |n: i64| n.checked_ilog2().map(i64::from).ok_or_else(|| exec_datafusion_err!("nothing doubles to {n}"));
        let logs = arguments[0].to_array(1)?.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(log)?;
        Ok(ColumnarValue::Array(Arc::new(logs)))
    });
    create_udf("doublings", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, call)
}

fn multiplied() -> AggregateUDF {
    let (int, start) = (DataType::Int64, Arc::new(|_: AccumulatorArgs| Ok(Box::new(Product(None)) as _)));
    create_udaf("multiplied", vec![int.clone()], int.clone().into(), Volatility::Immutable, start, vec![int].into())
}

#[derive(Debug)]
struct Product(Option<i64>);

impl Accumulator for Product {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0 = values[0].as_primitive::<Int64Type>().iter().flatten().chain(self.0).reduce(|a, b| a * b);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

#[test]
fn a_scalar_function_works_in_columns_levels_filters_and_measures() {
    EXTENDED.check(
        by(["parity"])
            .measures(["sum(seconds) as a", "max(doublings(minutes)) as b", "DOUBLINGS(ridden) as c"])
            .filter("doublings(minutes) > 0"),
        "parity, a,  b, c
         0,      60, 4, 4
         1,      90, 5, 5",
    );
}

#[test]
fn an_aggregate_function_merges_into_totals_and_takes_a_filter() {
    EXTENDED.check(
        by(["city"]).measures(["compound", "multiplied(stops) filter (where stops > 2) + 1 as it"]).with_subtotals(),
        "city,   compound, it,   _grouping
         null,   32768,    17,   1
         Bergen, 4096,     17,   0
         Oslo,   8,        null, 0",
    );
}

#[test]
fn a_functions_error_reaches_the_caller_and_harms_nothing() {
    for session in EXTENDED.sessions() {
        let error = session.execute(&total(["sum(doublings(stops)) as it"])).unwrap_err();
        assert!(error.to_string().contains("nothing doubles to 0"), "{error}");
    }
    EXTENDED.check(total(["sum(doublings(stops)) as it"]).filter("stops > 0"), "it \n 5");
}

#[test]
fn a_function_belongs_to_the_engine_that_registered_it() {
    EXTENDED.check(total(["doublings(trips) as it"]), "it \n 2");
    RIDES.check_error(total(["doublings(trips) as it"]), "query", &["doublings"]);
}

#[test]
fn a_users_aggregate_heeds_distinct() {
    EXTENDED.check(total(["multiplied(distinct stops + 1) as it"]), "it \n 30");
}

#[test]
fn a_function_that_panics_fails_only_its_query() {
    let call = Arc::new(|_: &[ColumnarValue]| panic!("not today"));
    let fickle = create_udf("fickle", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, call);
    let folder = Folder::new(MODEL, FILES);
    let engines = Fixture::built(|| folder.builder().with_scalar_function(fickle.clone()));
    for measure in
        ["fickle(1)", "fickle(trips)", "sum(fickle(id))", "bit_or(fickle(id))", "array_agg(distinct fickle(id))"]
    {
        engines.check_error(total([measure]), "query", &["not today"]);
    }
    engines.check(total(["trips"]), "trips \n 6");
}
