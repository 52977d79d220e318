//! Runs the binary as a user would, on the example shop and on files small enough to add up by eye.

#[cfg(unix)]
mod cluster;
mod crash;
mod help;
#[cfg(unix)]
mod manual;
mod narrowed;
mod runs;
mod schema;
mod serve;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value as Json, json};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples/shop/model.toml");

struct Outcome {
    status: i32,
    out: String,
    err: String,
}

/// Starts `ashlar`. The words of `command` are split at spaces, and a `~` stands for a space inside one.
fn start(command: &str, model: impl AsRef<Path>) -> Child {
    let mut binary = Command::new(env!("CARGO_BIN_EXE_ashlar"));
    binary.args(command.split(' ').map(|word| word.replace('~', " "))).arg(model.as_ref());
    binary.current_dir(env!("CARGO_TARGET_TMPDIR"));
    binary.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Outcome {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn run(command: &str, model: impl AsRef<Path>) -> Outcome {
    finish(start(command, model))
}

#[track_caller]
fn check(command: &str, model: impl AsRef<Path>, expected: &str) {
    let Outcome { status, out, err } = run(command, model);
    assert_eq!((status, err.as_str()), (0, ""));
    assert!(out == expected[1..], "got\n{out}\nexpected{expected}");
}

fn batch(requests: &[&[u8]]) -> Vec<Json> {
    let mut child = start("batch", SHOP);
    child.stdin.as_mut().unwrap().write_all(&requests.join(&b'\n')).unwrap();
    let Outcome { status, out, .. } = finish(child);
    assert_eq!(status, 0);
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn file(name: &str, text: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, text).unwrap();
    path
}

/// Waits for something that is bound to happen.
#[track_caller]
fn until(mut holds: impl FnMut() -> bool) {
    for _ in 0..3_000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("it never happened");
}

#[test]
fn a_pivot_table_indents_its_subtotals() {
    check(
        "query --by city --pivot year -m revenue --subtotals",
        SHOP,
        "
revenue by year

country / city       2025       2026      Total
──────────────  ─────────  ─────────  ─────────
Total           36,785.53  41,687.99  78,473.52
  France        14,920.10  16,813.43  31,733.53
    Lyon         4,349.44   5,467.67   9,817.11
    Paris       10,570.66  11,345.76  21,916.42
  Portugal      10,814.84  11,165.07  21,979.91
    Lisbon       7,118.67   7,509.95  14,628.62
    Porto        3,696.17   3,655.12   7,351.29
  Spain         11,050.59  13,709.49  24,760.08
    Madrid       7,875.82  10,513.94  18,389.76
    Seville      3,174.77   3,195.55   6,370.32
",
    );
}

#[test]
fn a_sparse_pivot_table_keeps_member_order() {
    check(
        "query --by yr,town --pivot yr -m sum(n)~as~n --format csv",
        file("sparse.csv", "yr,town,n\n2025,Porto,1\n2026,Faro,2\n2026,Porto,3\n"),
        "
town,2025,2026
Faro,,2
Porto,1,3
",
    );
}

#[test]
fn a_ranking_orders_the_lines_of_a_pivot_table_and_not_its_columns() {
    check(
        "query --by country --pivot year -m revenue --order-by revenue~desc --format csv",
        SHOP,
        "
country,2025,2026
France,14920.10,16813.43
Spain,11050.59,13709.49
Portugal,10814.84,11165.07
",
    );
}

#[test]
fn sorted_subtotals_spell_out_their_paths_and_say_what_is_cut() {
    check(
        "query --by city -m revenue --subtotals --order-by revenue~desc --top 5",
        SHOP,
        "
country   city     revenue
────────  ─────  ─────────
Total            78,473.52
France    Total  31,733.53
Spain     Total  24,760.08
Portugal  Total  21,979.91
France    Paris  21,916.42
(5 of 10 rows)
",
    );
}

#[test]
fn no_member_passes_for_a_total_and_no_small_value_for_zero() {
    check(
        "query --by town -m sum(x)~as~x --subtotals",
        file("awkward.csv", "town,x\nTotal,0.1\nTotal,0.2\n,1234.5\n東京,0.00002\nbell\x07,-1\n"),
        r#"
town                     x
─────────────  ───────────
Total          1,233.8000
  "Total"          0.3000
  "bell\u{7}"     -1.0000
  東京             0.00002
  (null)       1,234.5000
"#,
    );
}

#[test]
fn csv_keeps_formulas_text_and_negative_numbers_numbers() {
    check(
        r#"query --by note -m sum(n)~as~"@n" --format csv"#,
        file("formulas.csv", "note,n\n=1+1,-5\n\"a,b\",2\n"),
        r#"
note,'@n
'=1+1,-5
"a,b",2
"#,
    );
}

#[test]
fn a_param_is_a_number_or_else_text() {
    let command = "query -m revenue --where year=$y --where city=$c --param y=2026 --param c=Porto --format csv";
    check(command, SHOP, "\nrevenue\n3655.12\n");
}

#[test]
fn a_limit_names_its_flag_and_leaves_the_output_file_alone() {
    let path = file("kept.csv", "earlier");
    let command = "query --by day,product -m revenue -o kept.csv";
    let Outcome { status, out, err } = run(command, SHOP);
    assert_eq!((status, out.as_str()), (3, ""));
    assert!(err.contains("1,000") && err.contains("--intermediate-limit"), "{err}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");

    assert_eq!(run(&format!("{command} --intermediate-limit none"), SHOP).status, 0);
    assert!(fs::read_to_string(&path).unwrap().starts_with("year,quarter,month,day,category,product,revenue\n"));
}

#[test]
fn a_query_that_fails_under_analyze_still_prints_its_plan() {
    let Outcome { status, out, err } = run("explain --analyze --by day,product -m revenue", SHOP);
    assert_eq!(status, 3);
    assert!(out.contains("<-- stopped here") && err.starts_with("error: "), "{out}{err}");
    assert_eq!(run("explain --by day,product -m revenue", SHOP).status, 0);
}

#[test]
fn text_in_a_flowchart_stays_text() {
    check(
        r#"explain --by town -m count(*)~as~"`n`" --where town<>'"]-->x<b>#35;%%{$$\n' --format mermaid"#,
        file("markup.csv", "town\nFaro\n"),
        r#"
flowchart BT
    r1["1: facts by town (1 member)<br/>where town #60;#62; '#34;#93;--#62;x#60;b#62;#35;35#59;#37;#37;#123;#36;#36;#92;n'<br/>count(#42;)<br/>for #96;n#96;<br/>at most 1 location"]
"#,
    );
}

#[test]
fn a_flowchart_marks_where_the_query_stopped() {
    let Outcome { status, out, .. } = run("explain --by day,product -m revenue --analyze --format mermaid", SHOP);
    assert_eq!(status, 3);
    assert!(out.contains("<br/>stopped here\"]\n    style r1 "), "{out}");
}

#[test]
fn the_status_tells_wrong_usage_from_an_error() {
    for (command, status) in [
        ("check", 0),
        ("query --by nowhere", 1),
        ("query --by city --pivot year", 1),
        ("query --time-limit soon", 2),
        ("query --output result.xlsx", 2),
        ("query --pivot year -m revenue --format json", 2),
        ("explain --format csv", 2),
        ("query -m revenue --format mermaid", 2),
    ] {
        assert_eq!(run(command, SHOP).status, status, "{command}");
    }
}

#[test]
fn batch_names_each_fault_and_carries_on() {
    let faults: [(&[u8], &str); 7] = [
        (br#"{"op": "query""#, "not valid JSON"),
        (b"\xff", "UTF-8"),
        (b"[]", "JSON object"),
        (br#"{"op": "qeury"}"#, "qeury"),
        (br#"{"op": "query", "measure": ["orders"]}"#, "`measure`"),
        (br#"{"op": "query", "by": "city"}"#, "`by` must be a list"),
        (br#"{"op": "set", "context": {"intermediate_limit": 0, "time_limit": "soon"}}"#, "soon"),
    ];
    let last: [&[u8]; 2] =
        [b" \r", br#"{"op": "query", "by": ["year"], "measures": ["orders"], "top": null, "show": 1}"#];
    let answers = batch(&[&faults.map(|(request, _)| request)[..], &last].concat());
    assert_eq!(answers.len(), faults.len() + 1);
    for ((_, fault), answer) in faults.iter().zip(&answers) {
        assert_eq!(answer["error"]["kind"], "query");
        assert!(answer["error"]["message"].as_str().unwrap().contains(fault), "{answer}");
    }
    let answer = &answers[faults.len()];
    assert_eq!((&answer["rows"], &answer["row_count"]), (&json!([[2025, 1432]]), &json!(2)));
}

#[test]
fn batch_refuses_a_request_over_256_mib_and_carries_on() {
    let answers = batch(&[&vec![b'x'; (256 << 20) + 10], br#"{"op": "set"}"#]);
    assert!(answers[0]["error"]["message"].as_str().unwrap().contains("256 MiB"));
    assert_eq!(answers[1..], [json!({})]);
}

#[test]
fn batch_answers_a_model_that_will_not_open() {
    let Outcome { status, out, .. } = run("batch", file("faulty.toml", "[cubs.sales]"));
    assert_eq!((status, &serde_json::from_str::<Json>(&out).unwrap()["error"]["kind"]), (1, &json!("model")));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = start("query --by day,product -m revenue --intermediate-limit none", SHOP);
    drop(child.stdout.take());
    let Outcome { status, err, .. } = finish(child);
    assert_eq!((status, err.as_str()), (0, ""));
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_an_idle_batch() {
    let mut child = start("batch", SHOP);
    let mut requests = child.stdin.take().unwrap();
    writeln!(requests, r#"{{"op": "set"}}"#).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id())).status().unwrap();
    assert_eq!(finish(child).status, 130);
}
