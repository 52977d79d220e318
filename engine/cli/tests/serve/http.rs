//! The HTTP port.

use ashlar_cube::arrow::ipc::reader::StreamReader;
use serde_json::json;

use super::{ENDLESS, MODEL, Served, basic};

const POST: &str = "POST /v1/request";
const TOKEN: &str = "Authorization: Bearer ficha";

#[test]
fn only_a_user_on_our_own_site_is_answered() {
    let served = Served::new(MODEL, &["--host", "cubes.example"]);
    let (ana, rui, own_origin) =
        (basic("ANA", "ana!"), basic("rui", "rui!"), format!("Origin: http://{}", served.http));
    let cases: &[(&str, &[&str], u16)] = &[
        (POST, &[TOKEN], 200),
        (POST, &[&ana, &own_origin], 200),
        (POST, &[TOKEN, "Host: localhost:1"], 200),
        (POST, &[TOKEN, "Host: cubes.example", "Origin: https://cubes.example"], 200),
        (POST, &[], 401),
        (POST, &[&basic("ana", "rui!")], 401),
        (POST, &[&basic("nobody", "ana!")], 401),
        (POST, &["Authorization: Bearer ana!"], 401),
        (POST, &["Authorization: Basic %"], 401),
        (POST, &[TOKEN, "Host: localhost.other.example"], 403),
        (POST, &[TOKEN, "Origin: http://other.example"], 403),
        (POST, &[TOKEN, "Origin: null"], 403),
        ("OPTIONS /v1/request", &["Origin: http://other.example"], 403),
        (POST, &[TOKEN, "Content-Type: text/plain"], 415),
        (POST, &[TOKEN, "Content-Length: 268435457"], 413),
        ("GET /v1/request", &[TOKEN], 405),
        ("GET /model.toml", &[TOKEN], 404),
        ("GET /healthz", &[], 200),
        ("GET /metrics", &[], 401),
        ("GET /metrics", &[&rui], 403),
        ("GET /metrics", &[TOKEN], 200),
    ];
    for (line, headers, status) in cases {
        let reply = served.send(line, headers, r#"{"op": "describe"}"#);
        assert_eq!(reply.status, *status, "{line} {headers:?}");
        assert!(*status == 200 || reply.json()["error"]["message"].is_string());
        assert!(!reply.head.contains("access-control") && !reply.head.contains("authenticate: basic"));
    }
}

#[test]
fn every_file_of_the_page_is_served_under_its_policy() {
    let served = Served::new(MODEL, &[]);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../server/explorer")).unwrap() {
        let file = file.unwrap();
        let path = file.file_name().into_string().unwrap().replace("index.html", "");
        let reply = served.send(&format!("GET /{path}"), &[], "");
        assert!(reply.body == std::fs::read(file.path()).unwrap(), "/{path} is not among the server's files");
        assert!(reply.head.contains("content-security-policy: default-src 'none'"));
    }
}

#[test]
fn each_user_has_their_rights_and_only_an_admin_passes_the_ceilings() {
    let served = Served::new(MODEL, &["--intermediate-limit", "3"]);
    let by = |level| json!({"op": "query", "cube": "sales", "by": [level], "context": {"intermediate_limit": "none"}});
    let commit = json!({"op": "commit", "changes": [{"append": "notes", "rows": [{"id": 1}]}]});
    let (notes, countries) =
        (json!({"op": "sql", "text": "select id from notes"}), json!([["France"], ["Portugal"], ["Spain"]]));
    for (user, request, status, place, expected) in [
        ("ana", &by("country"), 200, "/rows", countries),
        ("rui", &by("country"), 200, "/rows", json!([["Portugal"]])),
        ("ana", &by("city"), 422, "/error/kind", json!("result_size")),
        ("loader", &by("city"), 200, "/row_count", json!(6)),
        ("ana", &commit, 403, "/error/kind", json!("forbidden")),
        ("rui", &commit, 403, "/error/kind", json!("forbidden")),
        ("ana", &json!({"op": "sync"}), 403, "/error/kind", json!("forbidden")),
        ("loader", &commit, 200, "/version", json!(2)),
        ("ana", &notes, 200, "/rows", json!([[1]])),
        ("rui", &notes, 403, "/error/kind", json!("forbidden")),
        ("ana", &json!({"op": "set", "context": {}}), 400, "/error/kind", json!("query")),
        ("ana", &json!({"op": "describe", "role": "portugal"}), 400, "/error/kind", json!("query")),
        ("ana", &json!([]), 400, "/error/kind", json!("query")),
    ] {
        let (given, answer) = served.ask(user, request);
        assert_eq!((given, answer.pointer(place)), (status, Some(&expected)), "{user}: {request} gives {answer}");
    }
}

#[test]
fn a_result_comes_as_json_csv_or_arrow_whatever_its_size() {
    let served = Served::new(MODEL, &[]);
    let get = |accept: &str, request: &serde_json::Value| {
        served.send(POST, &[TOKEN, &format!("Accept: {accept}")], &request.to_string())
    };
    let labels = get("text/csv", &json!({"op": "sql", "text": "select id, label from kinds order by id"}));
    assert_eq!(labels.text(), "id,label\n1,<script>alert(1)</script>\n2,'=1+1\n3,\n");
    assert!(get("text/csv", &json!({"op": "describe"})).head.contains("content-type: application/json"));

    for (show, rows) in [(0, 0), (10, 10), (5_000, 3_000)] {
        let request = json!({"op": "sql", "text": "select * from cubes.sales", "show": show});
        assert_eq!(get("*/*", &request).json()["rows"].as_array().unwrap().len(), rows);
        assert_eq!(get("text/html, text/csv;q=0.9", &request).text().lines().count(), 1 + rows);
        let arrow = get("application/vnd.apache.arrow.stream", &request);
        let batches = StreamReader::try_new(&arrow.body[..], None).unwrap();
        assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), rows);
    }
}

#[test]
fn closing_the_connection_cancels_its_query() {
    let served = Served::new(MODEL, &["--time-limit", "none"]);
    let connection = served.start(POST, &[TOKEN], &json!({"op": "sql", "text": ENDLESS}).to_string());
    served.until_metric("ashlar_running_queries 1");
    drop(connection);
    served.until_metric(r#"ashlar_errors_total{kind="cancelled"} 1"#);
    served.until_metric("ashlar_running_queries 0");
}
