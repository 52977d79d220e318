//! Binds measure expressions: arithmetic over aggregates, calls that move through the cube, and other measures.
//!
//! A term that is written twice is bound once and shared, so it is retrieved once, and a chain of measures stays as
//! small as it was written.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use ashlar_dsl::same_name;
use hashbrown::{HashMap, HashSet};

use super::Call;
use crate::cube::{Attribute, CubeModel, Prefer, RowScope, TableScope};
use crate::expr::{self, Aggregate, Language, Params, Scalar, Scope, ast};
use crate::names::unknown;
use crate::{Error, Result};

pub(crate) type Measure = Scalar<Term>;

/// What a measure's arithmetic is over.
#[derive(Clone)]
pub(crate) enum Term {
    Aggregate(Origin, Arc<Aggregate<Attribute>>),
    Call(Arc<Call>),
    Measure(Arc<Measure>),
}

/// The rows that an aggregate reads.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    /// In a combined cube, the part.
    pub part: Option<usize>,
    /// A measure table of that cube, rather than its facts.
    pub table: Option<usize>,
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
            Self::Aggregate(_, aggregate) => Arc::as_ptr(aggregate).addr(),
            Self::Call(call) => Arc::as_ptr(call).addr(),
            Self::Measure(measure) => Arc::as_ptr(measure).addr(),
        }
    }
}

impl Measure {
    /// The aggregates and calls that it reads at its own location, each once.
    pub fn leaves(&self) -> Vec<&Term> {
        self.terms(false)
    }

    /// The calls among those.
    pub fn calls(&self) -> impl Iterator<Item = &Arc<Call>> {
        self.leaves().into_iter().filter_map(|term| if let Term::Call(call) = term { Some(call) } else { None })
    }

    /// The aggregates that it reads anywhere, each once.
    pub fn aggregates(&self) -> impl Iterator<Item = (Origin, &Arc<Aggregate<Attribute>>)> {
        self.terms(true).into_iter().filter_map(|term| match term {
            Term::Aggregate(origin, aggregate) => Some((*origin, aggregate)),
            _ => None,
        })
    }

    /// The parts of a combined cube whose aggregates or calls it reads, some maybe twice.
    pub fn parts(&self) -> impl Iterator<Item = usize> {
        self.terms(true).into_iter().filter_map(|term| match term {
            Term::Aggregate(origin, _) => origin.part,
            Term::Call(call) => call.part,
            Term::Measure(_) => None,
        })
    }

    fn terms(&self, within_calls: bool) -> Vec<&Term> {
        let (mut pending, mut seen, mut leaves) =
            (self.inputs.iter().rev().collect::<Vec<_>>(), HashSet::new(), Vec::new());
        while let Some(term) = pending.pop() {
            match term {
                _ if !seen.insert(term.id()) => {}
                Term::Measure(measure) => pending.extend(measure.inputs.iter().rev()),
                Term::Call(call) if within_calls => {
                    pending.extend(call.measure.inputs.iter().rev());
                    leaves.push(term);
                }
                leaf => leaves.push(leaf),
            }
        }
        leaves
    }
}

/// How deeply measures may name one another.
const MAX_CHAIN: usize = 128;

/// The measures of a cube that are the same in every query, and so are bound once, with the cube.
#[derive(Default)]
pub(crate) struct FixedMeasures {
    bound: HashMap<usize, (Arc<Measure>, usize)>,
    /// The terms that were met in binding them, which a query shares as if it had bound them first.
    terms: Vec<Term>,
}

/// Binds the measures of one query. Those of the cube's that aren't fixed are bound anew each time.
pub(super) struct MeasureScope<'a> {
    pub cube: &'a CubeModel,
    language: &'a Language,
    params: &'a Params<'a>,
    /// The cube's measures that have been bound, by their place, with how long a chain hangs from each.
    bound: HashMap<usize, (Arc<Measure>, usize)>,
    /// Those being bound now, the outermost first, with the longest chain found so far.
    open: Vec<(usize, usize)>,
    /// Every distinct term so far, after those of the fixed measures.
    terms: Vec<Term>,
    /// The names that the query has given to expressions.
    pub aliases: Vec<(String, Arc<Measure>)>,
    /// Whether an alias wins over a measure of the cube, as it does in `having`.
    pub aliases_first: bool,
}

impl<'a> MeasureScope<'a> {
    pub fn new(cube: &'a CubeModel, language: &'a Language, params: &'a Params<'a>) -> Self {
        let (bound, open, terms, aliases) = Default::default();
        Self { cube, language, params, bound, open, terms, aliases, aliases_first: false }
    }

    /// The place of the cube's measure called `name`.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.cube.measures.iter().position(|known| same_name(&known.name, name))
    }

    /// Binds one of the cube's measures, and gives its name.
    pub fn of_cube(&mut self, index: usize) -> Result<(&'a str, Arc<Measure>)> {
        let measures = &self.cube.measures;
        let name = &measures[index].name;
        if let Some(first) = self.open.iter().position(|&(open, _)| open == index) {
            let cycle: Vec<_> = self.open[first..].iter().map(|&(open, _)| measures[open].name.as_str()).collect();
            return Err(Error::Query(format!("measures form a cycle: {} → {name}", cycle.join(" → "))));
        }
        let fixed = self.cube.fixed_measures.bound.get(&index);
        if fixed.is_none() && !self.bound.contains_key(&index) && self.open.len() < MAX_CHAIN {
            self.open.push((index, 0));
            let measure = expr::parse(&measures[index].text).and_then(|parsed| self.compile(parsed))?;
            let chain = self.open.pop().map_or(0, |(_, beneath)| beneath + 1);
            self.bound.insert(index, (measure, chain));
        }
        let too_deep = || Error::Query(format!("measures may name one another at most {MAX_CHAIN} levels deep"));
        let (measure, chain) =
            fixed.or(self.bound.get(&index)).filter(|(_, chain)| *chain <= MAX_CHAIN).ok_or_else(too_deep)?;
        self.open.last_mut().into_iter().for_each(|(_, longest)| *longest = *chain.max(longest));
        Ok((name, measure.clone()))
    }

    /// Binds the cube's measure called `name`.
    pub fn named(&mut self, name: &str) -> Result<Arc<Measure>> {
        let known = self.cube.measures.iter().map(|measure| measure.name.as_str());
        self.of_cube(crate::names::find("measure", name, known)?).map(|(_, measure)| measure)
    }

    /// The measure that is just an aggregate of the facts.
    pub fn of_aggregate(&mut self, aggregate: &Arc<Aggregate<Attribute>>) -> Result<Arc<Measure>> {
        check_has_facts(self.cube, &aggregate.text)?;
        let (_, term) = self.share(Term::Aggregate(Origin::default(), aggregate.clone()));
        Scalar::input(term, &Field::new("", aggregate.data_type.clone(), true)).map(Arc::new)
    }

    pub fn compile(&mut self, expr: ast::Expr) -> Result<Arc<Measure>> {
        let measure = crate::runtime::with_deep_stack(|| self.language.compile(expr, self))?;
        let term = match measure.as_input() {
            Some(named @ Term::Measure(_)) => named.clone(),
            _ => self.share(Term::Measure(Arc::new(measure))).1,
        };
        let Term::Measure(measure) = term else { unreachable!("a measure is shared as a measure") };
        Ok(measure)
    }

    /// The part of a combined cube whose measure is being bound.
    pub fn part(&self) -> Option<usize> {
        self.open.last().and_then(|&(index, _)| self.cube.measures[index].part)
    }

    /// The level or column called `name`.
    pub fn level(&self, name: &str) -> Result<Attribute> {
        self.in_own_cube(name, |cube| cube.resolve(name, Prefer::Levels))
    }

    /// The top level of the hierarchy called `name`.
    pub fn hierarchy(&self, name: &str) -> Result<Attribute> {
        self.in_own_cube(name, |cube| cube.hierarchy(name))
    }

    /// Looks a name up in the cube that the measure was written for, where it may be less ambiguous.
    fn in_own_cube(&self, name: &str, find: impl Fn(&CubeModel) -> Result<Attribute>) -> Result<Attribute> {
        let Some(part) = self.part().map(|part| &self.cube.parts[part]) else { return find(self.cube) };
        let no_level = || {
            Error::Query(format!("`{name}` must be a level of `{}` for a combined cube to use it", part.cube.name()))
        };
        part.combined(find(&part.cube)?).ok_or_else(no_level)
    }

    /// The number of the first term that meant the same, and that term.
    fn share(&mut self, term: Term) -> (usize, Term) {
        let same = |known: &Term| match (known, &term) {
            (Term::Aggregate(here, a), Term::Aggregate(there, b)) => {
                here == there && a.identity == b.identity && a.is_steady() == b.is_steady()
            }
            (Term::Call(a), Term::Call(b)) => {
                Arc::ptr_eq(&a.measure, &b.measure) && (&a.function, a.part) == (&b.function, b.part)
            }
            (Term::Measure(a), Term::Measure(b)) => {
                a.inputs == b.inputs && a.expr == b.expr && a.is_steady == b.is_steady && !a.expr.is_volatile()
            }
            _ => false,
        };
        let fixed = &self.cube.fixed_measures.terms;
        if let Some((number, known)) = fixed.iter().chain(&self.terms).enumerate().find(|(_, known)| same(known)) {
            return (number, known.clone());
        }
        self.terms.push(term.clone());
        (fixed.len() + self.terms.len() - 1, term)
    }

    fn aggregate(&self, call: &ast::Function) -> Result<Term> {
        let part = self.part();
        let cube = part.map_or(self.cube, |part| &self.cube.parts[part].cube);
        check_has_facts(cube, call)?;
        let table = cube.measure_table_among(&expr::names_in(call))?;
        let aggregate = match table {
            Some(table) => self.language.compile_aggregate(call, &mut TableScope { cube, table, params: self.params }),
            None => self.language.compile_aggregate(call, &mut RowScope::new(cube, Prefer::FactColumns, self.params)),
        };
        Ok(Term::Aggregate(Origin { part, table }, Arc::new(aggregate?)))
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
            self.cube.measures.iter().map(|it| &it.name).chain(self.aliases.iter().map(|(alias, _)| alias)),
        )
    }
}

fn check_has_facts(cube: &CubeModel, call: impl std::fmt::Display) -> Result<()> {
    let refusal = || format!("a combined cube has no facts of its own for `{call}`; make it a measure of a part");
    if cube.parts.is_empty() { Ok(()) } else { Err(Error::Query(refusal())) }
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
        let term = match self.bind_call(function, call)? {
            Some(call) => Term::Call(Arc::new(call)),
            None if self.language.is_aggregate(function) => self.aggregate(call)?,
            None => return self.language.check_known(function).map(|()| None),
        };
        let (number, term) = self.share(term);
        let data_type = match &term {
            Term::Aggregate(_, aggregate) => &aggregate.data_type,
            Term::Call(call) => &call.data_type,
            Term::Measure(measure) => &measure.data_type,
        };
        Ok(Some(field(term.clone(), &format!("{function} #{number}"), data_type)))
    }

    fn params(&self) -> &Params<'_> {
        self.params
    }
}

/// Checks a cube's own measures, as far as can be done without the values of params, and keeps those that are fixed.
pub(super) fn bind_measures(mut model: CubeModel, language: &Language) -> Result<CubeModel> {
    let cube = &model;
    let params = Params::NONE;
    let mut scope = MeasureScope::new(cube, language, &params);
    for index in (0..cube.measures.len()).filter(|&index| cube.measures[index].part.is_none()) {
        match scope.of_cube(index) {
            Ok(_) => {}
            Err(error) if Params::is_missing(&error) => scope.open.clear(),
            Err(error) => {
                let mut own = scope.open.iter().map(|&(open, _)| &cube.measures[open]).filter(|it| it.part.is_none());
                let innermost = own.next_back().unwrap_or(&cube.measures[index]);
                return Err(error.in_model(&["cubes", cube.name(), "measures", &innermost.name]));
            }
        }
    }
    // A term comes after those that it reads. A call's arguments may hide a `now()`.
    let (MeasureScope { mut bound, terms, .. }, mut steady) = (scope, HashSet::new());
    for term in &terms {
        let is_steady = match term {
            Term::Aggregate(_, aggregate) => aggregate.is_steady(),
            Term::Measure(it) => it.is_steady && it.inputs.iter().all(|input| steady.contains(&input.id())),
            Term::Call(_) => false,
        };
        steady.extend(is_steady.then(|| term.id()));
    }
    bound.retain(|_, (measure, _)| steady.contains(&Arc::as_ptr(measure).addr()));
    model.fixed_measures = FixedMeasures { bound, terms };
    Ok(model)
}
