//! The users of a server. A model names where their secrets are, and never holds one.

use serde::Deserialize;

use crate::{ModelError, Role, same_name};

/// Somebody who may sign in to a server. With neither a role nor `admin`, they read everything and change nothing.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct User {
    /// Their name.
    #[serde(skip)]
    pub name: String,
    /// The environment variable that holds their password.
    pub password_env: String,
    /// The one that holds their bearer token, if they have one.
    pub token_env: Option<String>,
    /// The role that they are held to.
    pub role: Option<String>,
    /// Whether they may also commit, and lift the server's limits.
    #[serde(default)]
    pub admin: bool,
}

impl User {
    /// A user whose password is in the environment variable `password_env`.
    pub fn new(name: impl Into<String>, password_env: impl Into<String>) -> Self {
        Self { name: name.into(), password_env: password_env.into(), token_env: None, role: None, admin: false }
    }

    /// Gives them the bearer token that is in this environment variable.
    pub fn with_token_env(self, variable: impl Into<String>) -> Self {
        Self { token_env: Some(variable.into()), ..self }
    }

    /// Holds them to a role.
    pub fn with_role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Makes them an admin.
    pub fn with_admin_rights(self) -> Self {
        Self { admin: true, ..self }
    }

    pub(crate) fn validate(&self, roles: &[Role]) -> Result<(), ModelError> {
        let Some(role) = &self.role else { return Ok(()) };
        let fault = if self.admin {
            "an admin reads everything, and so can't have a role".into()
        } else if roles.iter().any(|known| same_name(&known.name, role)) {
            return Ok(());
        } else {
            let known: Vec<_> = roles.iter().map(|known| known.name.as_str()).collect();
            format!("there is no role `{role}`; the roles are: {}", known.join(", "))
        };
        Err(ModelError::new(&["users", &self.name, "role"], fault))
    }
}
