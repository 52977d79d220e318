//! The model, bound under one version of the rules. A snapshot holds its catalog, so a query keeps the rules that it
//! started with.

use std::sync::{Arc, OnceLock};

use ashlar_dsl::Cube;

use crate::cube::CubeModel;
use crate::expr::Language;
use crate::remote::Published;
use crate::rules::Book;
use crate::store::TableSchema;
use crate::{Result, plan};

pub(crate) struct Catalog {
    pub rules: Book,
    pub language: Language,
    pub cubes: Vec<Arc<CubeModel>>,
    /// For each table, a cube of its columns alone, in which changes are bound.
    pub plain_cubes: Vec<Arc<CubeModel>>,
    /// What query nodes learn of it, once one has asked.
    pub published: OnceLock<Published>,
}

impl Catalog {
    /// Binds `cubes` to `tables`, which were bound in the same `language`: that of `rules`.
    pub fn bind(rules: Book, language: Language, tables: &[Arc<TableSchema>], cubes: Vec<Cube>) -> Result<Self> {
        let cubes = plan::bind_cubes(cubes.iter().map(|cube| (cube, tables)), &language)?;
        let plain = |table: &Arc<TableSchema>| CubeModel::plain(table, tables, &language).map(Arc::new);
        let plain_cubes = tables.iter().map(plain).collect::<Result<_>>()?;
        Ok(Self::new(rules, language, cubes, plain_cubes))
    }

    pub fn new(rules: Book, language: Language, cubes: Vec<Arc<CubeModel>>, plain_cubes: Vec<Arc<CubeModel>>) -> Self {
        Self { rules, language, cubes, plain_cubes, published: OnceLock::new() }
    }

    /// The cubes whose facts are `table`.
    pub fn cubes_of(&self, table: usize) -> impl Iterator<Item = &Arc<CubeModel>> {
        self.cubes.iter().filter(move |cube| cube.sources.first().is_some_and(|facts| facts.table == table))
    }
}
