//! A node that fails in the middle of a query fails the query, and every other node lets go of it.

use std::path::PathBuf;
use std::thread;

use ashlar_cluster::DataNode;
use ashlar_cube::{Engine, Session};
use serde_json::{Value as Json, json};

use super::{FREE, Files, Node, ask, command, credentials, query_node};
use crate::until;

const FACTS: u32 = 100_000;
/// It takes minutes over all of the facts, and a moment over a block.
const SLOW: &str = "sum(levenshtein(lpad(cast(n as text), 120, 'a'), repeat('b', 120))) as distance";

/// Two data nodes and a query node. The witness runs in this process, where its memory can be seen.
struct Pair {
    victim: Node,
    witness: Engine,
    witness_node: DataNode,
    session: Session,
    model: PathBuf,
    files: Files,
}

#[test]
fn a_killed_node_fails_the_query_and_is_used_again_when_it_is_back() {
    let mut pair = Pair::start();
    let error = pair.interrupt(json!({}), |pair| pair.victim.signal("KILL"));
    assert_names(&error, &pair.victim.url);
    assert_names(&pair.count()["error"], &pair.victim.url);

    pair.victim.process.wait().unwrap();
    pair.victim = Node::start_at(pair.victim.address(), &pair.model, &[]);
    pair.assert_whole();
}

#[test]
fn a_frozen_node_fails_the_query_with_a_time_limit_or_without() {
    let pair = Pair::start();
    let error = pair.interrupt(json!({"time_limit": "1s"}), |pair| pair.victim.signal("STOP"));
    assert_eq!([&error["kind"], &error["set_by"]], ["time_limit", "query"]);
    pair.victim.signal("CONT");
    pair.assert_whole();

    let error = pair.interrupt(json!({}), |pair| pair.victim.signal("STOP"));
    assert_names(&error, &pair.victim.url);
    pair.victim.signal("CONT");
    pair.assert_whole();
}

#[test]
fn the_nodes_stop_when_the_query_node_is_killed() {
    let pair = Pair::start();
    let urls = [pair.witness_node.url(), &pair.victim.url].join(",");
    let mut process = command("query", pair.files.empty_model(), &["-m", SLOW, "--nodes", &urls]).spawn().unwrap();
    until(|| is_busy(&pair.witness));
    process.kill().unwrap();
    process.wait().unwrap();
    pair.assert_stopped();
    pair.assert_whole();
}

fn is_busy(engine: &Engine) -> bool {
    let metrics = engine.metrics();
    metrics.running_queries > 0 || metrics.query_bytes > 0
}

#[track_caller]
fn assert_names(error: &Json, url: &str) {
    assert!(error["kind"] == "node" && error["message"].as_str().unwrap().contains(url), "{error}");
}

impl Pair {
    fn start() -> Self {
        let files = Files::new();
        let model = files.numbers("share", 0..FACTS);
        let victim = Node::start(&model, &[]);
        let witness = Engine::builder().with_file(&model).with_threads(1).open().unwrap();
        let witness_node = DataNode::start(witness.session(), FREE.parse().unwrap(), &credentials()).unwrap();
        let session = query_node(&[witness_node.url(), &victim.url]).open().unwrap().session();
        Self { victim, witness, witness_node, session, model, files }
    }

    /// Starts the slow query, calls `harm` once it is under way, and gives its error.
    fn interrupt(&self, context: Json, harm: impl FnOnce(&Self)) -> Json {
        until(|| !is_busy(&self.witness));
        let (session, request) = (&self.session, json!({"op": "query", "measures": [SLOW], "context": context}));
        let answer = thread::scope(|scope| {
            let running = scope.spawn(|| ask(session, &request));
            until(|| is_busy(&self.witness) || running.is_finished());
            harm(self);
            running.join().unwrap()
        });
        assert_eq!(answer.as_object().unwrap().keys().collect::<Vec<_>>(), ["error"]);
        self.assert_stopped();
        answer["error"].clone()
    }

    /// The witness was stopped, and didn't just finish, and no memory is held.
    fn assert_stopped(&self) {
        until(|| !is_busy(&self.witness));
        let errors = self.witness.metrics().errors;
        assert!(errors.contains_key("cancelled") || errors.contains_key("time_limit"), "{errors:?}");
        assert!(!is_busy(self.session.engine()));
    }

    fn count(&self) -> Json {
        ask(&self.session, &json!({"op": "query", "measures": ["count(*) as facts"]}))
    }

    #[track_caller]
    fn assert_whole(&self) {
        let answer = self.count();
        assert_eq!(answer["rows"], json!([[2 * FACTS]]), "{answer}");
    }
}
