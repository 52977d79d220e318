//! Binds measure expressions: arithmetic over aggregates and other measures.
//!
//! A measure that another names is shared, never copied into it, so a chain of them stays as small as it was written.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use ashlar_dsl::same_name;
use hashbrown::{HashMap, HashSet};

use crate::cube::{Attribute, CubeModel, Prefer, RowScope};
use crate::expr::{self, Aggregate, Language, Params, Scalar, Scope, ast};
use crate::names::unknown;
use crate::{Error, Result};

pub(crate) type Measure = Scalar<Term>;

/// What a measure's arithmetic is over.
#[derive(Clone)]
pub(crate) enum Term {
    Aggregate(Arc<Aggregate<Attribute>>),
    Measure(Arc<Measure>),
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Term {
    /// Equal for terms that are the same term.
    pub fn id(&self) -> usize {
        match self {
            Self::Aggregate(aggregate) => Arc::as_ptr(aggregate).addr(),
            Self::Measure(measure) => Arc::as_ptr(measure).addr(),
        }
    }
}

impl Measure {
    /// The aggregates beneath some measures, each once.
    pub fn aggregates<'a>(measures: impl Iterator<Item = &'a Arc<Self>>) -> Vec<Arc<Aggregate<Attribute>>> {
        let mut terms: Vec<_> = measures.flat_map(|measure| &measure.inputs).collect();
        let (mut seen, mut aggregates, mut next) = (HashSet::new(), Vec::new(), 0);
        while let Some(&term) = terms.get(next) {
            match term {
                _ if !seen.insert(term.id()) => {}
                Term::Aggregate(aggregate) => aggregates.push(aggregate.clone()),
                Term::Measure(measure) => terms.extend(&measure.inputs),
            }
            next += 1;
        }
        aggregates
    }
}

/// How deeply measures may name one another.
const MAX_CHAIN: usize = 128;

/// Binds the measures of one query. The cube's are bound anew each time, since they may hold params or `now()`.
pub(super) struct MeasureScope<'a> {
    cube: &'a CubeModel,
    language: &'a Language,
    params: &'a Params<'a>,
    /// The cube's measures that have been bound, by their place, with how long a chain hangs from each.
    bound: HashMap<usize, (Arc<Measure>, usize)>,
    /// Those being bound now, the outermost first, with the longest chain found so far.
    open: Vec<(usize, usize)>,
    aggregates: Vec<Arc<Aggregate<Attribute>>>,
    /// The names that the query has given to expressions.
    pub aliases: Vec<(String, Arc<Measure>)>,
    /// Whether an alias wins over a measure of the cube, as it does in `having`.
    pub aliases_first: bool,
}

impl<'a> MeasureScope<'a> {
    pub fn new(cube: &'a CubeModel, language: &'a Language, params: &'a Params<'a>) -> Self {
        let (bound, open, aggregates, aliases) = Default::default();
        Self { cube, language, params, bound, open, aggregates, aliases, aliases_first: false }
    }

    /// The place of the cube's measure called `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.cube.definition.measures.keys().position(|known| same_name(known, name))
    }

    /// Binds one of the cube's measures, and gives its name.
    pub fn of_cube(&mut self, index: usize) -> Result<(&'a str, Arc<Measure>)> {
        let definitions = &self.cube.definition.measures;
        let (name, text) = definitions.get_index(index).expect("the measure was found");
        if let Some(first) = self.open.iter().position(|&(open, _)| open == index) {
            let cycle =
                self.open[first..].iter().filter_map(|&(open, _)| Some(definitions.get_index(open)?.0.as_str()));
            return Err(Error::Query(format!(
                "measures form a cycle: {} → {name}",
                cycle.collect::<Vec<_>>().join(" → ")
            )));
        }
        if !self.bound.contains_key(&index) && self.open.len() < MAX_CHAIN {
            self.open.push((index, 0));
            let measure = expr::parse(text).and_then(|parsed| self.compile(parsed))?;
            let chain = self.open.pop().map_or(0, |(_, beneath)| beneath + 1);
            self.bound.insert(index, (measure, chain));
        }
        let too_deep = || Error::Query(format!("measures may name one another at most {MAX_CHAIN} levels deep"));
        let (measure, chain) = self.bound.get(&index).filter(|(_, chain)| *chain <= MAX_CHAIN).ok_or_else(too_deep)?;
        self.open.last_mut().into_iter().for_each(|(_, longest)| *longest = *chain.max(longest));
        Ok((name, measure.clone()))
    }

    pub fn compile(&mut self, expr: ast::Expr) -> Result<Arc<Measure>> {
        crate::runtime::with_deep_stack(|| self.language.compile(expr, self).map(Arc::new))
    }

    fn alias(&self, name: &str) -> Option<&Arc<Measure>> {
        let in_query = self.open.is_empty();
        self.aliases.iter().find(|(alias, _)| in_query && same_name(alias, name)).map(|(_, measure)| measure)
    }

    fn unknown(&self, name: &str) -> Error {
        if self.cube.resolve(name, Prefer::Levels).is_ok() {
            let advice = format!("put it inside an aggregate, as in sum({name}) or max({name})");
            return Error::Query(format!("`{name}` is a column or a level, where a measure must be; {advice}"));
        }
        unknown(
            "measure",
            name,
            self.cube.definition.measures.keys().chain(self.aliases.iter().map(|(alias, _)| alias)),
        )
    }
}

fn field(term: Term, name: &str, data_type: &DataType) -> (Term, FieldRef) {
    (term, Arc::new(Field::new(name, data_type.clone(), true)))
}

impl Scope for MeasureScope<'_> {
    type Input = Term;

    fn name(&mut self, name: &str) -> Result<(Term, FieldRef)> {
        let (name, measure) = match (self.alias(name), self.find(name)) {
            (Some(alias), found) if self.aliases_first || found.is_none() => (name, alias.clone()),
            (_, Some(index)) => self.of_cube(index)?,
            _ => return Err(self.unknown(name)),
        };
        Ok(field(Term::Measure(measure.clone()), &name.to_lowercase(), &measure.data_type))
    }

    fn call(&mut self, function: &str, call: &ast::Function) -> Result<Option<(Term, FieldRef)>> {
        if !self.language.is_aggregate(function) {
            return self.language.check_known(function).map(|()| None);
        }
        let aggregate =
            self.language.compile_aggregate(call, &mut RowScope::new(self.cube, Prefer::FactColumns, self.params))?;
        let place =
            self.aggregates.iter().position(|known| known.identity == aggregate.identity).unwrap_or_else(|| {
                self.aggregates.push(Arc::new(aggregate));
                self.aggregates.len() - 1
            });
        let aggregate = &self.aggregates[place];
        Ok(Some(field(Term::Aggregate(aggregate.clone()), &format!("{function} #{place}"), &aggregate.data_type)))
    }

    fn params(&self) -> &Params<'_> {
        self.params
    }
}

/// Checks every measure of a cube, as far as can be done without the values of params.
pub(super) fn check_measures(cube: &CubeModel, language: &Language) -> Result<()> {
    let params = Params::NONE;
    let mut scope = MeasureScope::new(cube, language, &params);
    for index in 0..cube.definition.measures.len() {
        match scope.of_cube(index) {
            Ok(_) => {}
            Err(error) if Params::is_missing(&error) => scope.open.clear(),
            Err(error) => {
                let innermost = scope.open.last().map_or(index, |&(open, _)| open);
                let name = cube.definition.measures.get_index(innermost).map_or("", |(name, _)| name);
                return Err(error.in_model(&["cubes", cube.name(), "measures", name]));
            }
        }
    }
    Ok(())
}
