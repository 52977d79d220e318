//! A plan as a Mermaid flowchart: a box for each retrieval, and an arrow to it from each one that it reads.
//!
//! Invariant: names and expressions appear only inside quoted labels, with nothing in them that Mermaid, Markdown or
//! HTML would act on.

use super::Count;
use super::text::one_line;
use crate::{Explanation, LocationLimit, Outcome, PlannedRetrieval};

impl Explanation {
    /// The plan as a [Mermaid](https://mermaid.js.org) flowchart, with retrievals numbered as in its text.
    ///
    /// Each box gives its upper bound, and after a run what it found. The one where the query stopped has a red border.
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["flowchart BT".to_owned()];
        for (number, retrieval) in (1..).zip(&self.retrievals) {
            lines.push(format!("r{number}[\"{}\"]", self.label(number, retrieval)));
            lines.extend(retrieval.reads.iter().map(|read| format!("r{} --> r{number}", read + 1)));
            if retrieval.outcome == Outcome::Stopped {
                lines.push(format!("style r{number} stroke:#c00,stroke-width:3px"));
            }
        }
        lines.join("\n    ")
    }

    fn label(&self, number: usize, retrieval: &PlannedRetrieval) -> String {
        let list = |lead: &str, items: &[String], between: &str| {
            (!items.is_empty()).then(|| format!("{lead}{}", items.join(between)))
        };
        let lines = [
            Some(retrieval.heading()),
            list("where ", &retrieval.conditions, " and "),
            list("", &retrieval.computes, ", "),
            list("for ", &retrieval.measures, ", "),
            retrieval.rollup.then(|| "served by a rollup".into()),
            Some(format!("at most {}", self.bound(retrieval.at_most, LocationLimit::Intermediate))),
            match retrieval.outcome {
                Outcome::Done { locations, .. } => Some(format!("found {}", Count(locations))),
                Outcome::Stopped => Some("stopped here".into()),
                Outcome::NotRun => self.run.is_some().then(|| "not run".into()),
            },
        ];
        let lines: Vec<_> = lines.iter().flatten().map(|line| inert(line)).collect();
        // With a full stop after the number, Markdown would take the label for a list.
        format!("{number}: {}", lines.join("<br/>"))
    }
}

/// `text` on one line, with an entity code for each mark that isn't known to be harmless.
fn inert(text: &str) -> String {
    let mut spelt = String::new();
    for c in one_line(text).chars() {
        // Within a word, an underscore starts no emphasis.
        let in_word = c == '_' && spelt.ends_with(char::is_alphanumeric);
        if in_word || !c.is_ascii_punctuation() || "(),.'=+-/".contains(c) {
            spelt.push(c);
        } else {
            spelt += &format!("#{};", u32::from(c));
        }
    }
    spelt
}
