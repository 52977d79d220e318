//! What a data node keeps between the calls of one query: its snapshot, and its role's facts.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::runtime;
use crate::store::Snapshot;

/// A query node may die at any time, so nothing waits for it to say that it is done.
pub(super) const TERM: Duration = Duration::from_secs(60);
const MAX_RESTRICTIONS: usize = 64;

/// Names a snapshot. It is random, so that a node that has started again knows none from before.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Lease(u64);

#[derive(Default)]
pub(crate) struct Leases {
    snapshots: Mutex<Vec<Leased>>,
    /// The latest filters of roles, each with what its facts are cached under.
    restrictions: Mutex<Vec<(blake3::Hash, Arc<()>)>>,
}

struct Leased {
    lease: Lease,
    snapshot: Weak<Snapshot>,
    /// Keeps it, until then.
    hold: Option<(Arc<Snapshot>, Instant)>,
}

impl Leases {
    /// The snapshot, while it is held or is still the latest.
    pub(super) fn find(&self, lease: Lease) -> Option<Arc<Snapshot>> {
        self.snapshots.lock().iter().find(|it| it.lease == lease)?.snapshot.upgrade()
    }

    /// Holds a snapshot for a term from now.
    pub(super) fn grant(self: &Arc<Self>, snapshot: &Arc<Snapshot>) -> Lease {
        let (mut all, own) = (self.snapshots.lock(), Arc::downgrade(snapshot));
        if all.iter().all(|it| it.hold.is_none()) {
            runtime::handle().spawn(Self::expire(Arc::downgrade(self)));
        }
        let place = all.iter().rposition(|it| it.snapshot.ptr_eq(&own)).unwrap_or_else(|| {
            all.push(Leased { lease: Lease(RandomState::new().hash_one(Instant::now())), snapshot: own, hold: None });
            all.len() - 1
        });
        all[place].hold = Some((snapshot.clone(), Instant::now() + TERM));
        all[place].lease
    }

    async fn expire(leases: Weak<Self>) {
        loop {
            tokio::time::sleep(TERM / 4).await;
            let Some(leases) = leases.upgrade() else { return };
            let mut all = leases.snapshots.lock();
            all.iter_mut().for_each(|it| drop(it.hold.take_if(|(_, until)| *until < Instant::now())));
            all.retain(|it| it.snapshot.strong_count() > 0);
            if all.iter().all(|it| it.hold.is_none()) {
                return;
            }
        }
    }

    /// The same token for the same filter, while that is among the latest.
    pub(super) fn token(&self, filter: blake3::Hash) -> Arc<()> {
        let mut all = self.restrictions.lock();
        let token =
            all.extract_if(.., |(other, _)| *other == filter).next().map(|(_, token)| token).unwrap_or_default();
        all.truncate(MAX_RESTRICTIONS - 1);
        all.insert(0, (filter, token.clone()));
        token
    }
}
