//! What one connection has set: its limits, its transaction, and the settings that drivers expect.
//!
//! A setting that would change what a query means, such as the time zone, is fixed. Setting it to anything else is an
//! error, and is never passed over.

use std::collections::BTreeMap;

use ashlar_cube::{Context, Limit, Session};

use super::command::{Isolation, Scope};
use super::fault::{BAD_SETTING, NO_SUCH_SETTING, UNSUPPORTED};
use super::{Fault, Result};

/// Clients choose their queries of the catalog by this.
pub const POSTGRES_VERSION: &str = "16.0";

/// Each with its value, and the other ways to say it. Clients are told these when they connect.
const FIXED: &[(&str, &str, &[&str])] = &[
    ("server_version", POSTGRES_VERSION, &[]),
    ("server_version_num", "160000", &[]),
    ("server_encoding", "UTF8", &[]),
    ("client_encoding", "UTF8", &["utf-8", "unicode"]),
    ("DateStyle", "ISO, YMD", &["iso", "iso,mdy"]),
    ("IntervalStyle", "postgres", &[]),
    ("TimeZone", "UTC", &["etc/utc", "gmt", "+00:00", "0", "local"]),
    ("search_path", "public", &["$user,public", "public,pg_catalog", "pg_catalog,public"]),
    ("standard_conforming_strings", "on", &["true"]),
    ("integer_datetimes", "on", &[]),
    ("bytea_output", "hex", &[]),
    ("max_identifier_length", "63", &[]),
    ("default_table_access_method", "heap", &[]),
];

/// These change nothing here, so they are only remembered. Each is given with its first value.
const IDLE: &[(&str, &str)] = &[
    ("application_name", ""),
    ("client_min_messages", "notice"),
    ("extra_float_digits", "1"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("default_transaction_read_only", "on"),
    ("transaction_read_only", "on"),
];

const LIMITS: [&str; 4] = ["intermediate_limit", "transient_limit", "time_limit", "memory_limit"];

#[derive(Clone)]
pub struct Settings {
    /// The first half of its cancel key.
    pub process_id: i32,
    /// It has the limits of `now`, and is pinned while a transaction reads one snapshot.
    session: Session,
    first: Values,
    now: Values,
    /// In a transaction, what holds once it ends.
    afterwards: Option<Values>,
}

#[derive(Clone)]
struct Values {
    limits: Context,
    isolation: Isolation,
    idle: BTreeMap<&'static str, String>,
}

impl Settings {
    /// Takes what a client may give as it connects: its name, and `options` such as `-c time_limit=5s`.
    ///
    /// Drivers also send their machine's time zone and encoding unasked. Those are answered by [`Self::fixed`].
    pub fn new(session: Session, startup: &BTreeMap<String, String>) -> Result<Self> {
        let idle = IDLE.iter().map(|&(name, value)| (name, value.into())).collect();
        let untouched = Values { limits: *session.context(), isolation: Isolation::ReadCommitted, idle };
        let words = words(startup.get("options").map_or("", String::as_str));
        let options = words.iter().filter(|word| !matches!(word.as_str(), "" | "-c"));
        let options = options.map(|word| word.trim_start_matches("-c").trim_start_matches("--"));
        let plain = startup.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let plain =
            plain.filter(|(name, _)| LIMITS.contains(name) || ["statement_timeout", "application_name"].contains(name));
        let mut first = untouched.clone();
        for (name, value) in plain.chain(options.map(|word| word.split_once('=').unwrap_or((word, "")))) {
            first.set(name, value, &untouched)?;
        }
        let mut settings = Self { process_id: 0, session, now: first.clone(), first, afterwards: None };
        settings.apply();
        Ok(settings)
    }

    pub fn fixed() -> impl Iterator<Item = (&'static str, &'static str)> {
        FIXED.iter().map(|&(name, value, _)| (name, value))
    }

    /// Those of all the settings, the limits first.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let others = FIXED.iter().map(|it| it.0).chain(IDLE.iter().map(|it| it.0));
        LIMITS.into_iter().chain(["statement_timeout", "transaction_isolation"]).chain(others)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn in_transaction(&self) -> bool {
        self.afterwards.is_some()
    }

    pub fn begin(&mut self, isolation: Option<Isolation>) {
        self.afterwards.get_or_insert_with(|| self.now.clone());
        self.now.isolation = isolation.unwrap_or(self.now.isolation);
        self.apply();
    }

    pub fn end(&mut self) {
        if let Some(values) = self.afterwards.take() {
            self.now = values;
        }
        self.apply();
    }

    pub fn set(&mut self, name: &str, value: Option<&str>, scope: Scope) -> Result<()> {
        let first = self.first.clone();
        self.change(scope, |values| match value {
            Some(value) => values.set(name, value, &first),
            None => values.reset(name, &first),
        })
    }

    pub fn set_isolation(&mut self, isolation: Option<Isolation>, scope: Scope) -> Result<()> {
        self.change(scope, |values| {
            values.isolation = isolation.unwrap_or(values.isolation);
            Ok(())
        })
    }

    pub fn reset_all(&mut self) {
        let first = self.first.clone();
        let mut isolation = first.isolation;
        if let Some(afterwards) = &mut self.afterwards {
            // A transaction that is under way keeps its snapshot.
            isolation = self.now.isolation;
            *afterwards = first.clone();
        }
        self.now = Values { isolation, ..first };
        self.apply();
    }

    pub fn show(&self, name: &str) -> Result<String> {
        self.now.show(name)
    }

    fn change(&mut self, scope: Scope, edit: impl Fn(&mut Values) -> Result<()>) -> Result<()> {
        match (scope, &mut self.afterwards) {
            (Scope::Transaction, None) => return Err(Fault::new(BAD_SETTING, "this needs a transaction; BEGIN one")),
            (Scope::Connection, Some(afterwards)) => edit(afterwards)?,
            _ => {}
        }
        edit(&mut self.now)?;
        self.apply();
        Ok(())
    }

    fn apply(&mut self) {
        *self.session.context_mut() = self.now.limits;
        if self.in_transaction() && self.now.isolation == Isolation::RepeatableRead {
            self.session.pin();
        } else {
            self.session.unpin();
        }
    }
}

impl Values {
    fn set(&mut self, name: &str, value: &str, first: &Self) -> Result<()> {
        let name = name.to_lowercase();
        if name == "statement_timeout" {
            // PostgreSQL counts it in milliseconds, and takes 0 for no limit of the connection's own.
            let (amount, unit) = value.split_at(value.trim_end_matches(char::is_alphabetic).len());
            return match (amount.trim().parse::<u64>(), unit) {
                (Ok(0), "" | "ms" | "s" | "min" | "h") => self.reset("time_limit", first),
                (Ok(_), "") => self.set("time_limit", &format!("{value}ms"), first),
                _ => self.set("time_limit", &value.replace("min", "m"), first),
            };
        }
        if LIMITS.contains(&name.as_str()) {
            return self.limits.set_by_name(&name, Some(value)).map_err(|it| Fault::new(BAD_SETTING, it.to_string()));
        }
        if let Some(kept) = self.idle.get_mut(name.as_str()) {
            *kept = value.into();
            return Ok(());
        }
        let plain = |text: &str| text.to_lowercase().replace([' ', '"'], "");
        let held = self.show(&name)?;
        let others = FIXED.iter().filter(|(known, ..)| known.eq_ignore_ascii_case(&name)).flat_map(|(.., it)| *it);
        if others.copied().chain([held.as_str()]).any(|it| plain(it) == plain(value)) {
            return Ok(());
        }
        Err(Fault::new(UNSUPPORTED, format!("{name} is {held} here, and can't be set to {value}")))
    }

    fn reset(&mut self, name: &str, first: &Self) -> Result<()> {
        let (limits, name) = (&mut self.limits, name.to_lowercase());
        match name.as_str() {
            "intermediate_limit" => limits.intermediate_limit = first.limits.intermediate_limit,
            "transient_limit" => limits.transient_limit = first.limits.transient_limit,
            "time_limit" | "statement_timeout" => limits.time_limit = first.limits.time_limit,
            "memory_limit" => limits.memory_limit = first.limits.memory_limit,
            _ => self.set(&name, &first.show(&name)?, first)?,
        }
        Ok(())
    }

    fn show(&self, name: &str) -> Result<String> {
        let (limits, count) = (&self.limits, |count: u64| count.to_string());
        Ok(match name.to_lowercase().as_str() {
            "intermediate_limit" => spell(limits.intermediate_limit, count),
            "transient_limit" => spell(limits.transient_limit, count),
            "time_limit" | "statement_timeout" => {
                spell(limits.time_limit, |time| format!("{}ms", time.as_micros() as f64 / 1e3))
            }
            "memory_limit" => spell(limits.memory_limit, count),
            "transaction_isolation" | "default_transaction_isolation" => match self.isolation {
                Isolation::ReadCommitted => "read committed".into(),
                Isolation::RepeatableRead => "repeatable read".into(),
            },
            name => {
                let fixed = Settings::fixed().find(|(known, _)| known.eq_ignore_ascii_case(name));
                fixed.map(|(_, value)| value.into()).or_else(|| self.idle.get(name).cloned()).ok_or_else(|| {
                    Fault::new(NO_SUCH_SETTING, format!("`{name}` is no setting; the limits are {}", LIMITS.join(", ")))
                })?
            }
        })
    }
}

/// Cuts `options` at white space. A backslash makes the next character part of its word.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), options.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words
}

fn spell<T>(limit: Option<Limit<T>>, amount: impl Fn(T) -> String) -> String {
    match limit {
        Some(Limit::AtMost(most)) => amount(most),
        Some(Limit::Lifted) => "none".into(),
        None => "unset".into(),
    }
}
