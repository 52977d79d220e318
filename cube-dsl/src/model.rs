//! The model file: tables and cubes in TOML.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::cube::repeated;
use crate::{
    CalculatedTable, Cube, DecisionTable, DerivedTable, ModelError, RecurringAnalytic, Role, SourceLine,
    TableDefinition, User,
};

/// The tables and cubes of a model file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Model {
    /// The tables, in the file's order.
    pub tables: Vec<TableDefinition>,
    /// The cubes, in the file's order.
    pub cubes: Vec<Cube>,
    /// The decision tables, in the file's order.
    pub decisions: Vec<DecisionTable>,
    /// The roles, in the file's order.
    pub roles: Vec<Role>,
    /// A server's users, in the file's order.
    pub users: Vec<User>,
    /// The calculated tables and the recurring analytics, in the file's order.
    pub derived: Vec<DerivedTable>,
    file: PathBuf,
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sections {
    tables: IndexMap<String, TableDefinition>,
    cubes: IndexMap<String, Cube>,
    calculated: IndexMap<Spanned<String>, CalculatedTable>,
    recurring: IndexMap<Spanned<String>, RecurringAnalytic>,
    roles: IndexMap<String, Role>,
    users: IndexMap<String, User>,
    decisions: IndexMap<String, DecisionTable>,
}

impl Model {
    /// Reads `text`, the contents of `file`. Sources are relative to that file, and errors name it.
    pub fn from_toml(text: &str, file: impl AsRef<Path>) -> Result<Self, ModelError> {
        let mut model = Self { file: file.as_ref().into(), text: text.into(), ..Self::default() };
        let sections: Sections = toml::from_str(text).map_err(|error| ModelError {
            line: error.span().map(|span| model.line_at(span.start)),
            ..ModelError::new(&[], error.message())
        })?;
        let folder = file.as_ref().parent().unwrap_or(Path::new(""));
        for (name, table) in sections.tables {
            let source = table.source.as_ref().map(|source| folder.join(source));
            model.tables.push(TableDefinition { name, source, ..table });
        }
        for (name, decision) in sections.decisions {
            let source = decision.source.as_ref().map(|source| folder.join(source));
            model.decisions.push(DecisionTable { name, source, ..decision });
        }
        model.cubes.extend(sections.cubes.into_iter().map(|(name, cube)| Cube { name, ..cube }));
        model.roles.extend(sections.roles.into_iter().map(|(name, role)| Role { name, ..role }));
        model.users.extend(sections.users.into_iter().map(|(name, user)| User { name, ..user }));
        let mut derived = Vec::new();
        for (name, table) in sections.calculated {
            derived.push((
                name.span().start,
                DerivedTable::Calculated(CalculatedTable { name: name.into_inner(), ..table }),
            ));
        }
        for (name, it) in sections.recurring {
            derived.push((
                name.span().start,
                DerivedTable::Recurring(RecurringAnalytic { name: name.into_inner(), ..it }),
            ));
        }
        derived.sort_by_key(|(start, _)| *start);
        model.derived = derived.into_iter().map(|(_, table)| table).collect();
        model.validate().map_err(|error| model.locate(error))?;
        Ok(model)
    }

    /// Checks all that can be checked without reading the tables.
    pub fn validate(&self) -> Result<(), ModelError> {
        let tables = self.tables.iter().map(|table| table.name.as_str());
        if let Some(name) = repeated(tables.chain(self.derived.iter().map(DerivedTable::name))) {
            let derived = self.derived.iter().rfind(|table| table.name() == name);
            let section = derived.map_or("tables", |table| table.path_to("")[0]);
            return Err(ModelError::new(&[section, name], "another table has this name"));
        }
        self.derived.iter().try_for_each(DerivedTable::validate)?;
        if let Some(name) = repeated(self.cubes.iter().map(|cube| cube.name.as_str())) {
            return Err(ModelError::new(&["cubes", name], "another cube has this name"));
        }
        if let Some(name) = repeated(self.decisions.iter().map(|decision| decision.name.as_str())) {
            return Err(ModelError::new(&["decisions", name], "another decision table has this name"));
        }
        self.decisions.iter().try_for_each(DecisionTable::check)?;
        if let Some(name) = repeated(self.roles.iter().map(|role| role.name.as_str())) {
            return Err(ModelError::new(&["roles", name], "another role has this name"));
        }
        for role in &self.roles {
            if let Some(cube) = repeated(role.cubes.keys().map(String::as_str)) {
                return Err(ModelError::new(&["roles", &role.name, "cubes", cube], "the role has this cube twice"));
            }
        }
        if let Some(name) = repeated(self.users.iter().map(|user| user.name.as_str())) {
            return Err(ModelError::new(&["users", name], "another user has this name"));
        }
        self.users.iter().try_for_each(|user| user.validate(&self.roles))?;
        self.cubes.iter().try_for_each(Cube::validate)
    }

    /// Points `error` at the line where its keys stand in the file, if they do.
    pub fn locate(&self, error: ModelError) -> ModelError {
        let Ok(document) = DeTable::parse(&self.text) else { return error };
        let root = DeValue::Table(document.into_inner());
        let mut value = &root;
        let mut starts = Vec::new();
        for key in &error.keys {
            let element = || value.get(key.parse::<usize>().ok()?);
            let Some(inner) = value.get(key.as_str()).or_else(element) else { break };
            starts.push(inner.span().start);
            value = inner.get_ref();
        }
        // The first key is only a section. Without the second, the table or cube came from a builder.
        let line = starts.get(1..).and_then(<[_]>::last).map(|&start| self.line_at(start));
        ModelError { line: error.line.or(line), ..error }
    }

    fn line_at(&self, offset: usize) -> Box<SourceLine> {
        let number = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let text = self.text.lines().nth(number - 1).unwrap_or_default().trim().chars().take(200).collect();
        Box::new(SourceLine { file: self.file.clone(), number, text })
    }
}
