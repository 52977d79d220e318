//! A cube as a role sees it: the facts outside its filter are removed rows.
//!
//! Removed rows have no say in any member, order, count or value, and no expression is blamed for them. So nothing
//! above this knows of a filter, and nothing can lift it.

use std::sync::Arc;

use ashlar_kernel::Removed;

use super::model::FACTS;
use super::view::Extent;
use super::{Condition, View};
use crate::access::Access;
use crate::remote::Target;
use crate::store::{Part, Stamp, TableState, is_about_rows};
use crate::{Error, Result};

/// What a restricted view may see.
pub(super) struct Restriction {
    pub conditions: Vec<Arc<Condition>>,
    key: Key,
    /// Why it has no facts, if the filters can't be applied to it.
    refusal: Option<Error>,
}

/// What the visible facts are cached under.
#[derive(Clone)]
struct Key {
    /// The cube that was asked for, and the way from there to these rows.
    route: String,
    /// Names the filters, for as long as a session or the model has them.
    grants: Vec<Stamp>,
}

impl View<'_> {
    /// The same cube, with only the facts that `access` allows.
    pub fn under(mut self, access: &Access) -> Result<Self> {
        if !access.is_restricted() {
            return Ok(self);
        }
        let (name, language) = (self.cube.name(), &self.snapshot.catalog.language);
        let key = Key {
            route: format!("facts under a filter on {name:?}"),
            grants: access.grants.iter().map(Stamp::from).collect(),
        };
        let restrict = |view: Self| {
            let conditions = access.conditions(name, view.cube, language);
            view.restricted(conditions.map_err(|cause| crate::expr::without_samples(cause).to_string()), &key)
        };
        if self.part_views.is_empty() {
            let view = restrict(self)?;
            return view.check_allowed().map(|()| view);
        }
        self.part_views = std::mem::take(&mut self.part_views).into_iter().map(restrict).collect::<Result<_>>()?;
        self.part_views.iter().map(Self::check_allowed).reduce(Result::or).transpose()?;
        self.extent = Extent::Restricted(Arc::new(Restriction { conditions: Vec::new(), key, refusal: None }));
        Ok(self)
    }

    /// The same cube, with only the facts that pass `conditions`. `token` stands for just those.
    pub fn within(self, conditions: Vec<Arc<Condition>>, token: Stamp) -> Result<Self> {
        self.restricted(Ok(conditions), &Key { route: "facts under a query node's filter".into(), grants: vec![token] })
    }

    /// Whether it is a role's, and so must show nothing of the stored rows.
    pub fn is_restricted(&self) -> bool {
        matches!(self.extent, Extent::Restricted(_))
    }

    /// Fails if this part of a cube is closed to the session.
    pub fn check_allowed(&self) -> Result<()> {
        match &self.extent {
            Extent::Restricted(restriction) => restriction.refusal.clone().map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }

    /// The view of one of this cube's measure tables.
    pub fn measure_table(&self, index: usize) -> Result<Self> {
        let table = &self.cube.measure_tables[index];
        let mut view = View::new(&table.cube, self.snapshot, self.budget);
        let Extent::Restricted(restriction) = &self.extent else {
            view.shares = self.shares.as_ref().map(|shares| shares.of_table(index, None));
            return Ok(view);
        };
        let translate = |it: &Arc<Condition>| it.translated(|level| table.column_of(level)).map(Arc::new);
        let conditions = restriction.conditions.iter().map(translate).collect::<Option<Vec<_>>>();
        let shares = self.shares.as_ref().map(|shares| shares.of_table(index, conditions.clone()));
        view =
            view.restricted(conditions.ok_or_else(|| "it doesn't map every level there".into()), &restriction.key)?;
        view.shares = shares;
        self.check_allowed().and(view.check_allowed()).map(|()| view)
    }

    fn restricted(mut self, conditions: Result<Vec<Arc<Condition>>, String>, within: &Key) -> Result<Self> {
        let name = self.cube.name();
        let key = Key { route: format!("{} in {name:?}", within.route), ..within.clone() };
        let refusal = conditions.as_ref().err().map(|cause| {
            Error::Forbidden(format!("this session may not read `{name}`, since its filter can't be applied: {cause}"))
        });
        let (conditions, is_allowed) = (conditions.unwrap_or_default(), refusal.is_none());
        if let Some(shares) = &mut self.shares {
            let nodes = if is_allowed { shares.target.nodes.clone() } else { Vec::new() };
            *shares =
                shares.retargeted(Target { nodes, restriction: Some(conditions.clone()), ..shares.target.clone() });
        } else if !is_allowed {
            self = self.of_facts(Arc::new(TableState::empty(self.table(FACTS).schema.clone())), Extent::Whole);
        } else if !conditions.is_empty() {
            // The cause would quote a fact that the session may not see.
            let failed =
                || Error::Forbidden(format!("this session may not read `{name}`, since its filter fails on a fact"));
            let visible =
                self.visible(&conditions, &key).map_err(|it| if is_about_rows(&it) { failed() } else { it })?;
            self = self.of_facts(visible, Extent::Whole);
        }
        self.extent = Extent::Restricted(Arc::new(Restriction { conditions, key, refusal }));
        Ok(self)
    }

    /// The facts that pass `conditions`. They are kept until the rows, the rules or the joined tables change.
    fn visible(&self, conditions: &[Arc<Condition>], Key { route, grants }: &Key) -> Result<Arc<TableState>> {
        let table = self.table(FACTS);
        // With `now()` in it, a filter holds for one query only.
        let moment = conditions.iter().any(|it| !it.test.is_steady).then(|| Arc::new(()));
        let joins = (1..self.cube.sources.len()).map(|join| Stamp::from(self.table(join)));
        let mut reads: Vec<_> = joins.chain(moment.iter().map(Stamp::from)).chain(grants.iter().cloned()).collect();
        reads.push(Stamp::from(&self.snapshot.catalog));

        table.cache.get_or_build(route, &reads, self.budget, || {
            let mut visible = table.fork();
            visible.parts.clear();
            for (part, filter) in self.filtered_parts(conditions)? {
                let reads = [&reads[..], &[Stamp::from(&part.removed)]].concat();
                let removed = part.segment.cache.get_or_build(route, &reads, self.budget, || -> Result<Removed> {
                    Ok(part.filtered(filter).left_out(self.budget)?)
                })?;
                visible.parts.extend(Some(Part { removed, ..part }).filter(|part| part.live_rows() > 0));
            }
            Ok(visible)
        })
    }
}
