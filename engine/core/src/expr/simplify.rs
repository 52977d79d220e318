//! Types an expression and folds its constants, in one pass from the leaves up.
//!
//! A node is typed only when its children are final, since a type can hang on a constant: that of `round(x, 1)` does.
//! DataFusion's own simplifier is not used. It takes lossy casts off columns, forgets nulls when it combines lists and
//! patterns, and copies operands without bound.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::functions::core::nvl::NVLFunc;
use datafusion::functions::regex::expr_fn::regexp_replace;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext, SimplifyContextBuilder};
use datafusion::logical_expr::{Between, Cast, Expr, ExprSchemable, Like, Operator, TryCast, Volatility, cast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::create_physical_expr;

use super::intrinsic::Intrinsic;
use super::language::OPTIONS;
use super::scalar::{batch, execution_props};
use super::{arithmetic, comparison, growth, shape, window};
use crate::rules;

/// Functions that run as they are, and whose rewrites are only shortcuts. Some of those lose nulls: `power(x, 0)` is 1.
const LEFT_ALONE: [&str; 7] = ["array_has", "concat", "concat_ws", "log", "power", "regexp_like", "starts_with"];

/// An operand with more nodes than this is never copied, so nesting can't double an expression again and again.
const MAX_COPIED_NODES: usize = 32;

pub(super) struct Simplifier {
    schema: DFSchemaRef,
    context: SimplifyContext,
}

impl Simplifier {
    pub fn new(schema: &DFSchemaRef) -> Self {
        Self::at(schema, SimplifyContextBuilder::with_current_time)
    }

    /// One for other columns, at the same moment.
    pub fn over(&self, schema: &DFSchemaRef) -> Self {
        Self::at(schema, |context| context.with_query_execution_start_time(self.context.query_execution_start_time()))
    }

    fn at(schema: &DFSchemaRef, moment: impl FnOnce(SimplifyContextBuilder) -> SimplifyContextBuilder) -> Self {
        let context = SimplifyContext::builder().with_schema(schema.clone()).with_config_options(OPTIONS.clone());
        Self { schema: schema.clone(), context: moment(context).build() }
    }

    /// Finishes one node, whose children are done. An aggregate is left for its own compiler.
    pub fn node(&self, expr: Expr) -> Result<Expr> {
        growth::check_aggregate(&expr)?;
        window::check_default(&expr, &self.schema)?;
        if let Some(call) = rules::narrowed(&expr)? {
            return Ok(call);
        }
        let expr = match expr {
            Expr::Column(_) | Expr::AggregateFunction(_) => return Ok(expr),
            Expr::Alias(alias) => return Ok(*alias.expr),
            Expr::Negative(inner) if inner.as_literal().is_some_and(ScalarValue::is_null) => return Ok(*inner),
            Expr::Between(Between { expr, negated, low, high }) if may_copy([&*expr]) => {
                let within = self.node(expr.clone().gt_eq(*low))?.and(self.node(expr.lt_eq(*high))?);
                return self.node(if negated { !self.node(within)? } else { within });
            }
            // Arrow's only escape is the backslash, so the pattern is respelt with that.
            Expr::Like(like @ Like { escape_char: Some(escape), .. }) if escape != '\\' => {
                let escaped = lit(format!(r"(?s)\x{{{:x}}}(.)|(\\)", u32::from(escape)));
                let pattern = self.node(regexp_replace(*like.pattern, escaped, lit(r"\${1}${2}"), Some(lit("g"))))?;
                Expr::Like(Like { pattern: pattern.into(), escape_char: None, ..like })
            }
            other => comparison::rewrite(arithmetic::rewrite(other, &self.schema)?.data, &self.schema)?.data,
        };
        let expr = comparison::with_canonical_floats(self.coerce(expr)?, &self.schema)?;
        let expr = match expr {
            Expr::ScalarFunction(call) => self.expand(call)?,
            Expr::Between(Between { expr, negated, low, high }) => {
                let within = Intrinsic::Between.call(vec![*expr, *low, *high]);
                if negated { !within } else { within }
            }
            other => shape::rewrite(other, &self.schema)?,
        };
        self.settle(self.in_microseconds(expr)?)
    }

    /// Casts the children of a node to the types that it takes.
    pub fn coerce(&self, expr: Expr) -> Result<Expr> {
        let mut coercion = TypeCoercionRewriter::new(&self.schema);
        // DataFusion meets in nanoseconds, which end in 2262. A function that insists on them gets them back.
        let coarser = coercion.f_up(expr)?.data.map_children(|child| Ok(coarsen_cast(child)))?;
        let expr = if coarser.transformed { coercion.f_up(coarser.data)?.data } else { coarser.data };
        let settle = |child| if matches!(child, Expr::Cast(_)) { self.settle(child) } else { Ok(child) };
        Ok(expr.map_children(|child| settle(child).map(Transformed::yes))?.data)
    }

    /// Some functions, such as `coalesce` and `now`, can't run, and only say what they stand for.
    fn expand(&self, ScalarFunction { func, args }: ScalarFunction) -> Result<Expr> {
        let inner = func.inner();
        let coalesces = inner.downcast_ref::<CoalesceFunc>().is_some() || inner.downcast_ref::<NVLFunc>().is_some();
        if coalesces && !may_copy(args.iter().rev().skip(1)) {
            return Ok(Intrinsic::Coalesce.call(args));
        }
        let expanded = match LEFT_ALONE.contains(&func.name()) {
            true => ExprSimplifyResult::Original(args),
            false => func.simplify(args, &self.context)?,
        };
        Ok(match expanded {
            ExprSimplifyResult::Original(args) => Expr::ScalarFunction(ScalarFunction { func, args }),
            ExprSimplifyResult::Simplified(expr) => expr,
        })
    }

    /// `expr`, in microseconds if it would be a timestamp in nanoseconds.
    fn in_microseconds(&self, expr: Expr) -> Result<Expr> {
        let may_be_finer = match &expr {
            Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Plus | Operator::Minus),
            other => matches!(other, Expr::ScalarFunction(_) | Expr::Literal(..)),
        };
        Ok(match may_be_finer.then(|| expr.get_type(&self.schema)).transpose()?.as_ref().and_then(coarser) {
            Some(data_type) => cast(self.settle(expr)?, data_type),
            None => coarsen_cast(expr).data,
        })
    }

    /// Works out a node whose children are constants, and drops a cast that changes nothing.
    fn settle(&self, expr: Expr) -> Result<Expr> {
        if let Expr::Cast(Cast { expr, field }) = expr {
            let inner = if matches!(*expr, Expr::Cast(_)) { self.settle(*expr)? } else { *expr };
            return Ok(match inner {
                Expr::Literal(value, _) => lit(value.cast_to(field.data_type())?),
                same if same.get_type(&self.schema)? == *field.data_type() => same,
                other => Expr::Cast(Cast { expr: other.into(), field }),
            });
        }
        // A failure is left for the rows that reach it, which under a `CASE` may be none.
        Ok(is_constant(&expr).then(|| value_of(&expr)).flatten().map_or(expr, lit))
    }
}

fn is_constant(expr: &Expr) -> bool {
    let mut has_children = false;
    let children = expr.apply_children(|child| {
        has_children = true;
        Ok(if child.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    });
    matches!(children, Ok(TreeNodeRecursion::Continue))
        && match expr {
            // What is cached of an expression goes by the rules that it is seen to call.
            _ if rules::Call::of(expr).is_some() => false,
            Expr::ScalarFunction(call) => {
                call.func.signature().volatility != Volatility::Volatile && !growth::is_large(call)
            }
            Expr::Lambda(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => false,
            _ => has_children,
        }
}

fn value_of(constant: &Expr) -> Option<ScalarValue> {
    let schema = datafusion::common::DFSchema::empty();
    let physical = create_physical_expr(constant, &schema, &execution_props(), &Default::default()).ok()?;
    let values = physical.evaluate(&batch(&schema, Vec::new(), 1).ok()?).ok()?.into_array(1).ok()?;
    ScalarValue::try_from_array(&values, 0).ok()
}

/// Whether `operands` are small, and have the same values each time that they are worked out.
fn may_copy<'a>(operands: impl IntoIterator<Item = &'a Expr>) -> bool {
    operands.into_iter().all(|operand| !has_more_nodes(operand, MAX_COPIED_NODES) && !operand.is_volatile())
}

/// Whether an expression has more than `max` nodes. It counts no further.
pub(crate) fn has_more_nodes(expr: &Expr, max: usize) -> bool {
    let mut nodes = 0;
    let found = expr.exists(|_| {
        nodes += 1;
        Ok(nodes > max)
    });
    found.unwrap_or(true)
}

/// Makes a cast to nanoseconds one to microseconds.
fn coarsen_cast(expr: Expr) -> Transformed<Expr> {
    match expr {
        Expr::Cast(Cast { expr, field }) if let Some(to) = coarser(field.data_type()) => {
            Transformed::yes(Expr::Cast(Cast::new(expr, to)))
        }
        Expr::TryCast(TryCast { expr, field }) if let Some(to) = coarser(field.data_type()) => {
            Transformed::yes(Expr::TryCast(TryCast::new(expr, to)))
        }
        other => Transformed::no(other),
    }
}

/// The type in microseconds, if it is a timestamp in nanoseconds.
pub(crate) fn coarser(data_type: &DataType) -> Option<DataType> {
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = data_type else { return None };
    Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
}
