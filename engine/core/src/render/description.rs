//! What an engine holds, as text: a paragraph for each table, cube and decision table.

use std::fmt;

use ashlar_dsl::{ColumnType, Context, Limit};
use unicode_width::UnicodeWidthStr;

use super::text::{Escaped, one_line};
use super::{Bytes, Count};
use crate::{
    CubeDescription, DecisionDescription, Derivation, Description, HierarchyDescription, JoinDescription,
    TableDescription,
};

/// A name, and what there is to say about it.
type Entry = (String, String);

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paragraphs: Vec<_> = self.tables.iter().map(table).chain(self.cubes.iter().map(cube)).collect();
        paragraphs.extend(self.decisions.iter().map(decision));
        if paragraphs.is_empty() {
            f.write_str("no tables and no cubes")
        } else {
            f.write_str(&paragraphs.join("\n\n"))
        }
    }
}

fn table(table: &TableDescription) -> String {
    let key = if table.key.is_empty() { String::new() } else { format!(", key {}", table.key.join(", ")) };
    let columns = table.columns.iter().map(|(name, column_type)| (name.clone(), column_type.to_string()));
    let title = format!("table {}: {}{key}", table.name, Count(table.rows).of("row"));
    let derivation = table.derivation.as_ref().map(|it| format!("\n  ({})", Escaped(&derivation(it))));
    format!("{}{}{}", Escaped(&title), derivation.unwrap_or_default(), aligned("  ", columns.collect()))
}

fn derivation(derivation: &Derivation) -> String {
    let kind = match derivation {
        Derivation::Calculated { because: None, .. } => "calculated, incremental".into(),
        Derivation::Calculated { mode, because: Some(step), .. } => {
            format!("calculated, not incremental because of {step}: each run is `{mode}`")
        }
        Derivation::Recurring { source, .. } => format!("recurring, over {source}"),
    };
    kind + &derivation.schedule().map(|schedule| format!("; due {schedule}")).unwrap_or_default()
}

fn decision(decision: &DecisionDescription) -> String {
    let DecisionDescription { name, hit, rules, inputs, outputs } = decision;
    let entry = |(title, columns): (&str, &Vec<(String, ColumnType)>)| {
        (title.into(), columns.iter().map(|(name, it)| format!("{name} ({it})")).collect::<Vec<_>>().join(", "))
    };
    let entries = [("inputs", inputs), ("outputs", outputs)].map(entry);
    format!(
        "decision {}: {}, hit policy {hit}{}",
        Escaped(name),
        Count(*rules).of("rule"),
        aligned("  ", entries.into())
    )
}

fn cube(cube: &CubeDescription) -> String {
    let sections = [
        ("joins", cube.joins.iter().map(join).collect()),
        ("hierarchies", cube.hierarchies.iter().map(hierarchy).collect()),
        ("measures", cube.measures.clone()),
        ("limits", limits(&cube.context)),
    ];
    let mut text = match &cube.facts {
        Some(facts) => format!("cube {}: facts from {}", Escaped(&cube.name), Escaped(facts)),
        None => format!("cube {}: combines {}", Escaped(&cube.name), Escaped(&cube.parts.join(", "))),
    };
    if !cube.measure_tables.is_empty() {
        text += &format!(", measures also from {}", Escaped(&cube.measure_tables.join(", ")));
    }
    for (title, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        text += &format!("\n  {title}{}", aligned("    ", entries));
    }
    text
}

fn join(join: &JoinDescription) -> Entry {
    let name = if join.name == join.table { join.name.clone() } else { format!("{} as {}", join.table, join.name) };
    match join.unmatched_facts {
        0 => (name, "every fact has a match".into()),
        facts => (name, format!("{} without a match", Count(facts).of("fact"))),
    }
}

fn hierarchy(hierarchy: &HierarchyDescription) -> Entry {
    let HierarchyDescription { dimension, name, slicing, levels } = hierarchy;
    let name = if dimension == name { name.clone() } else { format!("{dimension}.{name}") };
    let levels: Vec<_> = levels
        .iter()
        .map(|it| format!("{} ({}, {})", it.name, it.column_type, Count(it.members).of("member")))
        .collect();
    (if *slicing { name + " (slicing)" } else { name }, levels.join(" > "))
}

fn limits(context: &Context) -> Vec<Entry> {
    fn entry<T>(name: &str, limit: Option<Limit<T>>, quantity: fn(T) -> String) -> Option<Entry> {
        Some((name.into(), if let Limit::AtMost(max) = limit? { quantity(max) } else { "none".into() }))
    }
    let entries = [
        entry("intermediate_limit", context.intermediate_limit, |max| Count(max).of("location")),
        entry("transient_limit", context.transient_limit, |max| Count(max).of("location")),
        entry("time_limit", context.time_limit, |max| format!("{max:?}")),
        entry("memory_limit", context.memory_limit, |max| Bytes(max).to_string()),
    ];
    entries.into_iter().flatten().collect()
}

/// A new line for each entry, with what is said of them in one column.
fn aligned(indent: &str, entries: Vec<Entry>) -> String {
    let names: Vec<_> = entries.iter().map(|(name, _)| Escaped(name).to_string()).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let line = |(name, (_, text)): (&String, &Entry)| {
        format!("\n{indent}{name}{}  {}", " ".repeat(width - name.width()), one_line(text))
    };
    names.iter().zip(&entries).map(line).collect()
}
