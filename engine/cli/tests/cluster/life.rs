//! What a data node does by itself, what it reports, and how it ends.

use std::io::{BufRead, BufReader};

use ashlar_cube::GetAggregatesQuery;
use serde_json::{Value as Json, json};

use super::{FREE, Files, Node, ask, command, outcome, query_node, signal};
use crate::{finish, until};

#[test]
fn a_node_syncs_its_sources_and_runs_its_schedules() {
    let files = Files::new();
    files.numbers(".", 1..3);
    let model = "tables.numbers.source = 'numbers.csv'
        calculated.totals = { sql = 'select sum(n) as whole from numbers', every = '1s' }
        cubes.numbers = {}
        cubes.totals = {}";
    let node = Node::start(files.write("model.toml", model), &["--sync-every", "50ms"]);
    let session = query_node(&[&node.url]).open().unwrap().session();
    let most = |cube, column| {
        ask(&session, &json!({"op": "query", "cube": cube, "measures": [format!("max({column}) as most")]}))["rows"]
            .take()
    };
    until(|| most("totals", "whole") == json!([[3]]));
    files.numbers(".", 1..5);
    until(|| most("numbers", "n") == json!([[4]]) && most("totals", "whole") == json!([[10]]));
}

#[test]
fn explain_analyze_shows_each_node() {
    let files = Files::new();
    let nodes = [("a", 0..2), ("b", 1..4)].map(|(folder, numbers)| Node::start(files.numbers(folder, numbers), &[]));
    let urls = nodes.each_ref().map(|node| node.url.as_str());
    let mut explain = command("explain", files.empty_model(), &["--by", "n", "--analyze", "--nodes", &urls.join(",")]);
    let text = outcome(&mut explain).out;
    assert!(urls.iter().all(|url| text.contains(url)), "{text}");

    let plan: Json = serde_json::from_str(&outcome(explain.args(["--format", "json"])).out).unwrap();
    assert_eq!(plan["run"]["row_count"], 4);
    for (place, locations) in [2, 3].into_iter().enumerate() {
        let node = &plan["run"]["nodes"][place];
        assert_eq!([&node["url"], &node["locations"]], [&json!(urls[place]), &json!(locations)]);
        assert!(node["bytes"].as_u64() > Some(0) && node["seconds"].is_number(), "{node}");
    }
}

#[test]
fn sigterm_ends_a_node_cleanly() {
    let files = Files::new();
    let mut node = Node::start(files.numbers(".", 0..3), &[]);
    let session = query_node(&[&node.url]).open().unwrap().session();
    node.signal("TERM");
    assert_eq!(node.process.wait().unwrap().code(), Some(0));
    assert_eq!(ask(&session, &json!({"op": "query", "by": ["n"]}))["error"]["kind"], "node");
}

#[test]
fn a_server_on_a_query_node_has_nothing_to_sync_or_schedule() {
    let files = Files::new();
    let node = Node::start(files.numbers(".", 0..3), &[]);
    let flags = ["--http", FREE, "--postgres", FREE, "--sync-every", "1ms", "--nodes", &node.url];
    let mut server = command("serve", files.empty_model(), &flags).spawn().unwrap();
    BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    signal(&server, "TERM");
    let ended = finish(server);
    assert_eq!((ended.status, ended.err.as_str()), (0, ""));
}

#[test]
fn a_node_that_comes_back_without_its_share_fails_the_query() {
    let files = Files::new();
    let share = files.numbers("b", 2..5);
    let (steady, node) = (Node::start(files.numbers("a", 0..2), &[]), Node::start(&share, &[]));
    let session = query_node(&[&steady.url, &node.url]).open().unwrap().session();
    let count = || ask(&session, &json!({"op": "query", "cube": "numbers", "measures": ["count(*) as facts"]}));

    let node = node.restart(files.write("other.csv", "n\n1\n"));
    let error = count()["error"].take();
    assert!(error["kind"] == "model" && error["message"].as_str().unwrap().contains(&node.url), "{error}");
    let _node = node.restart(&share);
    assert_eq!(count()["rows"], json!([[5]]));
}

#[test]
fn a_column_that_is_new_on_the_nodes_can_be_queried_at_once() {
    let files = Files::new();
    let node = Node::start(files.numbers("old", 0..3), &[]);
    let session = query_node(&[&node.url]).open().unwrap().session();
    let request = json!({"op": "query", "measures": ["sum(extra) as whole"]});
    assert_eq!(ask(&session, &request)["error"]["kind"], "query");
    let _node = node.restart(files.write("new/numbers.csv", "n,extra\n1,7\n"));
    assert_eq!(ask(&session, &request)["rows"], json!([[7]]));
}

#[test]
fn explain_analyze_learns_a_changed_model() {
    let files = Files::new();
    let node = Node::start(files.numbers("old", 0..3), &[]);
    let session = query_node(&[&node.url]).open().unwrap().session();
    let _node = node.restart(files.write("new/numbers.csv", "n,extra\n1,7\n"));
    let query = GetAggregatesQuery::new("numbers").measures(["sum(extra) as whole"]);
    assert!(session.explain_analyze(&query).unwrap().run.unwrap().rows.is_ok());
}

#[test]
fn copies_of_a_measure_table_must_have_the_same_rows() {
    let files = Files::new();
    let node = |name: &str, goals: &str| {
        files.write(&format!("{name}-facts.csv"), "n\n1\n");
        files.write(&format!("{name}-goals.csv"), goals);
        let model = format!(
            "tables = {{ facts.source = '{name}-facts.csv', goals.source = '{name}-goals.csv' }}
             cubes.facts = {{ single_level_dimensions = ['n'], measure_tables = [{{ table = 'goals', levels.n = 'of' }}] }}"
        );
        Node::start(files.write(&format!("{name}.toml"), &model), &[])
    };
    let nodes = [node("a", "of,goal\n1,5\n2,7\n"), node("b", "of,goal\n2,7\n1,5\n"), node("c", "of,goal\n1,5\n2,8\n")];
    let goal = |other: &Node| {
        let session = query_node(&[&nodes[0].url, &other.url]).open().unwrap().session();
        ask(&session, &json!({"op": "query", "cube": "facts", "measures": ["sum(goals.goal) as goal"]}))
    };
    assert_eq!(goal(&nodes[1])["rows"], json!([[12]]));
    assert_eq!(goal(&nodes[2])["error"]["kind"], "data");
}
