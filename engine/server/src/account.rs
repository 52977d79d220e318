//! Who may sign in, and as what.

use std::fmt;

use ashlar_cube::User;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::StartError;

/// A name and its secrets. It reads everything and changes nothing, unless it has a role or is an admin.
#[derive(Clone)]
pub struct Account {
    pub(crate) name: String,
    pub(crate) password: String,
    pub(crate) token: Option<String>,
    pub(crate) rights: Rights,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Rights {
    Role(String),
    Reader,
    Admin,
}

impl Account {
    /// An account that reads everything.
    pub fn new(name: impl Into<String>, password: impl Into<String>) -> Self {
        Self { name: name.into(), password: password.into(), token: None, rights: Rights::Reader }
    }

    /// The account of a model's user, with the secrets that its environment variables hold now.
    pub fn from_env(user: &User) -> Result<Self, StartError> {
        let read = |variable: &str| {
            std::env::var(variable).map_err(|_| StartError::Account {
                name: user.name.clone(),
                reason: format!("set the environment variable {variable} to its secret"),
            })
        };
        let rights = match &user.role {
            Some(role) => Rights::Role(role.clone()),
            None if user.admin => Rights::Admin,
            None => Rights::Reader,
        };
        let (password, token) = (read(&user.password_env)?, user.token_env.as_deref().map(read).transpose()?);
        Ok(Self { name: user.name.clone(), password, token, rights })
    }

    /// 144 random bits, as text that is safe in a URL and in a shell. It makes a password or a token.
    pub fn random_secret() -> String {
        BASE64_URL_SAFE_NO_PAD.encode(random::<18>())
    }

    /// Also lets it in over HTTP with `Authorization: Bearer`, and this token.
    #[must_use]
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Holds it to one of the model's roles, in place of its other rights.
    #[must_use]
    pub fn with_role(self, role: impl Into<String>) -> Self {
        Self { rights: Rights::Role(role.into()), ..self }
    }

    /// Lets it read everything, commit and lift the server's limits, in place of its other rights.
    #[must_use]
    pub fn with_admin_rights(self) -> Self {
        Self { rights: Rights::Admin, ..self }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("name", &self.name).field("rights", &self.rights).finish_non_exhaustive()
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
