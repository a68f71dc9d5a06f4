//! Quantities as Facter words them.

pub(super) fn bytes(count: u64) -> String {
    if count < 1024 {
        return format!("{count} bytes");
    }
    let mut size = count as f64 / 1024.0;
    for unit in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if hundredths(size) < 1024.0 {
            return format!("{:.2} {unit}", hundredths(size));
        }
        size /= 1024.0;
    }
    format!("{:.2} EiB", hundredths(size))
}

pub(super) fn megahertz(speed: u32) -> String {
    match speed {
        ..1000 => format!("{speed}.00 MHz"),
        _ => format!("{:.2} GHz", (f64::from(speed) / 10.0).round() / 100.0),
    }
}

pub(super) fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", part as f64 / whole as f64 * 100.0)
}

/// Halves round up, which formatting alone would not do.
fn hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_as_facter_rounds() {
        let sizes = [0, 1023, 1024, 1152, (1 << 20) - 1, 274_877_906_944, u64::MAX].map(bytes);
        assert_eq!(sizes, ["0 bytes", "1023 bytes", "1.00 KiB", "1.13 KiB", "1.00 MiB", "256.00 GiB", "16.00 EiB"]);
        assert_eq!([800, 2445, 2999].map(megahertz), ["800.00 MHz", "2.45 GHz", "3.00 GHz"]);
    }
}
