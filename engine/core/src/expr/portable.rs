//! Typed expressions in a form that can go to another node, and come back as they were.
//!
//! They go as trees and not as text, since planning makes conditions that nobody wrote, and has fixed `now()`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use ashlar_dsl::DatePart;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{Case, Expr, Like, Operator, binary_expr, cast, lit, try_cast};
use serde::{Deserialize, Serialize};

use super::intrinsic::Intrinsic;
use super::{Aggregate, Calendar, Language, Scalar, arithmetic, calendar};
use crate::cube::{Attribute, Condition, View};
use crate::remote::{Arrays, Slot};
use crate::{Error, Result, names, rules};

#[derive(Serialize, Deserialize)]
pub(crate) struct Portable<I> {
    /// As it was written, for messages.
    text: String,
    inputs: Vec<I>,
    /// Each after its children, with how many those are.
    nodes: Vec<(Node, usize)>,
}

#[derive(Serialize, Deserialize)]
enum Node {
    Input(usize),
    Literal(Slot),
    /// A list of constants, in one array.
    InConstants {
        list: Slot,
        negated: bool,
    },
    InList {
        negated: bool,
    },
    /// A place among [`UNARY`].
    Unary(usize),
    /// A place among [`OPERATORS`].
    Binary(usize),
    Cast {
        to: String,
        is_lenient: bool,
    },
    Like {
        is_similar_to: bool,
        negated: bool,
        escape: Option<char>,
        ignores_case: bool,
    },
    Case {
        has_subject: bool,
        has_else: bool,
    },
    Function(String),
    Checked {
        operator: usize,
        result: String,
    },
    Intrinsic(Intrinsic),
    Calendar {
        part: DatePart,
        moves: Option<i64>,
        date_type: String,
        zone: String,
    },
    /// For each sort key, whether it ascends and whether nulls come first.
    Aggregate {
        name: String,
        distinct: bool,
        has_filter: bool,
        order: Vec<(bool, bool)>,
        ignores_nulls: Option<bool>,
    },
}

const UNARY: [fn(Box<Expr>) -> Expr; 10] = {
    use Expr::*;
    [Not, Negative, IsNull, IsNotNull, IsTrue, IsNotTrue, IsFalse, IsNotFalse, IsUnknown, IsNotUnknown]
};

#[rustfmt::skip]
const OPERATORS: [Operator; 31] = {
    use Operator::*;
    [
        Eq, NotEq, Lt, LtEq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, And, Or, Plus, Minus, Multiply, Divide, Modulo,
        RegexMatch, RegexIMatch, RegexNotMatch, RegexNotIMatch, LikeMatch, ILikeMatch, NotLikeMatch, NotILikeMatch,
        BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseShiftRight, BitwiseShiftLeft, StringConcat, AtArrow, ArrowAt,
    ]
};

impl Portable<Attribute> {
    pub fn of_conditions(conditions: &[Arc<Condition>], arrays: &mut Arrays) -> Result<Vec<Self>> {
        let pack =
            |it: &Arc<Condition>| Self::new(&it.text, &it.test.expr, |column| Some(*it.test.input_of(column)), arrays);
        conditions.iter().map(pack).collect()
    }

    pub fn of_aggregate(aggregate: &Aggregate<Attribute>, view: &View, arrays: &mut Arrays) -> Result<Self> {
        let input =
            |column: &Column| aggregate.inputs().copied().find(|&it| *view.cube.field(it).name() == column.name);
        Self::new(&aggregate.text, &aggregate.identity, input, arrays)
    }

    pub fn to_conditions(all: &[Self], view: &View, arrays: &Arrays) -> Result<Vec<Arc<Condition>>> {
        let unpack = |own: &Self| {
            let (expr, schema) = own.unpack(view, arrays)?;
            let (text, test) = (own.text.clone(), Scalar::new(expr, &schema, &own.inputs)?);
            Ok(Arc::new(Condition { text, test, mentions: own.inputs.clone(), is_held: false }))
        };
        all.iter().map(unpack).collect()
    }

    pub fn to_aggregate(&self, view: &View, arrays: &Arrays) -> Result<Arc<Aggregate<Attribute>>> {
        let (call, schema) = self.unpack(view, arrays)?;
        Aggregate::of_typed(self.text.clone(), call, schema, self.inputs.clone()).map(Arc::new)
    }

    fn new(text: &str, expr: &Expr, input: impl Fn(&Column) -> Option<Attribute>, arrays: &mut Arrays) -> Result<Self> {
        let mut portable = Self { text: text.into(), inputs: Vec::new(), nodes: Vec::new() };
        portable.push(expr, &input, arrays).map(|()| portable)
    }

    fn push(&mut self, expr: &Expr, input: &dyn Fn(&Column) -> Option<Attribute>, arrays: &mut Arrays) -> Result<()> {
        let mut children = Vec::new();
        expr.apply_children(|child| {
            children.push(child);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let node = match expr {
            Expr::Column(column) => input(column).map(|input| {
                self.inputs.extend((!self.inputs.contains(&input)).then_some(input));
                Node::Input(self.inputs.iter().take_while(|&&other| other != input).count())
            }),
            Expr::Literal(value, _) => Some(Node::Literal(arrays.put(value.to_array()?))),
            Expr::InList(test) if let Some(list) = constants(&test.list) => {
                children.truncate(1);
                Some(Node::InConstants { list: arrays.put(list), negated: test.negated })
            }
            other => describe(other),
        };
        let unsent = || Error::Query(format!("`{}` can't be sent to a data node", names::excerpt(&self.text)));
        let node = (node.ok_or_else(unsent)?, children.len());
        children.into_iter().try_for_each(|child| self.push(child, input, arrays))?;
        self.nodes.push(node);
        Ok(())
    }

    fn unpack(&self, view: &View, arrays: &Arrays) -> Result<(Expr, DFSchemaRef)> {
        let field = |&input: &Attribute| view.cube.field(input);
        let fields: Vec<_> =
            self.inputs.iter().map(field).map(|it| Field::new(it.name(), it.data_type().clone(), true)).collect();
        let mut done = Vec::new();
        for (node, children) in &self.nodes {
            let children = done.split_off(done.len() - children);
            done.push(build(node, children, &fields, &view.snapshot.catalog.language, arrays)?);
        }
        Ok((done.swap_remove(0), Arc::new(DFSchema::try_from(Schema::new(fields))?)))
    }
}

fn constants(list: &[Expr]) -> Option<arrow::array::ArrayRef> {
    ScalarValue::iter_to_array(list.iter().map(|it| it.as_literal().cloned()).collect::<Option<Vec<_>>>()?).ok()
}

/// A node without its children.
fn describe(expr: &Expr) -> Option<Node> {
    let operator = |operator| OPERATORS.iter().position(|&it| it == operator);
    Some(match expr {
        Expr::InList(test) => Node::InList { negated: test.negated },
        Expr::BinaryExpr(binary) => Node::Binary(operator(binary.op)?),
        Expr::Cast(cast) => Node::Cast { to: cast.field.data_type().to_string(), is_lenient: false },
        Expr::TryCast(cast) => Node::Cast { to: cast.field.data_type().to_string(), is_lenient: true },
        Expr::Like(like) | Expr::SimilarTo(like) => Node::Like {
            is_similar_to: matches!(expr, Expr::SimilarTo(_)),
            negated: like.negated,
            escape: like.escape_char,
            ignores_case: like.case_insensitive,
        },
        Expr::Case(case) => Node::Case { has_subject: case.expr.is_some(), has_else: case.else_expr.is_some() },
        Expr::ScalarFunction(call) => {
            if let Some((own, result)) = arithmetic::checked(call) {
                Node::Checked { operator: operator(own)?, result: result.to_string() }
            } else if let Some((part, moves, date_type, zone)) = calendar::called(call) {
                Node::Calendar { part, moves, date_type: date_type.to_string(), zone: zone.into() }
            } else {
                Intrinsic::of(call).map_or_else(|| Node::Function(call.name().into()), Node::Intrinsic)
            }
        }
        Expr::AggregateFunction(AggregateFunction { func, params }) => Node::Aggregate {
            name: func.name().into(),
            distinct: params.distinct,
            has_filter: params.filter.is_some(),
            order: params.order_by.iter().map(|key| (key.asc, key.nulls_first)).collect(),
            ignores_nulls: params.null_treatment.map(|it| it == NullTreatment::IgnoreNulls),
        },
        other => {
            let is_it = |make: &fn(Box<Expr>) -> Expr| {
                std::mem::discriminant(&make(Box::default())) == std::mem::discriminant(other)
            };
            Node::Unary(UNARY.iter().position(is_it)?)
        }
    })
}

/// The inverse. The peers are trusted, so a node that doesn't fit its children may panic, and is refused.
fn build(node: &Node, mut children: Vec<Expr>, fields: &[Field], language: &Language, arrays: &Arrays) -> Result<Expr> {
    let unknown = |name: &str| Error::Query(format!("there is no function `{name}`; every node must register it"));
    Ok(match node {
        Node::Input(place) => Expr::Column(Column::new_unqualified(fields[*place].name())),
        Node::Literal(slot) => lit(ScalarValue::try_from_array(arrays.get(*slot)?, 0)?),
        Node::InConstants { list, negated } => {
            let list = arrays.get(*list)?;
            let values = (0..list.len()).map(|row| ScalarValue::try_from_array(list, row).map(lit));
            children.remove(0).in_list(values.collect::<Result<_, _>>()?, *negated)
        }
        Node::InList { negated } => children.remove(0).in_list(children, *negated),
        Node::Unary(place) => UNARY[*place](children.remove(0).into()),
        Node::Binary(place) => binary_expr(children.remove(0), OPERATORS[*place], children.remove(0)),
        Node::Cast { to, is_lenient } => (if *is_lenient { try_cast } else { cast })(children.remove(0), to.parse()?),
        &Node::Like { is_similar_to, negated, escape, ignores_case } => {
            let like = Like::new(negated, children.remove(0).into(), children.remove(0).into(), escape, ignores_case);
            if is_similar_to { Expr::SimilarTo(like) } else { Expr::Like(like) }
        }
        Node::Case { has_subject, has_else } => {
            let otherwise = children.pop_if(|_| *has_else).map(Box::new);
            let mut rest = children.into_iter().map(Box::new);
            let subject = has_subject.then(|| rest.next()).flatten();
            Expr::Case(Case::new(subject, std::iter::from_fn(|| rest.next().zip(rest.next())).collect(), otherwise))
        }
        Node::Function(name) => match (language.get_function_meta(&name.to_lowercase()), name.split_once('.')) {
            (Some(function), _) => function.call(children),
            // One output of a decision table.
            (None, Some((table, output))) => {
                let whole = language.get_function_meta(table).ok_or_else(|| unknown(name))?.call(children);
                rules::narrowed(&datafusion::functions::core::expr_fn::get_field(whole, output))?
                    .ok_or_else(|| unknown(name))?
            }
            (None, None) => return Err(unknown(name)),
        },
        Node::Checked { operator, result } => arithmetic::call(OPERATORS[*operator], result.parse()?, children),
        Node::Intrinsic(intrinsic) => intrinsic.call(children),
        Node::Calendar { part, moves, date_type, zone } => Calendar::new(
            vec![*part],
            &date_type.parse::<DataType>()?,
            Some(zone),
        )?
        .call(children.remove(0), *part, *moves),
        Node::Aggregate { name, distinct, has_filter, order, ignores_nulls } => {
            let keys = children.split_off(children.len() - order.len()).into_iter().zip(order);
            let keys = keys.map(|(key, &(ascends, nulls_first))| Sort::new(key, ascends, nulls_first)).collect();
            let filter = children.pop_if(|_| *has_filter).map(Box::new);
            let nulls =
                ignores_nulls.map(|it| if it { NullTreatment::IgnoreNulls } else { NullTreatment::RespectNulls });
            let function = language.get_aggregate_meta(&name.to_lowercase()).ok_or_else(|| unknown(name))?;
            Expr::AggregateFunction(AggregateFunction::new_udf(function, children, *distinct, filter, keys, nulls))
        }
    })
}
