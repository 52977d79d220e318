//! Lets the model file spell a level as a bare name.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::Level;

/// Reads a list of levels, each a name or a table. An untagged enum would hide which key of a table is misspelt.
pub(crate) fn levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Level>, D::Error> {
    Ok(Vec::<NameOrTable>::deserialize(deserializer)?.into_iter().map(|level| level.0).collect())
}

struct NameOrTable(Level);

impl<'de> Deserialize<'de> for NameOrTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LevelVisitor).map(Self)
    }
}

struct LevelVisitor;

impl<'de> Visitor<'de> for LevelVisitor {
    type Value = Level;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a level's name, or { name, from, sort_by }")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Level, E> {
        Ok(Level::new(name))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Level, A::Error> {
        Level::deserialize(MapAccessDeserializer::new(map))
    }
}
