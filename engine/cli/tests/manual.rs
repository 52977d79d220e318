//! Runs the commands of the README and of every page in `docs`, and compares what they print with what the page shows.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines beneath it are its standard output
//! and then its standard error. It runs in `sh` from the root of the repository, unless it isn't one of Ashlar's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

struct Example {
    /// The page and the line.
    place: String,
    command: String,
    shown: String,
}

#[test]
fn every_command_prints_what_its_page_shows() {
    let examples: Vec<_> = pages().iter().flat_map(|page| examples(page)).filter(Example::runs_ashlar).collect();
    assert!(!examples.is_empty(), "no example was found");
    let faults: Vec<_> = examples.iter().filter_map(Example::fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn only_timings_are_ignored() {
    assert_eq!(without_timings("6 rows in 2.29 ms\nafter 1.50 s\n"), "6 rows in  ms\nafter  ms\n");
    assert_eq!(without_timings(r#"{"at_most":2,"seconds":3.2e-6}"#), r#"{"at_most":2,"seconds":}"#);
    assert_eq!(without_timings("3 stores, 500ms"), "3 stores, 500ms");
}

/// Their paths from the root.
fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
    let docs = docs.map(|entry| Path::new("docs").join(entry.unwrap().file_name()));
    docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(["README.md".into()]).collect()
}

fn examples(page: &Path) -> Vec<Example> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let (mut lines, mut examples) = (text.lines().zip(1..), Vec::new());
    while lines.any(|(line, _)| line == "```console") {
        let earlier = examples.len();
        for (line, number) in lines.by_ref().take_while(|&(line, _)| line != "```") {
            let place = format!("{}:{number}", page.display());
            match (line.strip_prefix("$ "), &mut examples[earlier..]) {
                (Some(command), _) => examples.push(Example { place, command: command.into(), shown: String::new() }),
                (None, [.., Example { shown, .. }]) => shown.extend([line, "\n"]),
                (None, []) => panic!("{place}: a console block starts with a command"),
            }
        }
    }
    examples
}

impl Example {
    fn script(&self) -> String {
        self.command.replace("cargo run -q -- ", "ashlar ")
    }

    fn runs_ashlar(&self) -> bool {
        self.script().split("| ").any(|stage| stage.starts_with("ashlar ") || stage.starts_with("docs/examples/"))
    }

    /// What is wrong with it, if anything.
    fn fault(&self) -> Option<String> {
        let script = format!(r#"ashlar() {{ "$ASHLAR" "$@"; }}; {}"#, self.script());
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).env("ASHLAR", env!("CARGO_BIN_EXE_ashlar")).current_dir(ROOT);
        let output = shell.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let Self { place, command, shown } = self;
        (without_timings(&printed) != without_timings(shown))
            .then(|| format!("{place}: `{command}` prints\n{printed}but the page shows\n{shown}"))
    }
}

/// Drops the number from `2.29 ms`, `1.50 s` and `"seconds":0.002`.
fn without_timings(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
        kept += &rest[..start];
        let after = rest[start..].trim_start_matches(|it: char| it.is_ascii_digit() || ".e-".contains(it));
        let unit = |unit| after.strip_prefix(unit).filter(|next| !next.starts_with(char::is_alphanumeric));
        let (number, past_unit) = (&rest[start..rest.len() - after.len()], unit(" ms").or(unit(" s")));
        kept += match past_unit {
            Some(_) => " ms",
            None if kept.ends_with(r#""seconds":"#) => "",
            None => number,
        };
        rest = past_unit.unwrap_or(after);
    }
    kept + rest
}
