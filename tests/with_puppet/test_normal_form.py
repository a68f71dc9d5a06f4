"""Plugins are recognised by the normal form of their Ruby. Ruby's own parser says whether that form is sound."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from support import throwaway
from support.agent import DEBIAN_MODULES, MODULE_RELEASES, RAGENT, RELEASES, modules_of

EXAMPLES = Path(RAGENT).parent / "examples"
pytestmark = pytest.mark.skipif(not (EXAMPLES / "known-plugins").exists(), reason="cargo has not built the examples")

# Gives each source's syntax tree without positions and documentation, or null for a syntax error.
TREES = """
require 'digest'
require 'json'
require 'ripper'

def plain?(node)
  node in [:string_literal, [:string_content, *parts]] and parts.all? { |part| part[0] == :@tstring_content }
end

def clean(node)
  return node unless node.is_a?(Array)
  return node[0, 2] if node[0].is_a?(Symbol) && node[0].start_with?('@')
  return :desc if (node in [:command, [_, 'desc', _], [:args_add_block, [text], _]]) && plain?(text)
  return :doc if (node in [:assign, [:var_field, [_, '@doc', _]], text]) && plain?(text)

  node.reject { |child| child == [:void_stmt] }.map { |child| clean(child) }
end

trees = JSON.parse($stdin.read).map do |source|
  tree = Ripper.sexp(source)
  tree && Digest::SHA256.hexdigest(clean(tree).inspect)
end
puts JSON.generate(trees)
"""
GAPS = ["", " ", "  ", "\t", "\n", "\n\n", "\r\n", " # note\n", "\n# note\n", "#\n", " \\\n", "\n=begin\n=end\n"]


def through(command, sources):
    done = subprocess.run(command, input=json.dumps(sources).encode(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def normal_forms(sources):
    return through([EXAMPLES / "ruby-normal-form"], sources)


def with_another_gap(source, chance):
    """At any boundary of a word or mark, be it in code, a comment or a literal."""
    start, end = chance.choice([found.span() for found in re.finditer(r"\s+|\b|(?=[^\w\s])", source)])
    return source[:start] + chance.choice(GAPS) + source[end:]


@pytest.fixture(scope="module")
def plugins():
    paths = sorted(DEBIAN_MODULES.glob("*/lib/**/*.rb"))
    assert len(paths) > 300
    return [path.read_text() for path in paths]


@pytest.mark.parametrize("release", ["bookworm", "forky"])
def test_sources_with_one_normal_form_parse_alike(plugins, release):
    forms = normal_forms(plugins)
    pairs = [(source, form) for source, form in zip(plugins, forms, strict=True) if form]
    assert len(pairs) > 0.8 * len(plugins)

    chance = random.Random(1)
    short = [(source, form) for source, form in pairs if len(source) < 2000]
    originals = chance.choices(short, k=3000)
    # Half are of the form itself, so that fewer changes fall into comments.
    changed = [with_another_gap(chance.choice(pair), chance) for pair in originals]
    outcomes = zip(changed, normal_forms(changed), originals, strict=True)
    alike = [(source, form) for source, form, (_, original) in outcomes if form == original]
    assert 500 < len(alike) < 2500

    pairs += alike
    sources = sorted({source for pair in pairs for source in pair})
    with throwaway.start(release=release) as host:
        trees = dict(zip(sources, through([*host.entrance, "ruby", "-W0", "-e", TREES], sources), strict=True))
    for source, form in pairs:
        assert trees[source] == trees[form], f"{source}\nis not\n{form}"


@pytest.mark.parametrize("modules", [*RELEASES, *sorted(path.name for path in MODULE_RELEASES.glob("*/"))])
def test_the_table_has_the_files_of_the_real_modules(modules):
    """Each under the release that the table gives for it."""
    directories = sorted((DEBIAN_MODULES if modules == "bookworm" else modules_of(modules)).glob("*/metadata.json"))
    command = [EXAMPLES / "known-plugins", *(path.parent for path in directories)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == ""
    lines = (Path(__file__).parents[2] / "agent/base/src/plugins/known.txt").read_text().splitlines()
    table = {line.split()[0]: line.split(maxsplit=4) for line in lines if line and not line.startswith("#")}
    found = [line.split() for line in done.stderr.splitlines()]
    assert found
    for _, fingerprint, path, _, module, version in found:
        _, listed_path, _, listed_module, spans = table[fingerprint]
        assert (path, module) == (listed_path, listed_module)
        ends = [span.split(" to ") for span in spans.split(", ")]
        assert any(numbers(span[0]) <= numbers(version) <= numbers(span[-1]) for span in ends), (path, version)


def numbers(version):
    return [int(number) for number in version.split(".")]
