//! tests/with_puppet/test_normal_form.py compares the normal form with Ruby's own parser.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::normal_form;

fn form(source: &str) -> Option<String> {
    normal_form(source.as_bytes())
}

#[test]
fn comments_documentation_and_layout_do_not_count() {
    let pairs = [
        ("a = 1\nb\n", "# one\n\n  a   =  1 # two\r\n=begin\nc\n=end x\n\tb"),
        ("f(a, [1, 2], { b => c })", "f(\n  a,\n  [1,2],\n  {b=>c}\n)"),
        ("a.b&.c.d", "a.\n  b # why\n  &.c\n  .d"),
        ("a = b && c ? d + e : f", "a=\n b&&\n c ?\n d +\n e :\n f"),
        ("each { |a| b }", "each{|a|\n  b\n}"),
        ("raise A, 'b' if c", "raise A, \\\n 'b' \\\n if c"),
        ("desc 'a'\n@doc = \"b\"\nc", "desc <<-END\n# \\= '\n  END\n@doc = <<~'X'\n#{y}\nX\nc"),
        ("a(<<-X)\n b\nX\n", "a( <<-X ) # c\n b\n   X\n"),
        ("a\nb\n", "a\n\n# encoding: binary\nb"),
    ];
    for (one, other) in pairs {
        assert!(form(one).is_some(), "{one:?}");
        assert_eq!(form(one), form(other), "{other:?}");
    }
}

#[test]
fn what_can_change_behaviour_counts() {
    let pairs = [
        ("# frozen_string_literal: true\na", "a"),
        ("# frozen_string_literal: true\na", "# frozen_string_literal: false\na"),
        ("a\nb", "a b"),
        ("a -1", "a - 1"),
        ("a *b", "a * b"),
        ("a[1]", "a [1]"),
        ("a(1).b", "a (1).b"),
        ("a\n(1)", "a (1)"),
        ("a::B", "a ::B"),
        ("a\n+ b", "a +\nb"),
        ("return\n1", "return 1"),
        ("a b:\nc", "a b: c"),
        ("def a=(b) c end", "def a = (b) c end"),
        ("def A::b=(c) d end", "def A::b = (c) d end"),
        ("[:a=, 1]", "[:a = , 1]"),
        ("1.5", "1 .a"),
        ("'a # b'", "'a # c'"),
        ("'a\n\nb'", "'a\nb'"),
        ("'\\' # a'", "'\\' # b'"),
        ("\"#{'\"'} # a\"", "\"#{'\"'} # b\""),
        ("a = /' # b/", "a = /' # c/"),
        ("a = / b/", "a = /  b/"),
        ("def a() / # b/ end", "def a() / # c/ end"),
        ("%w[a [b] # c\n]", "%w[a [b] # d\n]"),
        ("%r{\\} # a}x", "%r{\\} # b}x"),
        ("a = <<X\n# b\nX\n", "a = <<X\n# c\nX\n"),
        ("a = <<X\n X\n# b\nX\n", "a = <<X\n X\n# c\nX\n"),
        ("a(<<X, <<Y)\nX\n# b\nY\n", "a(<<X, <<Y)\nX\n# c\nY\n"),
        ("a = <<-X\n b\nX\n", "a = <<~X\n b\nX\n"),
        ("desc \"#{a}\"", "desc \"#{b}\""),
        ("desc <<X\n#{a}\nX\n", "desc <<X\n#{b}\nX\n"),
        ("desc \"\\u{a}\"", "desc \"\\u{z}\""),
        ("@doc = `a`", "@doc = `b`"),
        ("a = desc 'b'", "a = desc 'c'"),
        ("@docs = 'a'", "@docs = 'b'"),
    ];
    for (one, other) in pairs {
        assert!(form(one).is_some() && form(other).is_some(), "{one:?} or {other:?}");
        assert_ne!(form(one), form(other), "{one:?}");
    }
}

#[test]
fn what_is_in_doubt_has_no_normal_form() {
    let sources = [
        "# encoding: binary\na",
        "#!/usr/bin/ruby\n# vim: fileencoding=latin1\na",
        "# -*- Frozen-String-Literal: true -*-\na",
        "a\n# frozen_string_literal: true\n",
        "# shareable_constant_value: literal\nA = []",
        "a\n__END__\nb",
        "__LINE__",
        "\"#{__LINE__}\"",
        "a /b # c/",
        "a %w[b]",
        "a <<B\nB\n",
        "desc = 1\ndesc <<B\nB\n",
        "a ?# b",
        "a -# b\n1",
        "a\n\n.b",
        "a\n\n|| b",
        "a (b\n\n)",
        "a(<<X, 'b\nX\n')",
        "a = <<X\nb\\\nX\nX\n",
        "a = <<X\n#{\nX\n}\nX\n",
        "\"#$\" # a\"",
        "\"\\c\" # a\"",
        "a = % b ",
        "a ? b :c=/ # d/",
        "def ==\nb\nend",
        "alias a= b=",
        "a\0b",
        "a\rb",
        "\u{feff}a",
        "a = 'b",
        "a(]",
        "=begin\na",
    ];
    for source in sources {
        assert_eq!(form(source), None, "{source:?}");
    }
    assert_eq!(normal_form(b"# \xff\na"), None);
    assert_eq!(form(&"\"#{".repeat(100_000)), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_normal_form_is_its_own(
        source in r#"(a|X|é|1|if|def|desc|@doc|<<-?X|#\{|=begin|=end|\r?\n| | |[-=.,:;?%/\\#'"(){}|&$]){0,12}"#,
    ) {
        if let Some(again) = form(&source).and_then(|normal| Some((form(&normal)?, normal))) {
            prop_assert_eq!(again.0, again.1);
        }
    }
}
