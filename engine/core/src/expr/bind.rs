//! Binds the names and parameters of an expression, so that DataFusion sees only columns and literals.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use ashlar_dsl::{Value, same_name};
use datafusion::common::ScalarValue;
use indexmap::IndexMap;

use super::ast::{self, Expr, Ident, VisitorMut};
use super::walk;
use crate::names::{excerpt, unknown};
use crate::{Error, Result, types};

/// What the names in an expression stand for.
pub(crate) trait Scope {
    /// What an expression reads.
    type Input: Clone + PartialEq;

    /// The input called `name`, and a field with its type and a name that no other input has.
    fn name(&mut self, name: &str) -> Result<(Self::Input, FieldRef)>;

    /// The input that a whole call stands for, if the scope takes it over. `function` is in lower case.
    fn call(&mut self, _function: &str, _call: &ast::Function) -> Result<Option<(Self::Input, FieldRef)>> {
        Ok(None)
    }

    fn params(&self) -> &Params<'_>;
}

/// The values of `$name`.
pub(crate) struct Params<'a> {
    pub named: Option<&'a IndexMap<String, Value>>,
    /// What a filter's helpers carry, as `$__1` and so on.
    pub listed: &'a [Value],
}

impl<'a> Params<'a> {
    pub const NONE: Params<'static> = Params { named: None, listed: &[] };

    pub fn named(values: &'a IndexMap<String, Value>) -> Self {
        Self { named: Some(values), listed: &[] }
    }

    /// Whether `error` is for a param that has no value.
    pub fn is_missing(error: &Error) -> bool {
        matches!(error, Error::Query(message) if message.starts_with("there is no param "))
    }

    /// The start of `expr` for people to read, with the values that a filter's helpers carry.
    pub fn spell(&self, expr: &Expr) -> String {
        let text = excerpt(&expr.to_string());
        let mut pieces = text.split("$__");
        let start = pieces.next().unwrap_or_default().to_string();
        excerpt(&pieces.fold(start, |spelt, piece| {
            let (number, rest) = piece.split_at(piece.find(|it: char| !it.is_ascii_digit()).unwrap_or(piece.len()));
            spelt + &self.get(&format!("$__{number}")).map(|value| types::spell(&value)).unwrap_or_default() + rest
        }))
    }

    /// The value of a param, or of a number that DataFusion's parser would round.
    pub fn literal(&self, written: &ast::Value) -> Result<Option<ScalarValue>> {
        match written {
            ast::Value::Placeholder(name) => self.get(name).map(Some),
            ast::Value::Number(digits, _) => Ok(beyond_a_float(digits)),
            _ => Ok(None),
        }
    }

    pub fn get(&self, placeholder: &str) -> Result<ScalarValue> {
        let name = placeholder.strip_prefix('$').unwrap_or(placeholder);
        let listed = || self.listed.get(name.strip_prefix("__")?.parse::<usize>().ok()?.checked_sub(1)?);
        let named = || self.named?.get(name);
        let alike = || self.named?.iter().find(|(known, _)| same_name(known, name)).map(|(_, value)| value);
        let value = listed().or_else(named).or_else(alike);
        value.map(types::scalar).ok_or_else(|| unknown("param", name, self.named.into_iter().flat_map(IndexMap::keys)))
    }
}

const TEXT_BECAUSE: &str = "text because";
const SINCE_IT_HOLDS: &str = "is text, since it holds";
const HAS_NO_VALUES: &str = "has no values, it is text until you set its type in `types`";

/// `field`, remembering the value that made it text, for the message when someone does arithmetic on it.
///
/// Text with no such value gets an empty note: it may be a column that has no values at all.
pub(crate) fn explained(field: &FieldRef, because: Option<&str>) -> FieldRef {
    let because = because.or((*field.data_type() == DataType::Utf8).then_some(""));
    let note = because.map(|value| (TEXT_BECAUSE.to_string(), value.to_string()));
    Arc::new(Field::clone(field).with_metadata(note.into_iter().collect()))
}

/// `error`, less its notes on the values that made columns text. They may be from facts that a role hides.
pub(crate) fn without_samples(error: Error) -> Error {
    let Error::Query(message) = &error else { return error };
    let note = [SINCE_IT_HOLDS, HAS_NO_VALUES].into_iter().filter_map(|words| message.find(words)).min();
    note.map_or(error.clone(), |note| Error::Query(message[..message[..note].rfind("; ").unwrap_or(note)].into()))
}

/// The inputs and literals of one expression.
pub(super) struct Bindings<I> {
    pub inputs: Vec<I>,
    pub fields: Vec<FieldRef>,
    /// The value of `$1` and so on.
    pub literals: Vec<ScalarValue>,
    /// The columns that are text, each with the value that made it so.
    notes: Vec<(String, String)>,
}

impl<I: Clone + PartialEq> Bindings<I> {
    /// Replaces each name in `expr` by that of its field, and each parameter by its number.
    pub fn of(expr: &mut Expr, scope: &mut impl Scope<Input = I>) -> Result<Self> {
        let bindings = Self { inputs: Vec::new(), fields: Vec::new(), literals: Vec::new(), notes: Vec::new() };
        let mut binder = Binder { scope, bindings, lambda_names: Vec::new() };
        match walk::edit(expr, &mut binder) {
            ControlFlow::Continue(()) => Ok(binder.bindings),
            ControlFlow::Break(error) => Err(*error),
        }
    }

    /// Adds to a type error the values that made its columns text.
    pub fn explain(&self, error: Error) -> Error {
        let Error::Query(message) = &error else { return error };
        let note = |(name, value): &(String, String)| match value.as_str() {
            "" => (message.contains("needs numbers")).then(|| format!("; if `{name}` {HAS_NO_VALUES}")),
            _ => (["text", "Utf8"].iter().any(|it| message.contains(it)))
                .then(|| format!("; `{name}` {SINCE_IT_HOLDS} `{value}`")),
        };
        Error::Query(message.clone() + &self.notes.iter().filter_map(note).collect::<String>())
    }

    fn add(&mut self, input: I, field: &FieldRef) -> Expr {
        // Two names may stand for one input, which keeps the first.
        let known = self.inputs.iter().position(|other| *other == input);
        if known.is_none() {
            self.notes.extend(field.metadata().get(TEXT_BECAUSE).map(|value| (field.name().clone(), excerpt(value))));
            self.inputs.push(input);
            self.fields.push(Arc::new(Field::new(field.name(), field.data_type().clone(), true)));
        }
        Expr::Identifier(Ident::with_quote('"', known.map_or(field, |known| &self.fields[known]).name()))
    }
}

struct Binder<'a, S: Scope> {
    scope: &'a mut S,
    bindings: Bindings<S::Input>,
    lambda_names: Vec<String>,
}

impl<S: Scope> Binder<'_, S> {
    fn bind(&mut self, expr: &mut Expr) -> Result<()> {
        let found = match expr {
            Expr::Identifier(name) if self.lambda_names.contains(&name.value) => None,
            Expr::Identifier(name) => Some(self.scope.name(&name.value)?),
            Expr::CompoundIdentifier(parts) => Some(self.scope.name(&dotted(parts))?),
            Expr::Function(call) => self.scope.call(&call.name.to_string().to_lowercase(), call)?,
            Expr::Lambda(lambda) => {
                self.lambda_names.extend(lambda.params.iter().map(|param| param.name.value.clone()));
                None
            }
            Expr::Value(ast::ValueWithSpan { value, .. }) => {
                if let Some(literal) = self.scope.params().literal(value)? {
                    self.bindings.literals.push(literal);
                    *value = ast::Value::Placeholder(format!("${}", self.bindings.literals.len()));
                }
                None
            }
            _ => None,
        };
        if let Some((input, field)) = found {
            *expr = self.bindings.add(input, &field);
        }
        Ok(())
    }
}

/// A number as a decimal, if it is too large for an integer, or has more digits than a float would keep.
fn beyond_a_float(digits: &str) -> Option<ScalarValue> {
    if !digits.contains(['.', 'e', 'E']) && digits.parse::<u128>().is_ok_and(|whole| whole > 1 << 63) {
        return super::comparison::decimal(digits);
    }
    let significant = digits.trim_start_matches(['0', '.']).trim_end_matches('0');
    let kept = || digits.parse::<f64>().is_ok_and(|float| float.to_string() == digits.trim_end_matches('0'));
    (digits.contains('.') && significant.len() > 16 && !kept()).then(|| super::comparison::decimal(digits)).flatten()
}

/// The names among the arguments and the filter of a call.
pub(crate) fn names_in(call: &ast::Function) -> Vec<String> {
    let mut names = Vec::new();
    let _ = walk::walk_expressions(call, |expr| {
        match expr {
            Expr::Identifier(name) => names.push(name.value.clone()),
            Expr::CompoundIdentifier(parts) => names.push(dotted(parts)),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

/// The parts of a name, joined as they were written.
pub(crate) fn dotted(parts: &[Ident]) -> String {
    parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

impl<S: Scope> VisitorMut for Binder<'_, S> {
    type Break = Box<Error>;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Box<Error>> {
        self.bind(expr).map_or_else(|error| ControlFlow::Break(error.into()), ControlFlow::Continue)
    }
}
