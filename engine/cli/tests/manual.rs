//! Runs the commands of the README and of every page in `docs`, and compares what they print with what the page shows.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines beneath it are its standard output
//! and then its standard error. It runs in `sh`, from the root of the repository.
//!
//! A block that names a file after its language, as in `toml model.toml`, is added to the end of that file. From then on
//! the page's commands run in a folder that has only its files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A fenced block of a page.
struct Block {
    /// What follows the opening fence: a language, and maybe a file's name.
    label: String,
    /// The number of that line.
    line: usize,
    text: String,
}

#[test]
fn every_command_prints_what_its_page_shows() {
    let outcomes: Vec<_> = pages().iter().flat_map(|page| follow(page)).collect();
    assert!(!outcomes.is_empty(), "no example was found");
    let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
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

fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let (mut lines, mut blocks) = (text.lines().zip(1..), Vec::new());
    while let Some((label, line)) = lines.find_map(|(text, line)| Some((text.strip_prefix("```")?, line))) {
        let text = lines.by_ref().take_while(|&(text, _)| text != "```").flat_map(|(text, _)| [text, "\n"]).collect();
        blocks.push(Block { label: label.into(), line, text });
    }
    blocks
}

/// Does as a reader of the page would, and says for each command what is wrong with it, if anything.
fn follow(page: &Path) -> Vec<Result<(), String>> {
    let own_folder = tempfile::tempdir().unwrap();
    let (mut folder, mut outcomes) = (Path::new(ROOT), Vec::new());
    for Block { label, line, text } in blocks(page) {
        let place = format!("{}:{line}", page.display());
        if let Some((_, name)) = label.split_once(' ') {
            folder = own_folder.path();
            let mut file = File::options().create(true).append(true).open(folder.join(name)).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        } else if label == "console" {
            assert!(text.starts_with("$ "), "{place}: a console block starts with a command");
            for example in text[2..].trim_end_matches('\n').split("\n$ ") {
                let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
                outcomes.push(check(command, shown, folder).map_err(|fault| format!("{place}: {fault}")));
            }
        }
    }
    outcomes
}

fn check(command: &str, shown: &str, folder: &Path) -> Result<(), String> {
    let output = shell(&command.replace("cargo run -q -- ", "ashlar "), folder).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if without_timings(&printed).lines().eq(without_timings(shown).lines()) {
        return Ok(());
    }
    Err(format!("`{command}` prints\n{printed}but the page shows\n{shown}"))
}

/// A shell in `folder`, for which `ashlar` is the binary under test.
pub fn shell(script: &str, folder: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ashlar() {{ "$ASHLAR" "$@"; }}; {script}"#)]);
    shell.env("ASHLAR", env!("CARGO_BIN_EXE_ashlar")).current_dir(folder);
    shell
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
