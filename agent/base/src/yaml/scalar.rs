//! The type that Ruby gives to a scalar without quotes.

use serde_json::Value;

/// The value of a plain scalar, or `None` if it is a string.
pub fn typed(text: &str) -> Option<Value> {
    let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is(&["", "~", "null"]) {
        Some(Value::Null)
    } else if is(&["yes", "true", "on"]) {
        Some(Value::Bool(true))
    } else if is(&["no", "false", "off"]) {
        Some(Value::Bool(false))
    } else {
        number(text)
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    if unsigned.contains('.') {
        return float(unsigned).filter(|number| number.is_finite()).map(|number| (number * f64::from(sign)).into());
    }
    let magnitude = if unsigned.contains(':') { base_60(unsigned) } else { integer(unsigned) }?;
    serde_json::Number::from_i128(i128::from(magnitude) * i128::from(sign)).map(Value::Number)
}

fn integer(text: &str) -> Option<u64> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'b', ..] => (2, &text[2..]),
        [b'0', b'x', ..] => (16, &text[2..]),
        [b'0', _, ..] => (8, text),
        _ if text.split([',', '_']).any(str::is_empty) => return None,
        _ => (10, text),
    };
    let digits = digits.replace([',', '_'], "");
    u64::from_str_radix(&digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// Hours, minutes and perhaps seconds, as seconds.
fn base_60(text: &str) -> Option<u64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let sixtieths = |part: &str| part.parse::<u64>().ok().filter(|&n| n < 60 && part.len() <= 2 && all_digits(part));
    let hours: u64 = hours.replace('_', "").parse().ok()?;
    hours.checked_mul(3600)?.checked_add(sixtieths(minutes)? * 60 + sixtieths(seconds)?)
}

fn float(text: &str) -> Option<f64> {
    let (whole, rest) = text.split_once('.')?;
    let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
    let whole = whole.replace([',', '_'], "");
    let valid = all_digits(&whole) && all_digits(fraction) && exponent.starts_with(['-', '+']);
    format!("{whole}.{fraction}e{exponent}").parse().ok().filter(|_| valid)
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
