use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ragent_base::yaml::to_yaml;
use serde_json::{Value, json};

use crate::yaml::read;

const TRICKY_TEXT: &str = "[ab0-9:,._#'\"\\\\ \n\t\u{85}é~<&*!|\\[{-]{0,8}|yes|null|0x1f|1e\\+3|\\PC{0,6}";

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        TRICKY_TEXT.prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        let key = TRICKY_TEXT.prop_filter("the merge key", |key| key != "<<");
        let hash = prop::collection::vec((key, inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), hash]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(value in values()) {
        let text = to_yaml(&(&value).into());
        prop_assert_eq!(read(&text).unwrap(), value, "{}", text);
    }

    #[test]
    fn any_text_is_read_or_refused_in_words(text in "[a0-9x:,.+ \n&*!\\[\\]{}<?-]{0,24}") {
        if let Err(error) = read(&text) {
            let message = format!("{error:#}");
            prop_assert!(message.contains("line"), "{}", message);
        }
    }
}

#[test]
fn tags_symbols_and_later_documents() {
    let value = read(":name: :web\nzip: !!str 010\nport: !!int '80'\n---\nignored: [").unwrap();
    assert_eq!(value, json!({"name": "web", "zip": "010", "port": 80}));
}

#[test]
fn runaway_documents_are_refused() {
    let error = |text: &str| format!("{:#}", read(text).unwrap_err());
    assert!(error(&"- ".repeat(5000)).contains("line 1"));
    assert!(error("a: &a [*a]").contains("line 1"));
    let chain: String = (1..200).map(|level| format!("- &k{level} [*k{}]\n", level - 1)).collect();
    assert!(error(&format!("- &k0 x\n{chain}")).contains("nested too deeply"));
    let mut bomb = format!("k0: &k0 {}\n", "x".repeat(1 << 20));
    for level in 1..9 {
        bomb += &format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(9));
    }
    assert!(error(&bomb).contains("too large"));
}
