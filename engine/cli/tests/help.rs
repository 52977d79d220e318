//! `--help`, its examples, and the completions.

use std::process::{Command, Stdio};

use crate::{Outcome, finish, run};

/// What follows `heading` in a help text, up to a blank line.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines()
        .skip_while(|line| *line != heading)
        .skip(1)
        .take_while(|line| !line.is_empty())
        .map(str::trim)
        .collect()
}

fn commands() -> Vec<String> {
    let help = run("--help", "").out;
    let names = section(&help, "Commands:").into_iter().map(|line| line.split(' ').next().unwrap().to_owned());
    names.filter(|name| name != "help").collect()
}

/// The examples run in a folder without their models, so one whose flags are sound gets no further than opening it.
#[cfg(unix)]
#[test]
fn every_command_has_examples_that_parse() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("requests.jsonl"), "").unwrap();
    for command in commands().into_iter().chain([String::new()]) {
        let help = if command.is_empty() { run("--help", "") } else { run(&command, "--help") }.out;
        let examples = section(&help, "Examples:");
        assert!(!examples.is_empty(), "`{command}` has no examples");
        for example in examples {
            assert!(example.contains(&format!("ashlar {command}")), "`{example}` is no example of `{command}`");
            // Leaves the home folder alone.
            let script = example.split(" > ~").next().unwrap();
            let output = crate::manual::shell(script, folder.path()).env("ASHLAR_TOKEN", "secret").output().unwrap();
            let err = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(if command == "completions" { 0 } else { 1 }), "{example}: {err}");
        }
    }
}

#[test]
fn completions_know_every_command_and_its_flags() {
    let words = [commands(), vec!["intermediate-limit".into(), "sync-every".into()]].concat();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let Outcome { status, out, .. } = run("completions", shell);
        assert_eq!(status, 0);
        assert_eq!(words.iter().find(|word| !out.contains(*word)), None, "{shell}");
    }
}

#[test]
fn help_and_completions_end_quietly_on_a_closed_pipe() {
    for words in [&["--help"][..], &["query", "--help"], &["completions", "bash"], &["completions", "fish"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut binary = Command::new(env!("CARGO_BIN_EXE_ashlar"));
        let Outcome { status, err, .. } =
            finish(binary.args(words).stdout(writer).stderr(Stdio::piped()).spawn().unwrap());
        assert_eq!((status, err.as_str()), (0, ""), "{words:?}");
    }
}
