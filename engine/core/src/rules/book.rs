//! All of a model's decision tables, at one version.

use std::sync::Arc;

use ashlar_dsl::DecisionTable;
use ashlar_kernel::Pool;

use super::{Decision, Origin, Sheet};
use crate::expr::Language;
use crate::{Result, names};

#[derive(Clone)]
pub(crate) struct Book {
    /// The functions that there are besides the tables.
    functions: Arc<Language>,
    /// In model order.
    pub decisions: Vec<Arc<Decision>>,
    /// One for each of those.
    pub origins: Vec<Origin>,
}

impl Book {
    /// Compiles each table from the rules that the model gives, unless `committed` has some that replace just those.
    pub fn open(
        tables: Vec<DecisionTable>,
        functions: Language,
        pool: &Pool,
        committed: impl Fn(&str, &Origin) -> Result<Option<Sheet>>,
    ) -> Result<Self> {
        let mut book = Self { functions: Arc::new(functions), decisions: Vec::new(), origins: Vec::new() };
        for table in tables {
            let origin = Origin::of(&table)?;
            let committed = committed(&table.name, &origin)?;
            book.origins.push(Origin { is_committed: committed.is_some(), ..origin });
            let sheet = committed.map_or_else(|| Sheet::given(&table, pool), Ok)?;
            let decision = Decision::new(Arc::new(table), Arc::new(sheet), &book.functions, &book.decisions)?;
            book.decisions.push(Arc::new(decision));
        }
        Ok(book)
    }

    /// Compiles the rules that data nodes have. They can't be synced or replaced here.
    pub fn of_sheets(tables: impl Iterator<Item = (DecisionTable, Arc<Sheet>)>, functions: Language) -> Result<Self> {
        let mut book = Self { functions: Arc::new(functions), decisions: Vec::new(), origins: Vec::new() };
        for (table, sheet) in tables {
            book.decisions.push(Arc::new(Decision::new(Arc::new(table), sheet, &book.functions, &book.decisions)?));
        }
        Ok(book)
    }

    /// The language in which each table is a function.
    pub fn language(&self) -> Language {
        self.functions.with_decisions(&self.decisions)
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        names::find("decision table", name, self.decisions.iter().map(|decision| decision.name()))
    }

    /// The book in which a commit has replaced the rules of the table at `place`.
    pub fn with_committed(&self, place: usize, csv: String, pool: &Pool) -> Result<Self> {
        let mut book = self.clone();
        let mut sheets: Vec<_> = self.decisions.iter().map(|_| None).collect();
        sheets[place] = Some(Sheet::committed(&self.decisions[place].definition, csv, pool)?);
        book.origins[place].is_committed = true;
        book.recompiled(sheets)
    }

    /// The book in which each rules file that has changed is in force, if any has.
    pub fn synced(&self, pool: &Pool) -> Result<Option<Self>> {
        let (mut book, mut sheets) = (self.clone(), Vec::new());
        for (decision, origin) in self.decisions.iter().zip(&mut book.origins) {
            let table = &decision.definition;
            let now = table.source.as_ref().map(|_| Origin::of(table)).transpose()?;
            let changed = now.filter(|now| now.given != origin.given).map(|now| *origin = now);
            sheets.push(changed.map(|()| Sheet::given(table, pool)).transpose()?);
        }
        sheets.iter().any(Option::is_some).then(|| book.recompiled(sheets)).transpose()
    }

    /// The names of the tables whose rules are not those of `before`.
    pub fn changed_since(&self, before: &Self) -> Vec<String> {
        let changed = self.decisions.iter().zip(&before.decisions).filter(|(a, b)| a.fingerprint() != b.fingerprint());
        changed.map(|(decision, _)| decision.name().into()).collect()
    }

    /// Compiles the tables that have new `sheets`, and those that call them. One that comes out the same is kept, and
    /// with it all that is cached under it.
    fn recompiled(mut self, sheets: Vec<Option<Sheet>>) -> Result<Self> {
        for (place, sheet) in sheets.into_iter().enumerate() {
            let (old, earlier) = (&self.decisions[place], &self.decisions[..place]);
            let sheet = sheet.map(Arc::new).or_else(|| old.is_outdated(earlier).then(|| old.sheet.clone()));
            let Some(sheet) = sheet else { continue };
            let new = Decision::new(old.definition.clone(), sheet, &self.functions, earlier)?;
            if new.fingerprint() != old.fingerprint() {
                self.decisions[place] = Arc::new(new);
            }
        }
        Ok(self)
    }
}
