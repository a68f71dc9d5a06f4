//! The quick form of fuzzing: each target's seeds, and seeded damage to them.

use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering};

use ragent_fuzz::{Input, TARGETS, seeds};

const VARIANTS_OF_A_SEED: usize = 50;

static PANICS: AtomicUsize = AtomicUsize::new(0);

fn damaged(seed: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    let (at, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
    match random.u8(..4) {
        0 => bytes[at] = random.u8(..),
        1 => bytes.insert(at, seed[other]),
        2 => drop(bytes.remove(at)),
        _ => bytes.truncate(at),
    }
    bytes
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
        let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
        for seed in seeds(name) {
            let variants = (0..VARIANTS_OF_A_SEED).map(|_| damaged(&seed, &mut random));
            for bytes in [seed.clone()].into_iter().chain(variants) {
                let _ = panic::catch_unwind(|| Input::new(&bytes, scratch.path()).iter().for_each(target));
                assert_eq!(PANICS.load(Ordering::Relaxed), 0, "{name} fails on {}", bytes.escape_ascii());
            }
        }
    }
}
