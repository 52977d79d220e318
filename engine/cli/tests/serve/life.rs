//! How a server starts, what it does by itself, and how it ends.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use serde_json::json;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{ENDLESS, MODEL, Reply, Served, basic, command, until};
use crate::{SHOP, file, finish};

#[test]
fn it_refuses_to_start_unsafely() {
    let user = |name, rest| file(name, &format!("[users]\nana = {{ {rest} }}"));
    let free = ["--http", "127.0.0.1:0"];
    let cases: [(_, &[&str], _, _); 7] = [
        (std::path::PathBuf::from(MODEL), &free, 2, "give --state"),
        (SHOP.into(), &["--http", "0.0.0.0:0"], 2, "needs TLS"),
        (SHOP.into(), &["--http", "127.0.0.1:0", "--tls-cert", SHOP, "--tls-key", SHOP], 1, "holds no certificate"),
        (user("unset.toml", "password_env = 'ASHLAR_UNSET'"), &free, 1, "set the environment variable ASHLAR_UNSET"),
        (user("empty.toml", "password_env = 'ASHLAR_EMPTY'"), &free, 1, "the password is empty"),
        (user("written.toml", "password = 'secret'"), &free, 1, "unknown field `password`"),
        (user("roleless.toml", "password_env = 'ANA_PASSWORD', role = 'x'"), &free, 1, "there is no role `x`"),
    ];
    for (model, flags, status, message) in cases {
        let outcome = finish(command(model, flags).env("ASHLAR_EMPTY", "").spawn().unwrap());
        assert!(outcome.status == status && outcome.err.contains(message), "{}: {}", outcome.status, outcome.err);
    }
}

#[tokio::test]
async fn a_model_without_users_gets_one_who_only_reads() {
    let mut served = Served::new(SHOP, &[]);
    let (name, password) = (served.line("user "), served.line("password "));
    let token = served.line(&format!("explorer at http://{}/#token=", served.http));
    for secret in [basic(&name, &password), format!("Authorization: Bearer {token}")] {
        let status = |request| served.send("POST /v1/request", &[&secret], request).status;
        assert_eq!([r#"{"op": "describe"}"#, r#"{"op": "sync"}"#].map(status), [200, 403]);
    }
    assert!(served.sign_in(&name, &password).await.is_ok());
}

#[tokio::test]
async fn with_a_certificate_both_ports_require_tls() {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (certificate, key) =
        (file("serve.crt", &made.cert.pem()), file("serve.key", &made.signing_key.serialize_pem()));
    let served = Served::new(MODEL, &["--tls-cert", certificate.to_str().unwrap(), "--tls-key", key.to_str().unwrap()]);
    assert_eq!(served.sign_in("ana", "ana!").await.unwrap_err().code().unwrap().code(), "28000");

    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(tls, TcpStream::connect(&served.http).unwrap());
    stream.write_all(served.request("GET /healthz", &[], "").as_bytes()).unwrap();
    assert_eq!(Reply::read(stream).text(), "ok\n");
}

#[test]
fn sources_are_synced_and_schedules_run() {
    let source = file("served-readings.csv", "value\n1\n");
    let model = "[tables.readings]\nsource = 'served-readings.csv'
        [calculated.totals]\nsql = 'select sum(value) as total from readings'\nevery = '1s'
        [users]\nana = { password_env = 'ANA_PASSWORD' }";
    let served = Served::new(file("served.toml", model), &["--sync-every", "50ms"]);
    let total = || served.ask("ana", &json!({"op": "sql", "text": "select total from totals"})).1["rows"].clone();
    until(|| total() == json!([[1]]));
    fs::write(source, "value\n1\n20\n").unwrap();
    until(|| total() == json!([[21]]));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn sigterm_lets_a_query_finish_and_cancels_one_that_does_not() {
    let mut served = Served::new(MODEL, &["--time-limit", "none"]);
    let (idle, busy) = (served.connect("ana").await, served.connect("ana").await);
    let endless = tokio::spawn(async move { busy.simple_query(ENDLESS).await.map(drop) });
    served.until_metric("ashlar_running_queries 1");
    // This request is under way, and can't end before the rest of it is sent.
    let request = r#"{"op": "describe"}"#;
    let length = format!("Content-Length: {}", request.len());
    let mut slow = served.start("POST /v1/request", &[&basic("ana", "ana!"), &length, "Expect: 100-continue"], "");
    std::io::Read::read_exact(&mut slow, &mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    let signal = format!("kill -TERM {}", served.process.id());
    assert!(std::process::Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    until(|| idle.is_closed());
    slow.write_all(request.as_bytes()).unwrap();
    assert_eq!(Reply::read(slow).status, 200);
    assert_eq!(endless.await.unwrap().unwrap_err().code().unwrap().code(), "57014");
    assert_eq!(served.process.wait().unwrap().code(), Some(0));
}
