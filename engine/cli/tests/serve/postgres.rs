//! The PostgreSQL port, with `tokio-postgres`. `tests/clients` has psql and Python's drivers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, IsolationLevel, NoTls, SimpleQueryMessage};

use super::{ENDLESS, MODEL, Served};

const COUNTRIES: &str = "select distinct country from cubes.sales order by 1";

fn code(error: &Error) -> String {
    error.code().unwrap_or_else(|| panic!("{error:?} has no SQLSTATE")).code().into()
}

/// The rows of a simple query with a space between any two values, or else its SQLSTATE.
async fn outcome(client: &Client, text: &str) -> String {
    let values = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => {
            (0..row.len()).map(|place| row.get(place).unwrap_or("null").to_owned()).collect()
        }
        _ => Vec::new(),
    };
    match client.simple_query(text).await {
        Ok(messages) => messages.iter().flat_map(values).collect::<Vec<_>>().join(" "),
        Err(error) => code(&error),
    }
}

async fn check(client: &Client, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(outcome(client, text).await, *expected, "{text:.200}: {:?}", client.simple_query(text).await.err());
    }
}

#[tokio::test]
async fn nobody_gets_in_without_their_password() {
    let served = Served::new(MODEL, &[]);
    for (user, password) in [("ana", "rui!"), ("ana", "ficha"), ("nobody", "ana!")] {
        assert_eq!(code(&served.sign_in(user, password).await.unwrap_err()), "28P01");
    }
    let in_place_of_the_password: [(&[u8], _); 4] = [
        (b"Q\0\0\0\x0dselect 1\0", "sign in first"),
        (b"p\0\0\0\x06x\0", "malformed"),
        (b"E\0\0\0\0", "malformed"),
        (b"p\x01\0\0\0", "at most 16 KiB"),
    ];
    for (message, refusal) in in_place_of_the_password {
        let (mut stream, mut replies) = (TcpStream::connect(&served.postgres).unwrap(), String::new());
        stream.write_all(&[b"\0\0\0\x12\0\x03\0\0user\0ana\0\0", message].concat()).unwrap();
        stream.read_to_string(&mut replies).unwrap();
        assert!(replies.contains("FATAL") && replies.contains(refusal), "{replies:?}");
    }
}

#[tokio::test]
async fn an_error_has_its_sqlstate_and_the_connection_goes_on() {
    let served = Served::new(MODEL, &[]);
    let (ana, other, rui) = (served.connect("ana").await, served.connect("ana").await, served.connect("rui").await);
    check(&ana, &[("set intermediate_limit = 2", ""), (COUNTRIES, "54000"), ("show intermediate_limit", "2")]).await;
    assert_eq!(code(&ana.query(COUNTRIES, &[]).await.unwrap_err()), "54000");
    check(&other, &[(COUNTRIES, "France Portugal Spain"), ("show intermediate_limit", "unset")]).await;
    check(&rui, &[(COUNTRIES, "Portugal"), ("select * from orders", "42501"), ("set role = loader", "42704")]).await;
    let cases = [
        ("SET intermediate_limit TO DEFAULT", ""),
        (COUNTRIES, "France Portugal Spain"),
        ("set memory_limit = 1; select distinct order_id from orders", "53200"),
        ("reset all; set statement_timeout = 50; show time_limit", "50ms"),
        (ENDLESS, "57014"),
        ("discard all; begin; set local transient_limit = 1_000; show transient_limit", "1000"),
        ("select 9223372036854775807 + id from kinds", "22003"),
        ("show transient_limit; commit; show transient_limit", "1000 unset"),
        ("select 'é;\n' ; -- ;\n select /* ; */ 'ü';;", "é;\n ü"),
        (" ; ", ""),
        ("select 'open", "42000"),
        ("delete from orders", "42000"),
        ("copy orders to 'orders.csv'", "42000"),
        ("set time_limit = soon", "22023"),
        ("set datestyle = ISO; set time zone 'UTC'; set application_name = 'x'; show application_name", "x"),
        ("set time zone 'Europe/Lisbon'", "0A000"),
        ("set datafusion.execution.batch_size = 1", "42000"),
        (&format!("select '{}'", "x".repeat(1 << 20)), "54001"),
        ("select make_array(cast(2000000000 as date))", "22003"),
        ("set statement_timeout = '2min'; show time_limit", "120000ms"),
        ("set statement_timeout = '0s'; show time_limit", "unset"),
        ("set session characteristics as transaction isolation level serializable", ""),
        ("discard all; show transaction_isolation", "read committed"),
        ("begin isolation level serializable; reset all; show transaction_isolation; commit", "repeatable read"),
        ("reset time zone; show time zone", "UTC"),
        ("select 7 / 2", "3.5"),
        ("select pg_catalog.set_config('time_limit', '2s', false); show time_limit", "2000ms 2000ms"),
        ("begin; select set_config('time_limit', '1s', true); commit; show time_limit", "1000ms 2000ms"),
        ("select set_config('TimeZone', 'Europe/Lisbon', false)", "0A000"),
        ("select pg_backend_pid() >= 0", "t"),
    ];
    check(&ana, &cases).await;
    let all = ana.query("show all", &[]).await.unwrap();
    assert!(all.iter().any(|row| (row.get("name"), row.get("setting")) == ("time_limit", "2000ms")));
    assert_ne!(outcome(&ana, "select pg_backend_pid()").await, outcome(&other, "select pg_backend_pid()").await);
}

#[tokio::test]
async fn parameters_and_results_keep_their_types() {
    let served = Served::new(MODEL, &[]);
    let mut client = served.connect("ana").await;
    let text =
        "select id, weight, label, open, at from kinds where id = $1 and weight < $2 and label <> $3 and at > $4";
    let statement = client.prepare(text).await.unwrap();
    assert_eq!(statement.params(), [Type::INT8, Type::FLOAT8, Type::TEXT, Type::TIMESTAMPTZ]);
    let row = client.query_one(&statement, &[&1_i64, &0.5, &"it's", &UNIX_EPOCH]).await.unwrap();
    let at = UNIX_EPOCH + Duration::from_millis(1_772_271_000_250);
    let values = (row.get(0), row.get(1), row.get(2), row.get(3), row.get(4));
    assert_eq!(values, (1_i64, 0.1, "<script>alert(1)</script>", true, at));

    let declared = client.prepare_typed("select label from kinds where id = $1", &[Type::INT2]).await.unwrap();
    assert_eq!(client.query_one(&declared, &[&2_i16]).await.unwrap().get::<_, &str>(0), "=1+1");
    let lists = client.prepare_typed("select id from kinds where id = $1", &[Type::INT8_ARRAY]).await.unwrap();
    assert_eq!(code(&client.query(&lists, &[&vec![1_i64]]).await.unwrap_err()), "0A000");
    let width = client.query_one("select relnatts from pg_class where relname = $1", &[&"kinds"]).await.unwrap();
    assert_eq!(width.get::<_, i16>(0), 7);

    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind("select id from kinds order by id", &[]).await.unwrap();
    for expected in [&[1, 2][..], &[3], &[]] {
        let rows = transaction.query_portal(&portal, 2).await.unwrap();
        assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<i64>>(), expected);
    }
}

#[tokio::test]
async fn only_a_repeatable_read_holds_its_snapshot() {
    let served = Served::new(MODEL, &[]);
    let mut client = served.connect("ana").await;
    for (id, level, seen) in [(1, IsolationLevel::RepeatableRead, "0"), (2, IsolationLevel::ReadCommitted, "2")] {
        let transaction = client.build_transaction().isolation_level(level).start().await.unwrap();
        served.ask("loader", &json!({"op": "commit", "changes": [{"append": "notes", "rows": [{"id": id}]}]}));
        assert_eq!(outcome(transaction.client(), "select count(*) from notes").await, seen);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_request_or_a_closed_connection_stops_the_work() {
    let served = Served::new(MODEL, &["--time-limit", "none"]);
    let client = served.connect("ana").await;
    let cancel = client.cancel_token();
    cancel.cancel_query(NoTls).await.unwrap();
    served.until_metric(r#"ashlar_connections{port="postgres"} 1"#);
    let running = tokio::spawn(async move { (client.query(ENDLESS, &[]).await.unwrap_err(), client) });
    served.until_metric("ashlar_running_queries 1");
    cancel.cancel_query(NoTls).await.unwrap();
    let (error, client) = running.await.unwrap();
    assert_eq!(code(&error), "57014");
    served.until_metric("ashlar_running_queries 0");
    check(&client, &[("select 1", "1")]).await;

    let address = format!("postgresql://ana:ana!@{}", served.postgres);
    let (client, connection) = tokio_postgres::connect(&address, NoTls).await.unwrap();
    let connection = tokio::spawn(connection);
    tokio::spawn(async move { client.simple_query(ENDLESS).await.map(drop) });
    served.until_metric("ashlar_running_queries 1");
    connection.abort();
    served.until_metric(r#"ashlar_errors_total{kind="cancelled"} 2"#);
}

#[tokio::test]
async fn the_catalog_knows_only_names_and_cannot_run_away() {
    let served = Served::new(MODEL, &[]);
    let doubled = (0..12)
        .fold("select typname as a from pg_type".into(), |it: String, _| format!("select a || a as a from ({it})"));
    let cases = [
        ("select table_schema, table_name from information_schema.tables", "cubes sales"),
        ("select current_user, current_schema, pg_catalog.current_setting('TimeZone')", "rui public UTC"),
        (
            "select attrelid::regclass, atttypid::regtype from pg_attribute where attname = 'price'",
            "cubes.sales numeric",
        ),
        ("select relname, relname from pg_class where oid = 'cubes.sales'::regclass", "sales sales"),
        ("select to_regclass('orders')", "null"),
        ("select count(*) from pg_index", "0"),
        ("select count(conname) from pg_class left join pg_constraint on conrelid = pg_class.oid", "0"),
        ("select * from pg_class, cubes.sales", "42000"),
        ("select * from pg_class, 'model.toml'", "42000"),
        ("create table t as select * from pg_class", "42000"),
        ("select * into t from pg_class", "42000"),
        ("select repeat(relname, 1000000000) from pg_class", "0A000"),
        ("select * from pg_class, generate_series(1, 1000000000)", "0A000"),
        ("with recursive t as (select oid from pg_class union all select oid from t) select * from t", "0A000"),
        (&doubled, "54001"),
        (&format!("select {}) from pg_class", "a.".repeat(200)), "54001"),
        (&format!("select {}1 from pg_class", "1 + ".repeat(10_000)), "54001"),
        ("select * from pg_type a, pg_type b, pg_type c", "53200"),
        (
            "set time_limit = 100ms; select count(*) from pg_proc a, pg_proc b, pg_proc c, pg_proc d where a.oid < 0 or d.oid > 0",
            "57014",
        ),
    ];
    check(&served.connect("rui").await, &cases).await;
}
