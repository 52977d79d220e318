//! The cubes in a DataFusion context of the user's own.

use ashlar_cube::arrow::array::ArrayRef;
use ashlar_cube::arrow::compute::cast;
use ashlar_cube::arrow::datatypes::DataType;
use ashlar_cube::datafusion::prelude::SessionContext;
use ashlar_cube::{QueriesResultLimit, Result, Session, Value};
use tokio::runtime::Builder;

use super::FLEET;
use crate::check::{assert_error, values};
use crate::naive::Row;

/// The rows of a statement that `context` runs.
pub fn collect(context: &SessionContext, statement: &str) -> Result<Vec<Row>> {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let batches = runtime.block_on(async { context.sql(statement).await?.collect().await })?;
    let read = |column: &ArrayRef| match column.data_type() {
        narrow if narrow.is_integer() => values(&cast(column, &DataType::Int64).unwrap()),
        DataType::Utf8View => values(&cast(column, &DataType::Utf8).unwrap()),
        _ => values(column),
    };
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(read).collect();
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect::<Row>()));
    }
    Ok(rows)
}

fn context_with(session: &Session) -> SessionContext {
    let context = SessionContext::new();
    collect(&context, "create table fares as values ('Oslo', 10), ('Bergen', 100)").unwrap();
    session.register_in(&context).unwrap();
    context
}

#[test]
fn cubes_and_their_measures_join_the_users_own_tables() {
    let context = context_with(&FLEET.engine().session());
    let cases: [(&str, &[i64]); 4] = [
        ("select id from cubes.rides where district = 'Sentrum' and year = 2024 order by 1", &[4, 5]),
        ("select measure(riders) as n from cubes.rides group by rollup(month) order by n", &[1, 2, 2, 3]),
        ("select measure(before) from cubes.rides where year = 2024 group by year", &[3]),
        (
            "select m * column2 from (select city, measure(ridden) as m from cubes.rides group by city) t
             join fares on city = column1 order by 1",
            &[70, 5_600],
        ),
    ];
    for (statement, wanted) in cases {
        let wanted: Vec<_> = wanted.iter().map(|&number| [Value::Int(number)]).collect();
        assert_eq!(collect(&context, statement).unwrap(), wanted, "{statement}");
    }
}

#[test]
fn a_grouping_that_is_handed_over_keeps_the_sessions_limits() {
    let mut session = FLEET.engine().session();
    session.context_mut().set(QueriesResultLimit::with_limit(3, 3));
    let context = context_with(&session);
    assert_eq!(collect(&context, "select count(*) from cubes.rides group by pass").unwrap().len(), 3);
    let error = collect(&context, "select dock from cubes.rides group by dock limit 1").unwrap_err();
    assert_error(&error, "result_size", &["dock"]);
}

#[test]
fn a_restricted_session_registers_only_what_it_may_see() {
    let mut session = FLEET.engine().session();
    session.restrict("rider = 'Bo'");
    let context = context_with(&session);
    assert_eq!(collect(&context, "select id from cubes.rides order by 1").unwrap(), [[Value::Int(2)], [Value::Int(6)]]);
    assert_eq!(collect(&context, "select measure(regardless) from cubes.rides").unwrap(), [[Value::Int(34)]]);
    assert!(collect(&context, "select id from rides").is_err());
}
