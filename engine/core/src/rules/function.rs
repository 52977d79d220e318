//! A decision table as a DataFusion function.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DataFusionResult;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::formula::may_become;
use super::policy::Answers;
use super::{Coded, Decision};
use crate::types::{normal_type, type_name};
use crate::{Result, names};

struct Function {
    decision: Arc<Decision>,
    /// The outputs that it gives: all of them, or one.
    outputs: Range<usize>,
    /// As in `risk`, or `risk.band` for one of several outputs. DataFusion tells columns apart by their text.
    name: String,
    signature: Signature,
}

/// A call of a decision table.
pub(crate) struct Call<'a> {
    function: &'a Function,
    pub arguments: &'a [Expr],
}

impl Decision {
    pub fn function(self: &Arc<Self>) -> ScalarUDF {
        self.function_for(0..self.outputs.len(), self.name().to_lowercase())
    }

    fn function_for(self: &Arc<Self>, outputs: Range<usize>, name: String) -> ScalarUDF {
        let signature = Signature::user_defined(Volatility::Immutable);
        ScalarUDF::new_from_impl(Function { decision: self.clone(), outputs, name, signature })
    }
}

impl<'a> Call<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some(Self { function: call.func.inner().downcast_ref()?, arguments: &call.args })
    }

    /// The values of a call that gives a column, which stay codes where they are literals.
    pub fn evaluate(&self, arguments: Vec<Coded>) -> Result<Coded> {
        Ok(self.function.answer(arguments)?.columns.remove(0))
    }
}

/// The decision tables that an expression calls, each once.
pub(crate) fn used_by(expr: &Expr) -> Vec<Arc<Decision>> {
    let mut used = Vec::<Arc<Decision>>::new();
    let _ = expr.apply(|expr| {
        let decision = Call::of(expr).map(|call| &call.function.decision);
        used.extend(decision.filter(|it| !used.iter().any(|known| Arc::ptr_eq(known, it))).cloned());
        Ok(TreeNodeRecursion::Continue)
    });
    used
}

/// If `expr` is as in `risk(a, b).band`, a call that works out that output alone.
pub(crate) fn narrowed(expr: &Expr) -> Result<Option<Expr>> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return Ok(None) };
    let (Some(_), [whole, Expr::Literal(name, _)]) = (func.inner().downcast_ref::<GetFieldFunc>(), &args[..]) else {
        return Ok(None);
    };
    let (Some(call), Some(Some(name))) = (Call::of(whole), name.try_as_str()) else { return Ok(None) };
    let decision = &call.function.decision;
    if call.function.outputs.len() < decision.outputs.len() {
        return Ok(None);
    }
    let output = names::find("output", name, decision.outputs.iter().map(|output| output.name().as_str()))?;
    let name = format!("{}.{name}", decision.name()).to_lowercase();
    Ok(Some(decision.function_for(output..output + 1, name).call(call.arguments.to_vec())))
}

/// Values as a list for each row, if there are `lists`.
pub(crate) fn listed(values: ArrayRef, lists: Option<OffsetBuffer<i32>>) -> ArrayRef {
    let Some(lists) = lists else { return values };
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(values.data_type().clone(), true)), lists, values, None))
}

impl Function {
    fn answer(&self, arguments: Vec<Coded>) -> Result<Answers> {
        self.decision.answer(&self.decision.rows(arguments)?, self.outputs.clone())
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Only the kinds must fit. DataFusion's casts would round, so values are converted when the call runs.
    fn coerce_types(&self, arguments: &[DataType]) -> DataFusionResult<Vec<DataType>> {
        Ok(arguments.iter().map(|own| if own.is_null() { own.clone() } else { normal_type(own) }).collect())
    }

    fn return_type(&self, arguments: &[DataType]) -> DataFusionResult<DataType> {
        let (decision, inputs) = (&self.decision, self.decision.inputs.fields());
        let fits = |(own, input): (&DataType, &Arc<Field>)| own.is_null() || may_become(own, input.data_type());
        if arguments.len() != inputs.len() || !arguments.iter().zip(inputs).all(fits) {
            let wanted: Vec<_> =
                inputs.iter().map(|it| format!("{} {}", it.name(), type_name(it.data_type()))).collect();
            let given: Vec<_> = arguments.iter().map(type_name).collect();
            return plan_err!("`{}` takes ({}), not ({})", decision.name(), wanted.join(", "), given.join(", "));
        }
        let item = match &decision.outputs[self.outputs.clone()] {
            [only] => only.data_type().clone(),
            all => DataType::Struct(all.into()),
        };
        Ok(if decision.definition.hit.lists() { DataType::new_list(item, true) } else { item })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let arguments = call.args.iter().map(|argument| argument.to_array(call.number_rows).map(Coded::from));
        let Answers { columns, lists, .. } = self.answer(arguments.collect::<DataFusionResult<_>>()?)?;
        let mut columns = columns.into_iter().map(Coded::into_array).collect::<Result<Vec<_>>>()?;
        let values = match columns.len() {
            1 => columns.remove(0),
            _ => Arc::new(StructArray::try_new(self.decision.outputs.clone(), columns, None)?),
        };
        Ok(listed(values, lists).into())
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.outputs == other.outputs && self.decision.fingerprint() == other.decision.fingerprint()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.decision.fingerprint(), &self.outputs).hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.decision.fingerprint())
    }
}
