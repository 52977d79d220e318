//! Binds every name and type of a query, and works out its groupings and conditions.

use std::sync::Arc;

use arrow::array::Array;
use ashlar_dsl::{Filter, GetAggregatesQuery, Value, same_name};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use indexmap::IndexMap;

use super::measure::MeasureScope;
use super::{Measure, Shown};
use crate::cube::{Attribute, Condition, CubeModel, Prefer, View};
use crate::expr::{self, Language, MAX_GROUPINGS, MAX_SUBTOTAL_COLUMNS, Params, ast};
use crate::names::{excerpt, find, unquoted};
use crate::{Error, Result};

/// The name of the column that tells totals from null members.
pub(crate) const GROUPING: &str = "_grouping";

#[derive(Default)]
pub(crate) struct BoundQuery {
    /// The deepest level of each hierarchy in the result, in order of first mention.
    pub axes: Vec<Attribute>,
    /// The groupings that give rows.
    pub groupings: Vec<Grouping>,
    pub subtotals: bool,
    pub conditions: Vec<Arc<Condition>>,
    pub measures: Vec<(String, Arc<Measure>)>,
    /// In SQL, which of them keep to a grouping's slices.
    pub sliced: Vec<bool>,
    pub having: Option<Arc<Measure>>,
    /// The names of the result's columns.
    pub columns: Vec<String>,
    /// Places among `columns`, each with whether it descends.
    pub order_by: Vec<(usize, bool)>,
    pub offset: usize,
    pub top: Option<usize>,
}

pub(crate) struct Grouping {
    pub keys: Vec<Attribute>,
    /// Conditions that hold for some measures, and not for the rows.
    pub slices: Vec<Arc<Condition>>,
}

impl BoundQuery {
    pub fn bind(query: &GetAggregatesQuery, view: &View) -> Result<Self> {
        let (cube, language) = (view.cube, &view.snapshot.catalog.language);
        let (filter, listed) = query.filter.as_ref().map(|filter| filter.to_sql()).unzip();
        let params = Params { named: Some(&query.params), listed: listed.as_deref().unwrap_or_default() };
        let conditions = filter.map(|filter| Condition::bind_all(&filter, cube, language, &params)).transpose()?;
        let (mut conditions, mut axes) = (conditions.unwrap_or_default(), bind_axes(&query.by, cube)?);
        for hierarchy in cube.hierarchies.iter().filter(|hierarchy| hierarchy.definition.slicing) {
            match hierarchy.top() {
                top if axes.iter().any(|axis| axis.is_beside(top)) => {}
                top if conditions.iter().any(|condition| condition.mentions.contains(&top)) => axes.push(top),
                _ => conditions.push(Arc::new(default_slice(view, hierarchy.index)?)),
            }
        }

        let mut scope = MeasureScope::new(cube, language, &params);
        for text in &query.measures {
            let measure = bind_measure(text, &mut scope)?;
            scope.aliases.push(measure);
        }
        scope.aliases_first = true;
        let having = query.having.as_deref().map(|text| language.compile_condition(expr::parse(text)?, &mut scope));
        let having = having.transpose().map_err(|error| error.within("in `having`"))?.map(Arc::new);
        let measures = scope.aliases;

        let levels: Vec<_> = axes.iter().flat_map(|axis| axis.path()).collect();
        let mut columns: Vec<_> = levels.iter().map(|&level| cube.display_name(level)).collect();
        columns.extend(measures.iter().map(|(name, _)| name.clone()).chain(query.subtotals.then(|| GROUPING.into())));
        let mut seen = hashbrown::HashSet::new();
        if let Some(name) = columns.iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(Error::Query(format!(
                "the result would have two columns called `{name}`; rename one with `as`"
            )));
        }
        let sort_key = |text: &String| {
            let (name, descending) = split_direction(text);
            let level =
                || levels.iter().position(|&level| cube.resolve(name, Prefer::Levels).is_ok_and(|it| it == level));
            let column = find("result column", name, columns.iter().map(String::as_str));
            Ok((column.or_else(|error| level().ok_or(error))?, descending))
        };
        let order_by = query.order_by.iter().map(sort_key).collect::<Result<_>>()?;
        let groupings = if query.subtotals { subtotal_groupings(view, &axes)? } else { vec![axes.clone()] };
        let GetAggregatesQuery { subtotals, offset, top, .. } = *query;
        let groupings = groupings.into_iter().map(|keys| Grouping { keys, slices: Vec::new() }).collect();
        let sliced = Vec::new();
        Ok(Self { axes, groupings, subtotals, conditions, measures, sliced, having, columns, order_by, offset, top })
    }

    /// The frame in which the measure at `place` is read, for some rows. `having` comes after the measures.
    pub fn frame_of(&self, place: usize, rows: Shown) -> usize {
        if self.sliced.get(place) == Some(&true) { rows.sliced_frame } else { rows.frame }
    }
}

/// The conditions of a filter that stands alone, with the values of its `$name`s.
pub(crate) fn bind_filter(
    filter: &Filter,
    cube: &CubeModel,
    language: &Language,
    named: Option<&IndexMap<String, Value>>,
) -> Result<Vec<Arc<Condition>>> {
    let (text, listed) = filter.to_sql();
    Condition::bind_all(&text, cube, language, &Params { named, listed: &listed })
}

/// The deepest level that `by` names in each hierarchy, in order of first mention.
pub(super) fn bind_axes(by: &[String], cube: &CubeModel) -> Result<Vec<Attribute>> {
    let mut axes: Vec<Attribute> = Vec::new();
    for name in by {
        add_axis(&mut axes, cube.resolve(unquoted(name), Prefer::Levels)?);
    }
    Ok(axes)
}

/// Makes the path in the hierarchy of `level` reach it.
pub(super) fn add_axis(axes: &mut Vec<Attribute>, level: Attribute) {
    match axes.iter_mut().find(|axis| axis.is_beside(level)) {
        Some(axis) => *axis = level.max(*axis),
        None => axes.push(level),
    }
}

/// Binds a measure's name, or an expression with or without `as name`.
pub(super) fn bind_measure(text: &str, scope: &mut MeasureScope) -> Result<(String, Arc<Measure>)> {
    if let Some(index) = scope.find(unquoted(text)) {
        return scope.of_cube(index).map(|(name, measure)| (name.into(), measure));
    }
    let (parsed, name) = expr::parse_named(text)?;
    let is_name = matches!(parsed, ast::Expr::Identifier(_));
    let placed = |error: Error| if is_name { error } else { error.within(format_args!("in `{}`", excerpt(text))) };
    Ok((name.unwrap_or_else(|| text.trim().into()), scope.compile(parsed).map_err(placed)?))
}

fn split_direction(text: &str) -> (&str, bool) {
    match text.trim().rsplit_once(char::is_whitespace) {
        Some((name, word)) if same_name(word, "desc") || same_name(word, "asc") => {
            (unquoted(name), same_name(word, "desc"))
        }
        _ => (unquoted(text), false),
    }
}

/// The condition that holds a slicing hierarchy to its default, or else to the last member that a fact reaches.
pub(super) fn default_slice(view: &View, hierarchy: usize) -> Result<Condition> {
    let hierarchy = &view.cube.hierarchies[hierarchy];
    let (top, level) = (hierarchy.top(), view.cube.scalar(hierarchy.top())?);
    let values = view.dictionary(top)?.values.clone();
    let member = match &hierarchy.default {
        Some(member) => member.clone(),
        None => match view.members(top)?.iter().rfind(|&&code| values.is_valid(code as usize)) {
            Some(&last) => ScalarValue::try_from_array(&values, last as usize)?,
            None => ScalarValue::try_new_null(&level.data_type)?,
        },
    };
    let text = format!("{} = {} (the default slice)", view.cube.display_name(top), crate::types::spell(&member));
    Ok(Condition {
        text,
        test: level.with_expr(level.expr.clone().eq(lit(member)))?,
        mentions: vec![top],
        is_held: true,
    })
}

/// Every combination of shorter paths, with the first hierarchy shortening last. A slice is never left.
fn subtotal_groupings(view: &View, axes: &[Attribute]) -> Result<Vec<Vec<Attribute>>> {
    let columns: usize = axes.iter().map(|axis| axis.depth() + 1).sum();
    if columns > MAX_SUBTOTAL_COLUMNS {
        return Err(Error::Query(format!("subtotals may cover at most {MAX_SUBTOTAL_COLUMNS} levels, not {columns}")));
    }
    let mut groupings = vec![Vec::new()];
    for &axis in axes {
        let paths = axis.path().rev().map(Some).chain((!view.cube.slices(axis)).then_some(None));
        let extend = |keys: Vec<Attribute>| paths.clone().map(move |key| keys.iter().copied().chain(key).collect());
        groupings = groupings.into_iter().flat_map(extend).collect();
        if groupings.len() > MAX_GROUPINGS {
            return Err(Error::Query(
                "a query may have at most 4,096 groupings; take subtotals over fewer levels".into(),
            ));
        }
    }
    Ok(groupings)
}
