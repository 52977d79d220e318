//! What a session may read and change, and the ceilings on its limits. It only ever narrows.

use std::sync::Arc;

use ashlar_dsl::{Context, Filter, Role, same_name};

use crate::cube::{Condition, CubeModel};
use crate::expr::Language;
use crate::plan::bind_filter;
use crate::{Error, Result, SetBy, names};

#[derive(Clone, Default)]
pub(crate) struct Access {
    /// A fact must pass them all.
    pub grants: Vec<Arc<Grant>>,
    pub ceilings: Vec<(Context, SetBy)>,
    pub is_read_only: bool,
}

/// Some cubes, and which of their facts.
pub(crate) enum Grant {
    Role(Role),
    /// Every cube that it can be applied to.
    Filter(Filter),
}

impl Grant {
    fn filter(&self, cube: &str) -> Option<Filter> {
        match self {
            Self::Role(role) => role.cubes.iter().find(|(name, _)| same_name(name, cube)).map(|(_, it)| it.into()),
            Self::Filter(filter) => Some(filter.clone()),
        }
    }
}

impl Access {
    pub fn grant(&mut self, grant: Arc<Grant>) {
        if let Grant::Role(role) = &*grant {
            self.ceilings.push((role.context, SetBy::Role));
        }
        self.grants.push(grant);
    }

    /// Whether it has a role or a filter.
    pub fn is_restricted(&self) -> bool {
        !self.grants.is_empty()
    }

    /// Fails for a session with a role or a filter, which may not do what is `asked`.
    pub fn check_unrestricted(&self, asked: &str) -> Result<()> {
        if self.is_restricted() {
            Err(Error::Forbidden(format!("a restricted session may not {asked}")))
        } else {
            Ok(())
        }
    }

    /// The same, and also for one that may change nothing.
    pub fn check_writable(&self, asked: &str) -> Result<()> {
        self.check_unrestricted(asked)?;
        if self.is_read_only { Err(Error::Forbidden(format!("a read-only session may not {asked}"))) } else { Ok(()) }
    }

    /// Whether every role names the cube.
    pub fn may_read(&self, cube: &CubeModel) -> bool {
        self.grants.iter().all(|grant| grant.filter(cube.name()).is_some())
    }

    /// The place of the cube called `name`, or of the only one that it may read. The others aren't even named.
    pub fn cube_among(&self, cubes: &[Arc<CubeModel>], name: Option<&str>) -> Result<usize> {
        let own: Vec<_> = (0..cubes.len()).filter(|&place| self.may_read(&cubes[place])).collect();
        let known = own.iter().map(|&place| cubes[place].name());
        let listed = || known.clone().collect::<Vec<_>>().join(", ");
        match (name, &own[..]) {
            (Some(name), _) => names::find("cube", name, known.clone()).map(|at| own[at]).map_err(|unknown| {
                let refusal =
                    format!("this session may not read `{}`; its cubes are: {}", names::excerpt(name), listed());
                if self.is_restricted() { Error::Forbidden(refusal) } else { unknown }
            }),
            (None, &[only]) => Ok(only),
            (None, []) => {
                self.check_unrestricted("read any cube").and(Err(Error::Query("the model has no cube".into())))
            }
            (None, _) => Err(Error::Query(format!("say which cube: {}", listed()))),
        }
    }

    /// The conditions on the facts of `holder`, which is the cube called `name` or a part of it.
    pub fn conditions(&self, name: &str, holder: &CubeModel, language: &Language) -> Result<Vec<Arc<Condition>>> {
        let mut conditions = Vec::new();
        for grant in &self.grants {
            let filter = grant.filter(name).ok_or_else(|| Error::Query("the role doesn't have it".into()))?;
            conditions.extend(bind_filter(&filter, holder, language, None)?);
        }
        conditions.retain(|condition| condition.test.expr != datafusion::logical_expr::lit(true));
        Ok(conditions)
    }
}

/// Checks that each cube of a role exists, and that its filter can be applied to that cube or to a part of it.
pub(crate) fn check_role(role: &Role, cubes: &[Arc<CubeModel>], language: &Language) -> Result<()> {
    let access = Access { grants: vec![Arc::new(Grant::Role(role.clone()))], ..Access::default() };
    for name in role.cubes.keys() {
        let check = || {
            let cube = &cubes[names::find("cube", name, cubes.iter().map(|cube| cube.name()))?];
            let holders = cube.parts.iter().map(|part| &part.cube).chain(cube.parts.is_empty().then_some(cube));
            holders
                .map(|holder| access.conditions(name, holder, language).map(drop))
                .reduce(Result::or)
                .unwrap_or(Ok(()))
        };
        check().map_err(|error| error.in_model(&["roles", &role.name, "cubes", name]))?;
    }
    Ok(())
}
