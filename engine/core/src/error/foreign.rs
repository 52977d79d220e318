//! Errors of Arrow, DataFusion and the kernel as Ashlar's, and back. One of Ashlar's comes out of them as it went in.

use std::sync::Arc;

use arrow::error::ArrowError;
use ashlar_kernel::Stop;
use datafusion::error::DataFusionError;

use super::Error;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        // Arrow has a variant for overflow, but its casts and decimals only say so in words.
        let too_large = |cause: &str| {
            ["verflow", "out of range Int", "Can't cast value", " to store in a Decimal"]
                .iter()
                .any(|it| cause.contains(it))
                && !cause.starts_with("Cannot cast string")
        };
        match error {
            ArrowError::ArithmeticOverflow(cause) => Self::overflow(cause.trim_start_matches("Overflow happened on: ")),
            ArrowError::InvalidArgumentError(cause)
            | ArrowError::CastError(cause)
            | ArrowError::ComputeError(cause)
                if too_large(&cause) =>
            {
                Self::Overflow(cause)
            }
            ArrowError::CastError(cause) | ArrowError::ParseError(cause) => Self::Query(cause),
            ArrowError::ExternalError(inner) if inner.is::<DataFusionError>() => {
                inner.downcast_ref().map(Self::of_shared).expect("its type was checked")
            }
            other => Self::Query(other.to_string()),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => (*inner).into(),
            DataFusionError::ArrowError(inner, _) => (*inner).into(),
            DataFusionError::Collection(mut all) if !all.is_empty() => all.swap_remove(0).into(),
            DataFusionError::Shared(shared) => {
                Arc::try_unwrap(shared).map_or_else(|it| Self::of_shared(&it), Into::into)
            }
            DataFusionError::External(inner) => {
                inner.downcast_ref().cloned().unwrap_or_else(|| Self::Query(inner.to_string()))
            }
            other => Self::Query(cause_of(&other.message())),
        }
    }
}

impl Error {
    /// An error that several of DataFusion's partitions hold.
    fn of_shared(error: &DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
        causes.find_map(|cause| cause.downcast_ref().cloned()).unwrap_or_else(|| match error.find_root() {
            DataFusionError::ArrowError(inner, _) => match &**inner {
                ArrowError::ArithmeticOverflow(cause) => ArrowError::ArithmeticOverflow(cause.clone()).into(),
                ArrowError::CastError(cause) => ArrowError::CastError(cause.clone()).into(),
                other => ArrowError::CastError(other.to_string()).into(),
            },
            other => Self::Query(cause_of(&other.message())),
        })
    }
}

/// The first line of a message of DataFusion's. It calls wrong arguments an internal error, and lists every signature.
fn cause_of(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let misfit = || {
        let (name, causes) = line.split_once("' failed to match any signature")?;
        let (_, name) = name.rsplit_once('\'')?;
        let first = causes.split("Error during planning: ").nth(1)?.trim_end_matches([',', '.']);
        Some(format!("the arguments don't fit `{name}`; for one of its forms: {first}"))
    };
    misfit().unwrap_or_else(|| line.into())
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Any stop but a failure is a cancellation to the code that it interrupts. Whoever made the budget knows the limits,
/// and asks it for the reason.
#[doc(hidden)]
impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| Self::Query(cause.to_string())),
            _ => Self::Cancelled,
        }
    }
}

#[doc(hidden)]
impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Arc::new(error))
    }
}
