//! Finds the runs of equal keys that clustering leaves. A run is looked up once, and its values fold as vectors.

use crate::Run;
use crate::key::Word;
use crate::simd::vectorised;

/// Runs shorter than this on average are no faster than single rows.
const SHORT_RUN: usize = 32;

/// If the keys of so many `rows` come in long runs, writes their lengths and keeps one key of each.
pub(super) fn find_runs<W: Word>(words: &mut [Vec<W>], rows: usize, runs: &mut Vec<Run>) {
    runs.clear();
    match words {
        [first, ..] if first.len() == 1 => runs.push(Run { group: 0, len: rows as u32 }),
        [keys] if changes(&keys[..rows.min(4 * SHORT_RUN)]) <= 6 && changes(keys) < rows / SHORT_RUN => {
            let mut start = 0;
            while start < rows {
                let len = run_length(&keys[start..]);
                keys[runs.len()] = keys[start];
                runs.push(Run { group: 0, len: len as u32 });
                start += len;
            }
            keys.truncate(runs.len());
        }
        _ => {}
    }
}

/// How many keys differ from the one before.
fn changes<W: Word>(keys: &[W]) -> usize {
    vectorised!(keys.iter().zip(&keys[1..]).map(|(a, b)| u32::from(a != b)).sum::<u32>() as usize)
}

/// How many keys at the start equal the first.
fn run_length<W: Word>(keys: &[W]) -> usize {
    vectorised! {
        let same = |chunk: &&[W; 16]| chunk.iter().fold(true, |same, key| same & (*key == keys[0]));
        let whole = 16 * keys.as_chunks::<16>().0.iter().take_while(same).count();
        whole + keys[whole..].iter().take_while(|&&key| key == keys[0]).count()
    }
}
