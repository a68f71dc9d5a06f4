//! The quick form of fuzzing: each target's seeds, with seeded damage and with extreme numbers.

use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};

use ragent_fuzz::{Input, Scratch, TARGETS, seeds};

const VARIANTS_OF_A_SEED: usize = 50;

static PANICS: AtomicUsize = AtomicUsize::new(0);

fn damaged(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    let at = random.usize(..bytes.len());
    let other = random.usize(..bytes.len());
    match random.u8(..4) {
        0 => bytes[at] = random.u8(..),
        1 => bytes.insert(at, seed[other]),
        2 => drop(bytes.remove(at)),
        _ => bytes.truncate(at),
    }
    bytes
}

/// Each of the seed's numbers in turn, at the limits of the integer types. Random changes seldom come to those.
fn with_extreme_numbers(seed: &[u8]) -> Vec<Vec<u8>> {
    let extremes: [i128; 6] = [0, -1, u32::MAX.into(), i64::MIN.into(), i64::MAX.into(), u64::MAX.into()];
    let pieces: Vec<_> = seed.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()).collect();
    let with = |at: usize, number: i128| [pieces[..at].concat(), number.to_string().into(), pieces[at + 1..].concat()];
    let numbers = (0..pieces.len()).filter(|at| pieces[*at][0].is_ascii_digit());
    numbers.flat_map(|at| extremes.map(|number| with(at, number).concat())).collect()
}

#[test]
fn no_seed_and_no_damage_to_one_shows_a_fault() {
    // The engine would catch a provider's panic.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Ordering::Relaxed);
        report(panic);
    }));
    let mut random = fastrand::Rng::with_seed(1);
    for (name, target) in TARGETS {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let scratch = &Scratch::new(directory.path());
        for seed in seeds(name) {
            let variants = (0..VARIANTS_OF_A_SEED).map(|_| damaged(&seed, &mut random));
            for bytes in [seed.clone()].into_iter().chain(variants).chain(with_extreme_numbers(&seed)) {
                let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| target(&Input { body: &bytes, scratch })));
                assert_eq!(PANICS.load(Ordering::Relaxed), 0, "{name} fails on {}", bytes.escape_ascii());
            }
        }
    }
}
