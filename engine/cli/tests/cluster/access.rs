//! Who gets an answer from a data node, and how much of one.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use ashlar_cluster::Cluster;
use ashlar_cube::arrow::datatypes::Schema;
use ashlar_cube::datafusion::physical_plan::empty::EmptyExec;
use ashlar_cube::{CallFailure, Engine, Transport};
use datafusion_distributed::grpc::DefaultChannelResolver;
use datafusion_distributed::{ChannelResolver, GetWorkerInfoRequest, MaybeEncoded, SetPlanRequest, TaskKey};
use futures::StreamExt;
use serde_json::json;
use tonic::metadata::MetadataMap;

use super::{FREE, Files, Node, TOKEN, ask, command, credentials, outcome, query_node};
use crate::SHOP;

#[test]
fn a_wrong_token_is_refused() {
    let (node, files) = (Node::start(SHOP, &[]), Files::new());
    let mut query = command("query", files.empty_model(), &["-m", "orders", "--format", "csv", "--nodes", &node.url]);
    assert_eq!(outcome(&mut query).out, "orders\n3000\n");
    for token in ["open-sesamE", "open", "open-sesame-2"] {
        let refused = outcome(query.env("ASHLAR_TOKEN", token));
        assert_eq!((refused.status, refused.out.as_str()), (1, ""));
        assert!(refused.err.contains(&node.url) && refused.err.contains("token"), "{}", refused.err);
    }
}

#[test]
fn neither_side_starts_unsafely() {
    let (node, files) = (Node::start(SHOP, &[]), Files::new());
    let (secure, alias) = (node.url.replace("http", "https"), node.url.replace("127.0.0.1", "localhost"));
    let (everywhere, both) = (node.url.replace("127.0.0.1", "0.0.0.0"), format!("{},{alias}", node.url));
    let cases: [(_, &[&str], _, _, _); 10] = [
        ("node", &["--listen", FREE], "", 2, "set ASHLAR_TOKEN"),
        ("node", &["--listen", FREE], "two words", 2, "without spaces"),
        ("node", &["--listen", "0.0.0.0:0"], TOKEN, 2, "needs TLS"),
        ("node", &["--listen", node.address()], TOKEN, 1, "can't listen on"),
        ("node", &["--listen", FREE, "--tls-cert", SHOP, "--tls-key", SHOP], TOKEN, 1, "holds no certificate"),
        ("check", &["--nodes", &node.url], "", 2, "set ASHLAR_TOKEN"),
        ("check", &["--nodes", &everywhere], TOKEN, 2, "needs TLS"),
        ("check", &["--nodes", node.address()], TOKEN, 2, "give it as https://HOST:PORT"),
        ("check", &["--nodes", &secure], TOKEN, 2, "--nodes-ca"),
        ("check", &["--nodes", &both], TOKEN, 1, "would count twice"),
    ];
    for (name, flags, token, status, message) in cases {
        let refused = outcome(command(name, files.empty_model(), flags).env("ASHLAR_TOKEN", token));
        assert!(refused.status == status && refused.err.contains(message), "{}: {}", refused.status, refused.err);
    }
    assert!(!format!("{:?}", credentials()).contains(TOKEN));
}

#[test]
fn with_a_certificate_a_node_requires_tls() {
    let files = Files::new();
    let make = |name: &str| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())]
            .map(|(extension, pem)| files.write(&format!("{name}.{extension}"), pem).to_str().unwrap().to_owned())
    };
    let ([certificate, key], [stranger, _]) = (make("ours"), make("theirs"));
    let node = Node::start(SHOP, &["--tls-cert", &certificate, "--tls-key", &key]);
    let query = |url: &str, authority: &str| {
        let flags = ["-m", "orders", "--format", "csv", "--nodes", url, "--nodes-ca", authority];
        outcome(&mut command("query", files.empty_model(), &flags))
    };
    assert_eq!(query(&node.url, &certificate).out, "orders\n3000\n");
    for (url, authority, message) in [
        (node.url.clone(), &stranger, "certificate"),
        (node.url.replace("127.0.0.1", "localhost"), &certificate, "certificate"),
        (node.url.replace("https", "http"), &certificate, "connection"),
    ] {
        let refused = query(&url, authority);
        assert!(refused.status == 1 && refused.err.contains(&url) && refused.err.contains(message), "{}", refused.err);
    }
}

#[tokio::test]
async fn every_call_needs_the_token_and_no_other_plan_runs() {
    let node = Node::start(SHOP, &[]);
    let url = node.url.parse().unwrap();
    let mut worker = DefaultChannelResolver::default().get_worker_client_for_url(&url).await.unwrap();
    let error = worker.get_worker_info(GetWorkerInfoRequest {}).await.err().unwrap();
    assert!(error.to_string().contains("wrong token"), "{error}");

    let mut headers = MetadataMap::new();
    headers.insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    let plan = SetPlanRequest {
        task_key: TaskKey { query_id: Default::default(), stage_id: 0, task_number: 0 },
        task_count: 1,
        plan: MaybeEncoded::Decoded(Arc::new(EmptyExec::new(Schema::empty().into()))),
        work_unit_feed_declarations: Vec::new(),
        target_worker_url: url,
        query_start_time_ns: 0,
    };
    let (messages, context) = (futures::stream::empty().boxed(), Arc::default());
    let sent = worker.coordinator_channel(headers.into_headers(), plan, messages, Default::default(), &context).await;
    let error = sent.err().unwrap();
    assert!(error.to_string().contains("runs no plan but Ashlar's own"), "{error}");

    // This also shows that a call may block inside a runtime.
    let cluster = Cluster::new([&node.url], &credentials()).unwrap();
    for request in [&b""[..], b"{}", &[0xFF; 64]] {
        assert!(matches!(
            cluster.call(vec![(0, request.into())], &|| false),
            Err(CallFailure::Refused { node: 0, .. })
        ));
    }
}

#[test]
fn a_node_over_its_limit_sends_next_to_nothing() {
    let files = Files::new();
    let model = files.numbers("share", 0..30_000);
    let node = Node::start(&model, &["--intermediate-limit", "20000"]);
    let (url, sent) = count_bytes_from(node.address());
    let session = query_node(&[&url]).open().unwrap().session();
    let wide = "max(lpad(cast(n as text), 250, '-')) as wide";
    let query = |end: u32, limit| {
        let context = json!({"intermediate_limit": limit});
        json!({"op": "query", "by": ["n"], "measures": [wide], "where": format!("n < {end}"), "context": context})
    };

    for (request, max, set_by) in
        [(query(1_000, json!(999)), 999, "query"), (query(20_001, json!("none")), 20_000, "role")]
    {
        sent.store(0, Ordering::SeqCst);
        let error = &ask(&session, &request)["error"];
        assert_eq!([&error["max"], &error["set_by"], &error["node"]], [&json!(max), &json!(set_by), &json!(url)]);
        assert!((1..4_000).contains(&sent.load(Ordering::SeqCst)), "it sent {sent:?} bytes");
    }

    // At the limit, the answer takes several messages.
    let (request, alone) = (query(20_000, json!("none")), Engine::builder().with_file(model).open().unwrap());
    let answer = ask(&session, &request);
    assert!(answer["row_count"] == 20_000 && answer["rows"] == ask(&alone.session(), &request)["rows"]);
    let reported = answer["stats"]["nodes"][0]["bytes"].as_u64().unwrap() as usize;
    assert!((5_000_000..sent.load(Ordering::SeqCst)).contains(&reported), "{reported} of {sent:?}");
}

/// Passes connections on to `address`. Gives its own URL, and a count of the bytes that have come back.
fn count_bytes_from(address: &str) -> (String, Arc<AtomicUsize>) {
    let (port, address, count) = (TcpListener::bind(FREE).unwrap(), address.to_owned(), Arc::<AtomicUsize>::default());
    let made = (format!("http://{}", port.local_addr().unwrap()), count.clone());
    thread::spawn(move || {
        for caller in port.incoming() {
            let (caller, node, count) =
                (Arc::new(caller.unwrap()), TcpStream::connect(&address).unwrap(), count.clone());
            let (from, mut to) = (caller.clone(), node.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut &*from, &mut to));
            thread::spawn(move || {
                let mut bytes = [0; 1 << 16];
                while let Ok(length @ 1..) = (&node).read(&mut bytes) {
                    count.fetch_add(length, Ordering::SeqCst);
                    let _ = (&*caller).write_all(&bytes[..length]);
                }
            });
        }
    });
    made
}
