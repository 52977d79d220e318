//! Tables that the engine fills from SQL: calculated tables, and the output of recurring analytics.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::{Filter, ModelError, strings};

/// A table that holds the result of a statement, and is brought up to date by a refresh.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct CalculatedTable {
    /// The table's name.
    #[serde(skip)]
    pub name: String,
    /// The statement.
    pub sql: String,
    /// When a refresh may work from the new rows alone.
    #[serde(default)]
    pub incremental: Incremental,
    /// Columns that are unique together, and never null.
    #[serde(default)]
    pub key: Vec<String>,
    /// The column by which tables that read this one tell its late rows.
    pub time: Option<String>,
    /// It is due at each multiple of this since the Unix epoch.
    #[serde(default, deserialize_with = "interval")]
    pub every: Option<Duration>,
    /// It is due at the times of this cron pattern.
    pub cron: Option<String>,
    /// The zone of `cron`. Unset, it is UTC.
    pub time_zone: Option<String>,
}

/// When a refresh may work from the new rows alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Incremental {
    /// Unless rows that it has read were replaced or deleted.
    #[default]
    IfUnmodified,
    /// Even then, so it is right only for sources whose rows never change.
    IfSupported,
    /// Every refresh rebuilds the table.
    Never,
}

/// A statement that runs on a schedule, over the rows that its source has gained. It writes a table of its own name.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct RecurringAnalytic {
    /// Its name, and that of its output.
    #[serde(skip)]
    pub name: String,
    /// The table that stands for the window's rows in `sql`.
    pub source: String,
    /// The statement. `$window_start` and `$window_end` are the window's bounds.
    pub sql: String,
    /// The column that puts a row in a window. Without it, every run reads the whole source.
    pub timestamp: Option<String>,
    /// What a row must pass to be taken.
    #[serde(default, rename = "where", deserialize_with = "condition")]
    pub filter: Option<Filter>,
    /// It is due at each multiple of this since the Unix epoch.
    #[serde(default, deserialize_with = "interval")]
    pub every: Option<Duration>,
    /// It is due at the times of this cron pattern.
    pub cron: Option<String>,
    /// The zone of `cron`. Unset, it is UTC.
    pub time_zone: Option<String>,
    /// How a run's rows join the output.
    #[serde(default)]
    pub write: WriteMode,
    /// Columns of the output that are unique together, and never null.
    #[serde(default)]
    pub key: Vec<String>,
    /// What becomes of a row that arrives behind its window, or has no time.
    #[serde(default)]
    pub late: LateRows,
}

/// How a run's rows join an analytic's output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    /// They are added.
    #[default]
    Append,
    /// They replace all that was there.
    Replace,
    /// Each replaces the row with its key, if there is one.
    Upsert,
}

/// What becomes of a row that arrives behind its window, or has no time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LateRows {
    /// The next run takes it.
    #[default]
    Include,
    /// The next run counts it, and no run takes it.
    Skip,
}

/// The steps that both kinds have.
macro_rules! shared_steps {
    () => {
        /// Declares these columns of the result unique together, and never null.
        pub fn with_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
            Self { key: strings(columns), ..self }
        }

        /// Makes it due at each multiple of `interval` since the Unix epoch.
        pub fn with_interval(self, interval: Duration) -> Self {
            Self { every: Some(interval), ..self }
        }

        /// Makes it due at the times of a cron pattern, such as `0 2 * * *`.
        pub fn with_cron(self, pattern: impl Into<String>) -> Self {
            Self { cron: Some(pattern.into()), ..self }
        }

        /// Reads the cron pattern in a zone, such as `Europe/Lisbon`.
        pub fn with_time_zone(self, zone: impl Into<String>) -> Self {
            Self { time_zone: Some(zone.into()), ..self }
        }
    };
}

impl CalculatedTable {
    /// A table of the result of `sql`.
    pub fn new(name: impl Into<String>, sql: impl Into<String>) -> Self {
        let (name, sql, incremental) = (name.into(), sql.into(), Incremental::default());
        Self { name, sql, incremental, key: Vec::new(), time: None, every: None, cron: None, time_zone: None }
    }

    /// Says when a refresh may work from the new rows alone.
    pub fn with_incremental(self, incremental: Incremental) -> Self {
        Self { incremental, ..self }
    }

    /// Names the column by which tables that read this one tell its late rows.
    pub fn with_time(self, column: impl Into<String>) -> Self {
        Self { time: Some(column.into()), ..self }
    }

    shared_steps!();
}

impl RecurringAnalytic {
    /// An analytic that runs `sql` over `source`. It needs an interval or a cron pattern.
    pub fn new(name: impl Into<String>, source: impl Into<String>, sql: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            source: source.into(),
            sql: sql.into(),
            timestamp: None,
            filter: None,
            every: None,
            cron: None,
            time_zone: None,
            write: WriteMode::default(),
            key: Vec::new(),
            late: LateRows::default(),
        }
    }

    /// Names the column that puts a row in a window.
    pub fn with_timestamp(self, column: impl Into<String>) -> Self {
        Self { timestamp: Some(column.into()), ..self }
    }

    /// Takes only the rows that pass `filter`.
    pub fn with_filter(self, filter: impl Into<Filter>) -> Self {
        Self { filter: Some(filter.into()), ..self }
    }

    /// Says how a run's rows join the output.
    pub fn with_write(self, write: WriteMode) -> Self {
        Self { write, ..self }
    }

    /// Says what becomes of late rows.
    pub fn with_late(self, late: LateRows) -> Self {
        Self { late, ..self }
    }

    shared_steps!();
}

/// Either kind. A model lists them together, since those that are due run in its order.
#[derive(Debug, Clone, PartialEq)]
pub enum DerivedTable {
    /// From `[calculated]`.
    Calculated(CalculatedTable),
    /// From `[recurring]`.
    Recurring(RecurringAnalytic),
}

/// The same field of either kind.
macro_rules! either {
    ($table:expr, $it:ident => $field:expr) => {
        match $table {
            DerivedTable::Calculated($it) => $field,
            DerivedTable::Recurring($it) => $field,
        }
    };
}

impl DerivedTable {
    /// Its name.
    pub fn name(&self) -> &str {
        either!(self, it => &it.name)
    }

    /// Its statement.
    pub fn sql(&self) -> &str {
        either!(self, it => &it.sql)
    }

    /// The columns of its key.
    pub fn key(&self) -> &[String] {
        either!(self, it => &it.key)
    }

    /// Its `every`, `cron` and `time_zone`.
    pub fn schedule(&self) -> (Option<Duration>, Option<&str>, Option<&str>) {
        either!(self, it => (it.every, it.cron.as_deref(), it.time_zone.as_deref()))
    }

    /// The keys that lead to one of its settings in a model file.
    pub fn path_to<'a>(&'a self, setting: &'a str) -> [&'a str; 3] {
        [if matches!(self, Self::Calculated(_)) { "calculated" } else { "recurring" }, self.name(), setting]
    }

    pub(crate) fn validate(&self) -> Result<(), ModelError> {
        let (setting, fault) = match (self, self.schedule()) {
            (_, (Some(_), Some(_), _)) => ("cron", "give `every` or `cron`, not both"),
            (_, (Some(every), ..)) if every.as_micros() == 0 => ("every", "it must be a microsecond or more"),
            (_, (_, None, Some(_))) => ("time_zone", "only `cron` has a zone; `every` counts from the Unix epoch"),
            (Self::Recurring(_), (None, None, _)) => ("every", "an analytic needs `every` or `cron`"),
            (Self::Recurring(it), _) if it.write == WriteMode::Upsert && it.key.is_empty() => {
                ("write", "an upsert needs a `key`")
            }
            (Self::Recurring(it), _) if it.late == LateRows::Skip && it.timestamp.is_none() => {
                ("late", "without a `timestamp`, no row is late")
            }
            _ => return Ok(()),
        };
        Err(ModelError::new(&self.path_to(setting), fault))
    }
}

fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let refusal = || D::Error::custom(format!("`{text}` is no interval; give one like \"30s\", \"5m\" or \"1d\""));
    crate::context::duration(&text).map(Some).ok_or_else(refusal)
}

fn condition<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Filter>, D::Error> {
    Ok(Some(String::deserialize(deserializer)?.into()))
}
