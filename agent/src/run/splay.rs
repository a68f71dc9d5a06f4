//! The wait that spreads a fleet's runs.

use std::time::Duration;

use ragent_base::log;
use ragent_config::Settings;

/// How long to wait before the first run, which it announces.
pub fn splay(settings: &Settings) -> Duration {
    if !settings.splay {
        return Duration::ZERO;
    }
    let delay = delay_of(&settings.certname, settings.splaylimit);
    log::info!("Sleeping for {} seconds (splay is enabled)", delay.as_secs());
    delay
}

/// A host's wait: whole seconds up to `limit`, always the same, and even across a fleet.
pub fn delay_of(certname: &str, limit: Duration) -> Duration {
    // FNV-1a, and then SplitMix64's finish to part names such as web1 and web2. An upgrade must not change this.
    let mut hash = certname
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^= hash >> 31;
    Duration::from_secs(((u128::from(hash) * (u128::from(limit.as_secs()) + 1)) >> 64) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn splay_is_fixed_for_a_host_and_even_across_a_fleet() {
        assert_eq!(delay_of("node.test", at(1800)), at(211));
        assert_eq!(delay_of("node.test", at(0)), at(0));
        let mut by_minute = [0; 30];
        for n in 0..3000 {
            by_minute[delay_of(&format!("web{n}.test"), at(1799)).as_secs() as usize / 60] += 1;
        }
        assert!(by_minute.iter().all(|hosts| (70..130).contains(hosts)), "{by_minute:?}");
    }
}
