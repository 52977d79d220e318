//! Decision tables: their cells and files here, and in the modules their policies and their life in a cube.

mod facts;
mod random;

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, DictionaryArray, Int32Array, RecordBatch};
use ashlar_cube::arrow::datatypes::Int32Type;
use ashlar_cube::{Change, ColumnType, Decider, DecisionTable, Engine, HitPolicy, Result, Value};
use serde_json::json;

use crate::check::{Folder, assert_error, refusal};
use crate::live::answer;
use crate::sources::merged_workbook;

fn open(table: DecisionTable) -> Result<Decider> {
    let name = table.name.clone();
    Engine::builder().with_threads(2).with_decision(table).open()?.session().decider(&name)
}

/// A table of one input `x` and one output `y`, with a rule for each pair of cells.
fn table(x: &str, y: &str, hit: HitPolicy, rules: &[[&str; 2]]) -> DecisionTable {
    let table = DecisionTable::new("t").with_input("x", x.parse().unwrap()).with_output("y", y.parse().unwrap());
    rules.iter().fold(table.with_hit(hit), |table, &rule| table.with_rule(rule))
}

#[test]
fn a_cell_accepts_the_values_that_it_names() {
    for (column_type, cell, accepted, refused) in [
        ("int", "< 2.5", "2", "3"),
        ("int", ">= -2.5", "-2", "-3"),
        ("int", "!= 2.5", "2|3", ""),
        ("int", "> 1e30 || <= -9223372036854775808", "-9223372036854775808", "9223372036854775807"),
        ("int", "1000,200", "200|1000", "1"),
        ("int", "not (not(4), 7) || NULL", "4", "5|7"),
        ("float", "(0..0.1]", "1e-300|0.1", "0|-0.0|0.10000000000000002"),
        ("decimal(30,2)", "> 100000000000000000000.005", "100000000000000000000.01", "100000000000000000000"),
        ("decimal(4,1)", "<> 19.90", "19.8", "19.9"),
        ("bool", "!= TRUE", "false", "true"),
        ("timestamp", "[2030-01-01..2030-01-01T12:00:00Z)", "2030-01-01T11:59:59Z", "2030-01-01T12:00:00Z"),
        ("text", "'s-Hertogenbosch, [none], 9–12", "'s-Hertogenbosch|[none]|9–12", "9"),
        ("text", "[b..d)", "b|czz", "a|d"),
        ("text", "> m && != n", "ma|o", "m|n"),
        ("text", "(none), Paris (FR), not here", "(none)|Paris (FR)|not here", "none|here"),
        ("text", r#""why?", "5"" nail", "a && b""#, r#"why?|5" nail|a && b"#, "a"),
        ("text", r#"? like '"%' or ? = '?'"#, r#""a|?"#, "a"),
    ] {
        for validate in [true, false] {
            let decider =
                open(table(column_type, "int", HitPolicy::Count, &[[cell, ""]]).with_validate(validate)).unwrap();
            for (values, count) in [(accepted, 1), (refused, 0)] {
                for value in values.split_terminator('|') {
                    assert_eq!(
                        decider.decide_row(&[value.into()]).unwrap().outputs,
                        [[count.into()]],
                        "{cell}: {value}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_bad_cell_is_named_with_its_rule_column_and_text() {
    let deep = "not(".repeat(200);
    for (column_type, condition, action, cause) in [
        ("int", "1..10", "", "no int"),
        ("int", "< 1,500", "", "one number or two"),
        ("int", "1,", "", "missing"),
        ("int", "< null", "", "null"),
        ("int", "[1..2] 3", "", "can't follow"),
        ("int", "? + 1", "", "must give bool"),
        ("int", &deep[..], "", "128"),
        ("text", "=> a", "", "double quotes"),
        ("text", "\"open", "", "never closed"),
        ("float", "< 1,5", "", "with a point"),
        ("int", ">=-2,50", "", "with a point"),
        ("text", "not(“Porto”)", "", "straight double quotes"),
        ("text", "'Porto', 'Faro'", "", "straight double quotes"),
        ("text", "[Porto, Faro]", "", "straight double quotes"),
        ("text", "–", "", "straight double quotes"),
        ("float", "[0...5]", "", "[1..10)"),
        ("date", "< 01/02/2030", "", "write it as in 2027-01-31"),
        ("date", "2030-02-30", "", "2030-02-30"),
        ("date", "? < now()", "", "now"),
        ("int", "", "2030-02-30", "2030-02-30"),
        ("int", "", "x + 1", "must give date"),
    ] {
        let error = open(table(column_type, "date", HitPolicy::First, &[["-", ""], [condition, action]])).unwrap_err();
        let (column, cell) = if action.is_empty() { ("`x`", condition) } else { ("`y`", action) };
        assert_error(&error, "rules", &["rule 2", column, &cell[..cell.len().min(40)], cause]);
    }
}

#[test]
fn a_date_among_numbers_is_no_subtraction() {
    let error = open(table("int", "float", HitPolicy::First, &[["-", "2030 - 5"], ["-", "2030-05-01"]])).unwrap_err();
    assert_error(&error, "rules", &["rule 2", "2030-05-01", "float"]);
}

#[test]
fn no_value_is_rounded_on_its_way_in_or_out_but_to_a_decimal() {
    let halves = open(table("int", "int", HitPolicy::First, &[["< 0", "x / 2"], ["-", "x / 2"]])).unwrap();
    assert_eq!(halves.decide_row(&[4.0.into()]).unwrap().outputs, [[2.into()]]);
    assert_error(&halves.decide_row(&[4.5.into()]).unwrap_err(), "data", &["`x`", "4.5"]);
    assert_error(&halves.decide_row(&[5.into()]).unwrap_err(), "rules", &["rule 2", "2.5"]);
    let thirds = open(table("int", "decimal(5,2)", HitPolicy::Sum, &[["-", "x / 3"], ["-", "1"]])).unwrap();
    assert_eq!(thirds.decide_row(&[2.into()]).unwrap().outputs, [[Value::Decimal { digits: 167, scale: 2 }]]);
    let sum = open(table("int", "int", HitPolicy::Sum, &[["-", "x"], ["-", "1"]])).unwrap();
    assert_error(&sum.decide_row(&[i64::MAX.into()]).unwrap_err(), "overflow", &["`t`"]);
}

#[test]
fn half_a_cent_rounds_away_from_zero() {
    let fee = open(table("decimal(8,2)", "decimal(8,2)", HitPolicy::First, &[["-", "x * 0.15"]])).unwrap();
    let cents = |digits| Value::Decimal { digits, scale: 2 };
    for (price, rounded) in [(670, 101), (-670, -101), (669, 100), (10, 2)] {
        assert_eq!(fee.decide_row(&[cents(price)]).unwrap().outputs, [[cents(rounded)]]);
    }
}

#[test]
fn a_batch_may_have_other_columns_and_other_forms_of_the_types() {
    let table = DecisionTable::new("t").with_input("zone", ColumnType::Text).with_input("kg", ColumnType::Float);
    let table = table.with_output("band", ColumnType::Text).with_hit(HitPolicy::First);
    let decider = open(table.with_rule(["home", "< 5", "light"]).with_rule(["-", "> 1", "heavy"])).unwrap();
    let zones: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter(["home", "moon", "moon"]));
    let numbers: ArrayRef = Arc::new(Int32Array::from(vec![2, 2, 0]));
    let rows = RecordBatch::try_from_iter([("id", numbers.clone()), ("KG", numbers), ("zone", zones)]).unwrap();
    assert_eq!(decider.matching_rules(&rows).unwrap(), [vec![1, 2], vec![2], vec![]]);
    assert_error(&decider.decide(&rows.project(&[0, 1]).unwrap()).unwrap_err(), "query", &["`zone`"]);
}

const MODEL: &str =
    "[decisions.t]\ninputs = { zone = 'text', kg = 'float' }\noutputs = { band = 'text' }\nhit = 'all'\n";

/// The rules that match 1.25 kg at home, given the bytes of a rules file.
fn matches_in(file: &str, bytes: &[u8], settings: &str) -> Result<Vec<usize>> {
    let folder = Folder::new(&format!("{MODEL}source = '{file}'\n{settings}"), &[]);
    std::fs::write(folder.path(file), bytes).unwrap();
    Ok(folder.builder().open()?.session().decider("t")?.decide_row(&["home".into(), 1.25.into()])?.rules)
}

#[test]
fn rules_are_read_as_spreadsheets_save_them() {
    for text in [
        &b"\xef\xbb\xbfZone , KG , Band\r\nmoon,-,a\r\n\"home, moon\",< 1.5,b\r\n,,\r\n"[..],
        b"Tariff,,\n\nzone,kg,band\nmoon,-,a\nhome || moon,< 1.5,b",
        b"zone;kg;band\nmoon, \xc9vora;-;a\nhome, moon;< 1.5;b\n",
        b"zone\tkg\tband\nmoon || mars\t\ta\nhome\t[1..2]\tb\n",
    ] {
        assert_eq!(matches_in("t.csv", text, "").unwrap(), [2], "{}", String::from_utf8_lossy(text));
    }
    for (text, words) in [
        ("zone;kg;band\nhome;< 1,5;a\n", ["rule 1", "two readings"]),
        ("zone;kg;band\nhome;< 1.500;a\n", ["rule 1", "two readings"]),
        ("zone,kilos,band\nhome,1,a\n", ["`kilos`", "zone, kg, band"]),
        ("zone,band\nhome,a\n", ["`kg`", "zone, kg, band"]),
        ("zone,kg,band\nhome,1,a\nhome,moon,1,a\n", ["line 3", "quote a value"]),
        ("zone,kg,band,priority\nhome,1,a,soon\n", ["rule 1", "`priority`"]),
    ] {
        assert_error(&matches_in("t.csv", text.as_bytes(), "").unwrap_err(), "rules", &["t.csv", words[0], words[1]]);
    }
}

#[test]
fn a_row_with_only_a_description_is_a_heading_and_no_rule() {
    let text = "description,zone,kg,band\nAbroad,,,\n,moon,-,a\nAt home,,,\n,home,-,b";
    assert_eq!(matches_in("t.csv", text.as_bytes(), "").unwrap().len(), 1);
}

#[test]
fn a_merged_cell_repeats_its_value_but_not_in_a_title() {
    let rows: &[&[&str]] = &[
        &["", "Tariff"],
        &["", "zone", "kg", "band"],
        &["", "moon", "&gt; 1", "a"],
        &["", "", "-", "b"],
        &["", "home", "1.25", "c"],
        &["", "", "", "d"],
        &["", "", "2", "e"],
    ];
    let file = merged_workbook(&[("Notes", &[&["Read me"]]), ("Rules", rows)], &["B1:D1", "B3:B4", "B5:B7", "C5:C6"]);
    assert_eq!(matches_in("t.xlsx", &file, "sheet = 'rules'").unwrap(), [3, 4]);
}

#[test]
fn a_faulty_definition_is_a_model_error() {
    for (more, words) in [
        ("defaults = { fee = 1 }", "no output `fee`"),
        ("ranking = { band = [['a']] }", "one value"),
        ("rules = [['home', '1']]", "3 cells"),
        ("[tables.p]\ntypes = { n = 'int' }\ncolumns.c = 't(n, n)'", "takes (zone text, kg float)"),
    ] {
        assert_error(&refusal(Folder::new(&format!("{MODEL}{more}"), &[]).builder()), "model", &[words]);
    }
}

#[test]
fn a_million_rules_are_the_most() {
    let session = Engine::builder().with_decision(table("int", "int", HitPolicy::First, &[])).open().unwrap().session();
    let error = session.commit([Change::rules("t", format!("x,y\n{}", "1,\n".repeat(1_000_001)))]).unwrap_err();
    assert_error(&error, "rules", &["at most 1,000,000 rules"]);
}

#[test]
fn a_table_follows_the_earlier_one_that_it_calls() {
    let outer = DecisionTable::new("outer").with_input("n", ColumnType::Int).with_output("m", ColumnType::Int);
    let builder = Engine::builder().with_decision(table("int", "int", HitPolicy::First, &[["-", "1"]]));
    let engine = builder.with_decision(outer.with_rule(["-", "T(n) + n"])).open().unwrap();
    let (mut session, commits) = (engine.session(), engine.subscribe());
    let before = session.decider("outer").unwrap();
    session.commit([Change::rules("t", "x,y\n-,100")]).unwrap();
    assert_eq!(commits.recv().unwrap().decisions, ["t", "outer"]);
    let after = answer(&mut session, &json!({"op": "decide", "decision": "outer", "rows": [{"n": 5}]}));
    assert_eq!(after["results"], json!([{"m": 105}]));
    assert_eq!(before.decide_row(&[5.into()]).unwrap().outputs, [[6.into()]]);
}
