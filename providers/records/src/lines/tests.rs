//! Tests of the line editor, and random edits for the tests of its indexes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

fn any_file() -> impl Strategy<Value = Vec<u8>> {
    let awkward: &[&[u8]] = &[b"\n", b"\r\n", b"\r", BOM, b"\xf4\x8f\xba\x80", b"\xf4\x8f\xb8\x8a", b"\xc3\xa9"];
    let piece =
        prop_oneof![prop::sample::select(awkward).prop_map(<[u8]>::to_vec), prop::collection::vec(any::<u8>(), 0..6)];
    prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

pub fn edited(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut document = Document::parse(bytes);
    document.edit(edits).unwrap();
    document.print()
}

/// Replacements, removals and insertions at any place, of lines that match `pattern`.
pub fn any_edits(pattern: &'static str) -> impl Strategy<Value = Vec<(u8, prop::sample::Index, String)>> {
    prop::collection::vec((0..4_u8, any::<prop::sample::Index>(), pattern), 0..30)
}

pub fn make(document: &mut Document, (kind, pick, text): &(u8, prop::sample::Index, String)) {
    let numbers = [document.numbers(), vec![END]].concat();
    let edit = match (kind, *pick.get(&numbers)) {
        (0, number) if number != END => Edit::Remove(number),
        (1, number) if number != END => Edit::Replace(number, text.clone()),
        (_, number) => Edit::Insert(number, text.clone()),
    };
    document.edit(&[edit]).unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn parse_then_print_is_the_identity(bytes in any_file()) {
        prop_assert_eq!(Document::parse(&bytes).print(), bytes);
    }

    #[test]
    fn an_edit_touches_only_its_line(bytes in any_file(), pick in any::<prop::sample::Index>()) {
        let document = Document::parse(&bytes);
        prop_assume!(!document.is_empty());
        let number = pick.index(document.lines.len());
        let mark = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let lines: Vec<_> = bytes[mark..].split_inclusive(|byte| *byte == b'\n').collect();
        let above = [&bytes[..mark], &lines[..number].concat()].concat();
        let below = lines[number + 1..].concat();
        let between = |edit| {
            let printed = edited(&bytes, &[edit]);
            printed.strip_prefix(&above[..]).and_then(|rest| rest.strip_suffix(&below[..])).map(<[u8]>::to_vec)
        };
        prop_assert_eq!(between(Edit::Remove(number)), Some(Vec::new()));
        let replaced = between(Edit::Replace(number, "new".into())).unwrap();
        prop_assert!(replaced == b"new\n" || replaced == b"new\r\n");
        let inserted = [b"new", document.new_ending.as_bytes(), lines[number]].concat();
        prop_assert_eq!(between(Edit::Insert(number, "new".into())), Some(inserted));
    }

    #[test]
    fn an_appended_line_stands_alone(bytes in any_file()) {
        let count = Document::parse(&bytes).lines.len();
        let printed = edited(&bytes, &[Edit::append("new")]);
        let after = Document::parse(&printed);
        prop_assert!(printed.starts_with(&bytes));
        prop_assert_eq!(after.lines.len(), count + 1);
        prop_assert_eq!(after.text(count), "new");
    }
}

#[test]
fn ranks_keep_the_order_when_a_gap_runs_out() {
    let mut document = Document::parse(b"a\nb\n");
    for _ in 0..300 {
        let numbers = document.numbers();
        document.edit(&[Edit::Insert(numbers[numbers.len() / 2], "c".into())]).unwrap();
        let ranks: Vec<_> = document.numbered().map(|(number, _)| document.rank(number)).collect();
        assert!(ranks.is_sorted_by(|one, next| one < next));
    }
}

#[test]
fn refuses_a_line_break_and_two_edits_of_one_line() {
    let mut document = Document::parse(b"a\n");
    assert!(document.edit(&[Edit::append("b"), Edit::append("b\nc")]).is_err());
    assert!(document.edit(&[Edit::Remove(0), Edit::Replace(0, "b".into())]).is_err());
    assert_eq!(document.print(), b"a\n");
}

#[test]
fn new_lines_end_in_crlf_only_where_all_others_do() {
    assert_eq!(edited(b"a\r\nb", &[Edit::append("c")]), b"a\r\nb\r\nc\r\n");
    assert_eq!(edited(b"a\r\nb\n", &[Edit::append("c")]), b"a\r\nb\nc\n");
}
