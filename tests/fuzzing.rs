//! A short run of the fuzzer, and what longer ones have found.

use crate::fuzz::{Fuzzer, TARGETS};

/// A panic in a function comes back as an error with these words.
const CAUGHT: &str = "a function failed";

#[test]
fn the_first_inputs_of_each_target_are_answered_or_refused() {
    let fuzzer = Fuzzer::start();
    for (target, inputs) in TARGETS.into_iter().zip([40, 300, 80, 40]) {
        let mut accepted = 0;
        for seed in 0..inputs {
            let input = fuzzer.input(target, seed);
            println!("{target} {seed}: {}", input.escape_ascii());
            match fuzzer.run(target, &input) {
                Some(refusal) => assert!(!refusal.contains(CAUGHT), "{refusal}"),
                None => accepted += 1,
            }
        }
        assert!(0 < accepted && accepted < inputs, "{target} accepts {accepted} of {inputs} inputs");
    }
}

#[test]
fn each_finding_is_refused_with_its_cause() {
    let fuzzer = Fuzzer::start();
    for (target, input, cause) in [
        ("measure", "approx_percentile_cont(units, 0.5, 1000000000000)", "10,000 centroids"),
        ("measure", "approx_percentile_cont_with_weight(id, id, 0.5, 2147483647)", "10,000 centroids"),
        ("measure", &format!("sum({}.)", "a.".repeat(200)), "at most 8 dots"),
        ("measure", &format!("{}.", "a.b(".repeat(100)), "at most 8 dots"),
        ("measure", &format!("sum({})", "interval ".repeat(100)), "`INTERVAL`"),
        ("measure", "sum(extract(year from id))", "the arguments don't fit `date_part`"),
        ("request", r#"{"op": "sql", "text": "select avg(city) from t"}"#, "the arguments don't fit `avg`"),
        (
            "request",
            r#"{"op": "sql", "text": "select approx_percentile_cont(id, 0.5, 4294967296) over () from t"}"#,
            "centroids",
        ),
        ("manifest", "root\n{\"version\": 18446744073709551615, \"model\": \"\", \"tables\": []}", "damaged"),
        ("manifest", "0/segment/18446744073709551615\n{}", "damaged"),
        ("manifest", "rules/band\n{\"place\": \"\", \"columns\": []}", "damaged"),
        (
            "manifest",
            r#"rules/band
               {"place": "",
                "columns": [{"name": "n", "cells": [], "codes": [7]}, {"name": "label", "cells": [""], "codes": [0]}]}"#,
            "damaged",
        ),
    ] {
        let refusal = fuzzer.run(target, input.as_bytes()).unwrap_or_default();
        assert!(refusal.contains(cause), "{input}: {refusal}");
    }
}

#[test]
fn a_distinct_count_of_no_facts_has_a_grand_total() {
    let measure =
        "at(unfiltered(parent(count(distinct case when id = 1 then id else id end), calendar)), city, 'none')";
    assert_eq!(Fuzzer::start().run("measure", measure.as_bytes()), None);
}
