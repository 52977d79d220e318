//! A disk that fails while the folder is written, and files that are damaged afterwards.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// Inline and file segments, removed rows, and a dropped file.
fn history() -> [Json; 3] {
    [
        json!([long_row(1), {"upsert": "stock", "rows": [{"id": 2, "item": "nut"}, {"id": 3, "qty": 7}]}]),
        json!([{"delete": "stock", "where": "id < 3"}, long_row(4)]),
        json!([{"upsert": "stock", "rows": [{"id": 5, "item": "pin", "qty": 1}]}]),
    ]
}

/// Runs the history and a merge, while the writes and syncs whose turns are in `failing` fail. Returns their number.
fn check_faults(failing: std::ops::Range<usize>, kind: ErrorKind) -> usize {
    let (folder, turns) = (Folder::new(MODEL, &[]), Arc::new(AtomicUsize::new(0)));
    let (counter, faulty) = (turns.clone(), failing.clone());
    let fault =
        move || if faulty.contains(&counter.fetch_add(1, Ordering::Relaxed)) { Err(kind.into()) } else { Ok(()) };
    let twin = folder.builder().with_threads(1).open().unwrap();
    let mut unknown = None;
    match stored(&folder).with_disk_faults(fault).open() {
        Err(error) => assert_error(&error, "storage", &[]),
        Ok(engine) => {
            let mut failures = 0;
            for changes in history() {
                let Err(error) = try_commit(&engine, &changes) else {
                    commit(&twin, changes);
                    continue;
                };
                assert_eq!(error["kind"], "storage", "{failing:?}: {error}");
                failures += usize::from(unknown.is_none());
                unknown = unknown.or(error.to_string().contains("unknown").then_some(changes));
            }
            assert!(failures <= failing.len(), "{failing:?}: the engine should be usable after a failure");
            engine.compact().unwrap_or_else(|error| assert_error(&error, "storage", &[]));
            assert_eq!(contents(&engine), contents(&twin), "{failing:?}");
        }
    }
    let reopened = stored(&folder).open().unwrap_or_else(|error| panic!("{failing:?}: {error}"));
    if let Some(changes) = unknown.filter(|_| reopened.metrics().version > twin.metrics().version) {
        commit(&twin, changes);
    }
    assert_eq!(contents(&reopened), contents(&twin), "{failing:?}");
    turns.load(Ordering::Relaxed)
}

#[test]
fn one_failed_write_at_any_point_loses_no_commit() {
    for turn in 0..check_faults(0..0, ErrorKind::Other) {
        check_faults(turn..turn + 1, ErrorKind::Other);
    }
}

#[test]
fn a_disk_that_is_full_from_any_point_on_loses_no_commit() {
    for turn in 0..check_faults(0..0, ErrorKind::StorageFull) {
        check_faults(turn..usize::MAX, ErrorKind::StorageFull);
    }
}

/// Damages the files as a crash leaves them, when redb is readiest to go back a transaction, or as closing does.
fn check_damage(is_closed: bool) {
    let folder = Folder::new(MODEL, &[]);
    let engine = stored(&folder).open().unwrap();
    history().into_iter().for_each(|changes| commit(&engine, changes));
    drop(engine);
    // A new table makes the last save that of an opening, after which nothing merges while the files are copied.
    let engine = with_model(&folder, &format!("{MODEL}tables.other.types.id = 'int'")).open().unwrap();
    let (expected, crashed) = (contents(&engine), files(&folder));
    drop(engine);
    let sound = if is_closed { files(&folder) } else { crashed };
    let path = |name: &str| folder.path("state").join(name);
    sound.iter().for_each(|(name, bytes)| fs::write(path(name), bytes).unwrap());

    let mut random = fastrand::Rng::with_seed(u64::from(is_closed));
    for (name, bytes) in &sound {
        // Only the manifest has unused space.
        let check = |what: String, damaged: &[u8]| {
            fs::write(path(name), damaged).unwrap();
            match stored(&folder).open() {
                Ok(engine) => assert!(name == "manifest.redb" && contents(&engine) == expected, "{name}: {what}"),
                Err(error) => assert_eq!(error.kind(), "storage", "{name}: {what}: {error}"),
            }
            assert!(fs::read(path(name)).unwrap() == damaged, "{name}: {what}: opening changed it");
        };
        let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
        let anywhere: Vec<_> = (0..40).map(|_| used[random.usize(..used.len())]).collect();
        // The tenth byte of a redb file says which transaction is the latest.
        let flips = (0..32.min(bytes.len())).chain(anywhere).map(|at| (at, 1 << random.u8(..8)));
        for (at, bit) in flips.chain([(9, 1), (9, 2), (9, 4), (bytes.len() - 1, 1)]) {
            let mut flipped = bytes.clone();
            flipped[at] ^= bit;
            check(format!("{bit} flipped at {at}"), &flipped);
        }
        for len in
            [0, 1, bytes.len() - 1, bytes.len() / 2].into_iter().chain(used.iter().copied().step_by(used.len() / 8))
        {
            check(format!("cut to {len}"), &bytes[..len]);
        }
        fs::remove_file(path(name)).unwrap();
        assert_error(&refusal(stored(&folder)), "storage", &[name]);
        fs::write(path(name), bytes).unwrap();
    }
    assert_eq!((segment_files(&folder), contents(&stored(&folder).open().unwrap())), (1, expected));
}

#[test]
fn damage_after_a_crash_is_found() {
    check_damage(false);
}

#[test]
fn damage_after_closing_is_found() {
    check_damage(true);
}

#[test]
fn a_manifest_that_has_gone_back_a_commit_is_found() {
    let folder = Folder::new(MODEL, &[]);
    drop(stored(&folder).open().unwrap());
    let earlier = files(&folder);
    commit(&stored(&folder).open().unwrap(), json!([{"append": "stock", "rows": [{"id": 1}]}]));
    fs::write(folder.path("state/manifest.redb"), &earlier["manifest.redb"]).unwrap();
    assert_error(&refusal(stored(&folder)), "storage", &["lost its latest"]);
}

#[test]
fn a_seal_from_before_the_first_save_deletes_no_commit() {
    let folder = Folder::new(MODEL, &[]);
    commit(&stored(&folder).open().unwrap(), json!([long_row(1)]));
    write_seal(&folder, b"ashlar\0\0\x01\0\0\0\0\0\0\0\0\0\0\0");
    let before = files(&folder);
    assert_error(&refusal(stored(&folder)), "storage", &["`seal`", "older"]);
    assert!(files(&folder) == before);
}
