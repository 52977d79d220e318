//! The accounts of a running server: their sessions, and the checks of their secrets.
//!
//! Only hashes of the secrets are kept. They compare in constant time, and an unknown name is treated as a wrong
//! password, so a failure tells nothing about which accounts exist.

use std::sync::Arc;
use std::time::Duration;

use ashlar_cube::{Context, Limit, Session, same_name};
use blake3::{Hash, hash};
use datafusion_postgres::pgwire::api::auth::Password;
use datafusion_postgres::pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, gen_salted_password};
use tokio::sync::OnceCell;

use crate::account::{Rights, random};
use crate::postgres::Catalog;
use crate::{Account, StartError};

/// How long a query may run, unless the server is given a time limit.
const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);

/// How long a wrong secret waits for its refusal, to slow down guessing.
pub const REFUSAL_DELAY: Duration = Duration::from_millis(200);

pub struct Users {
    all: Vec<Arc<User>>,
    /// Salts come from this and a name, so that a name without an account has a steady salt too.
    salt_key: [u8; 32],
}

pub struct User {
    pub name: String,
    pub rights: Rights,
    /// Each request and each connection works in a clone of it.
    pub session: Session,
    /// Made when a client first asks about it.
    pub catalog: OnceCell<Catalog>,
    /// The longest that a query of the catalog may run.
    pub catalog_time: Duration,
    password: Hash,
    salted_password: Vec<u8>,
    token: Option<Hash>,
}

impl Users {
    pub fn new(accounts: Vec<Account>, base: &Session) -> Result<Self, StartError> {
        let mut users = Self { all: Vec::new(), salt_key: random() };
        for account in accounts {
            let name = account.name.clone();
            let user = users.admit(account, base).map_err(|reason| StartError::Account { name, reason })?;
            users.all.push(Arc::new(user));
        }
        Ok(users)
    }

    pub fn by_name(&self, name: &str) -> Option<&Arc<User>> {
        self.all.iter().find(|user| same_name(&user.name, name))
    }

    pub fn by_password(&self, name: &str, password: &str) -> Option<&Arc<User>> {
        let given = hash(password.as_bytes());
        self.by_name(name).filter(|user| user.password == given)
    }

    pub fn by_token(&self, token: &str) -> Option<&Arc<User>> {
        let given = Some(hash(token.as_bytes()));
        self.all.iter().find(|user| user.token == given)
    }

    /// What SCRAM holds a client of this name to. Without such an account, it is a secret that nobody knows.
    pub fn scram_secret(&self, name: &str) -> Password {
        let secret = self.by_name(name).map_or_else(|| random::<32>().into(), |user| user.salted_password.clone());
        Password::new(Some(self.salt(name)), secret)
    }

    fn salt(&self, name: &str) -> Vec<u8> {
        let name: String = name.chars().flat_map(char::to_lowercase).collect();
        blake3::keyed_hash(&self.salt_key, name.as_bytes()).as_bytes()[..16].into()
    }

    fn admit(&self, Account { name, password, token, rights }: Account, base: &Session) -> Result<User, String> {
        let faults = [
            (name.is_empty() || name.contains(':'), "a name can't be empty or hold a colon"),
            (self.by_name(&name).is_some(), "another user has this name"),
            (password.is_empty(), "the password is empty"),
            (token.as_deref() == Some(""), "the token is empty"),
            (token.as_deref().and_then(|token| self.by_token(token)).is_some(), "another user has the same token"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(holds, _)| *holds) {
            return Err(fault.into());
        }
        Ok(User {
            session: session(base, &rights).map_err(|error| error.to_string())?,
            catalog: OnceCell::new(),
            catalog_time: short_time_limit(base.context()),
            password: hash(password.as_bytes()),
            salted_password: gen_salted_password(&password, &self.salt(&name), SCRAM_ITERATIONS),
            token: token.map(|token| hash(token.as_bytes())),
            name,
            rights,
        })
    }
}

/// The context values of `base` are ceilings, beneath which a cube's own limits still hold. An admin only starts with them.
fn session(base: &Session, rights: &Rights) -> ashlar_cube::Result<Session> {
    let (mut session, mut limits) = (base.clone(), *base.context());
    limits.time_limit.get_or_insert(Limit::AtMost(USUAL_TIME_LIMIT));
    if let Rights::Role(role) = rights {
        session.assume_role(role)?;
    }
    if *rights == Rights::Admin {
        *session.context_mut() = limits;
    } else {
        *session.context_mut() = Context::default();
        session.forbid_changes();
        session.cap(limits);
    }
    Ok(session)
}

/// The time limit of `context`, or the usual one if that is shorter.
pub fn short_time_limit(context: &Context) -> Duration {
    match context.time_limit {
        Some(Limit::AtMost(time)) => time.min(USUAL_TIME_LIMIT),
        _ => USUAL_TIME_LIMIT,
    }
}
