//! What an engine holds, for people and tools that build queries.

use ashlar_dsl::{ColumnType, Context};

/// The tables and cubes of an engine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Description {
    /// The tables, in model order.
    pub tables: Vec<TableDescription>,
    /// The cubes, in model order.
    pub cubes: Vec<CubeDescription>,
}

/// A table as it was read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TableDescription {
    /// Its name.
    pub name: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its columns, the computed ones last.
    pub columns: Vec<(String, ColumnType)>,
    /// The columns of its key.
    pub key: Vec<String>,
}

/// A cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CubeDescription {
    /// Its name.
    pub name: String,
    /// Its table of facts.
    pub facts: String,
    /// Its joins.
    pub joins: Vec<JoinDescription>,
    /// Its hierarchies.
    pub hierarchies: Vec<HierarchyDescription>,
    /// Its measures: a name and an expression each.
    pub measures: Vec<(String, String)>,
    /// Its shared limits.
    pub context: Context,
}

/// A join of a cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JoinDescription {
    /// What the cube calls the joined table.
    pub name: String,
    /// The table's own name.
    pub table: String,
    /// How many facts have no match in it.
    pub unmatched_facts: u64,
}

/// A hierarchy of a cube.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HierarchyDescription {
    /// Its dimension.
    pub dimension: String,
    /// Its name.
    pub name: String,
    /// Whether its top level is never summed across.
    pub slicing: bool,
    /// Its levels, from the top.
    pub levels: Vec<LevelDescription>,
}

/// A level of a hierarchy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LevelDescription {
    /// Its name as in a result: `hierarchy.level` if the bare name is ambiguous.
    pub name: String,
    /// The type of its values.
    pub column_type: ColumnType,
    /// How many of its members the facts reach.
    pub members: u64,
}
