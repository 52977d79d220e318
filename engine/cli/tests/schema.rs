//! Holds `docs/model.schema.json` to what the model's reader accepts, and `docs/model.md` to the schema.
//!
//! The reader says what it wants only by refusing. So each place that the schema describes is given a wrong key, a
//! wrong word, an empty table and a value of each type, and the refusals are compared with the schema.

use std::collections::BTreeSet;

use ashlar_dsl::Model;
use serde_json::Value as Json;

const SCHEMA: &str = include_str!("../../../docs/model.schema.json");
const REFERENCE: &str = include_str!("../../../docs/model.md");

/// A place in a model file, and what the schema says of it.
struct Place {
    /// The whole file as an inline table, with `@` for the value here.
    template: String,
    rule: Json,
}

#[test]
fn the_schema_has_the_keys_that_the_reader_takes() {
    for place in places().iter().filter(|place| !place.keys().is_empty()) {
        assert_eq!(place.keys(), place.choices("{ wrong = 1 }"), "{}", place.template);
        assert_eq!(place.rule["additionalProperties"], false, "{}", place.template);
    }
}

#[test]
fn the_schema_has_the_words_that_the_reader_takes() {
    for place in places() {
        let words = strings(place.rule.pointer("/anyOf/0/enum").unwrap_or(&place.rule["enum"]));
        assert_eq!(words, place.choices("'?'"), "{}", place.template);
    }
}

#[test]
fn the_schema_has_the_types_that_the_reader_takes() {
    for place in places() {
        for kind in ["string", "integer", "number", "boolean", "array", "object"] {
            // The reader also takes a table's values as a bare list, which the schema doesn't offer.
            if kind == "array" && place.allows("object") {
                continue;
            }
            let refusal = place.refusal(&place.sample(kind)).filter(|it| !it.starts_with("missing field"));
            assert_eq!(place.allows(kind), refusal.is_none(), "{kind} in {}: {refusal:?}", place.template);
        }
    }
}

#[test]
fn the_schema_requires_what_the_reader_does() {
    let places = places();
    for place in places.iter().filter(|place| !place.keys().is_empty()) {
        let mut given = Vec::new();
        let mut required = BTreeSet::new();
        while let Some(refusal) = place.refusal(&format!("{{{}}}", given.join(","))) {
            let key = refusal.strip_prefix("missing field ").expect(&refusal).trim_matches('`');
            let value = if place.rule["properties"][key]["type"] == "array" { "[]" } else { "'x'" };
            given.push(format!("{key} = {value}"));
            required.insert(key.to_owned());
        }
        assert_eq!(strings(&place.rule["required"]), required, "{}", place.template);
    }
}

#[test]
fn every_key_is_described_and_is_in_the_reference() {
    for place in places() {
        for key in place.keys() {
            assert!(resolve(&place.rule["properties"][&key])["description"].is_string(), "`{key}` isn't described");
            assert!(REFERENCE.contains(&format!("`{key}`")), "docs/model.md lacks `{key}`");
        }
    }
}

/// Every place that the schema describes.
fn places() -> Vec<Place> {
    let mut pending = vec![Place { template: "@".into(), rule: serde_json::from_str(SCHEMA).unwrap() }];
    let mut places = Vec::new();
    while let Some(place) = pending.pop() {
        let named = place.keys().into_iter().map(|key| (format!("{{ {key} = @ }}"), &place.rule["properties"][key]));
        let others = [("{ x = @ }".into(), &place.rule["additionalProperties"]), ("[@]".into(), &place.rule["items"])];
        for (step, rule) in named.chain(others).filter(|(_, rule)| rule.is_object()) {
            pending.push(Place { template: place.template.replace('@', &step), rule: resolve(rule) });
        }
        places.push(place);
    }
    places
}

fn resolve(rule: &Json) -> Json {
    let Some(pointer) = rule["$ref"].as_str() else { return rule.clone() };
    serde_json::from_str::<Json>(SCHEMA).unwrap().pointer(&pointer[1..]).expect(pointer).clone()
}

fn strings(list: &Json) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(|word| word.as_str().unwrap().to_owned()).collect()
}

impl Place {
    fn keys(&self) -> BTreeSet<String> {
        self.rule["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned()).collect()
    }

    fn allows(&self, kind: &str) -> bool {
        let kinds = &self.rule["type"];
        kinds == kind || strings(kinds).contains(kind) || kind == "integer" && self.allows("number")
    }

    /// A value of this kind, which is right here if any is.
    fn sample(&self, kind: &str) -> String {
        let text = ["/examples/0", "/enum/0"].into_iter().find_map(|pointer| self.rule.pointer(pointer));
        match kind {
            "string" => text.map_or("'x'".into(), Json::to_string),
            "integer" => "0".into(),
            "number" => "0.5".into(),
            "boolean" => "true".into(),
            "array" => "[]".into(),
            _ => "{}".into(),
        }
    }

    /// Why the reader can't take `value` here. A fault that has keys is found later, in a model that was read.
    fn refusal(&self, value: &str) -> Option<String> {
        let file = self.template.replace('@', value);
        let body = file.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(&file);
        Model::from_toml(body, "model.toml").err().filter(|error| error.keys.is_empty()).map(|error| error.message)
    }

    /// The keys or the words that the refusal of `value` offers instead, if it lists any.
    fn choices(&self, value: &str) -> BTreeSet<String> {
        let refusal = self.refusal(value).unwrap_or_default();
        let openings = ["`, expected ", "; they are ", "; the types are "];
        let list = openings.into_iter().find_map(|opening| refusal.split_once(opening)).map_or("", |(_, list)| list);
        // A decimal type is no single word.
        let words = list.split("decimal(").next().unwrap().split([' ', ',', '`']);
        words.filter(|word| !["", "one", "of", "or", "and"].contains(word)).map(Into::into).collect()
    }
}
