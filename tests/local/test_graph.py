"""An automatic edge never makes a cycle, and a real cycle is explained."""

import json
import subprocess

from support.agent import needs, res
from support.files import names
from support.scenarios import create_files

LATE = (res("Stage", "late", within=None, require="Stage[main]"), res("Class", "Late", within="Stage[late]"))


def test_a_tidy_and_its_directory_in_different_stages_make_no_cycle(host):
    cron = host.files / "cron.d"
    create_files(cron, "stray", "job")
    resources = (
        *LATE,
        res("Tidy", cron, recurse=1, matches="*"),
        res("File", cron, within="Class[Late]", ensure="directory"),
        res("File", cron / "job", within="Class[Late]", content="new"),
    )
    run = host.apply(*resources).expect(2)
    assert run.output.count("Skipping automatic relationship") == 1
    assert names(cron) == {"job"}
    host.apply(*resources).expect(0)


def test_overlapping_tidies_make_no_cycle(host):
    create_files(host.files, "logs/old/a", "logs/b")
    host.apply(
        *LATE,
        res("Tidy", host.files / "logs/old", within="Class[Late]", recurse=True),
        res("Tidy", host.files / "logs", recurse=True, rmdirs=True),
    ).expect(2)
    assert names(host.files) == {"logs", "logs/old"}


def test_a_declared_order_beats_an_automatic_edge(host):
    directory = host.files
    script = directory / "script"
    create_files(directory, "script", text="#!/bin/sh\necho old\n", mode=0o755)
    run = host.apply(
        res("File", script, content="#!/bin/sh\necho new\n", require="Notify[between]"),
        res("Notify", "between", require="Exec[run]"),
        res("Exec", "run", command=str(script), logoutput=True),
    ).expect(2)
    assert "returns: old" in run.output
    assert f"File[{script}] -> Exec[run] (autorequire), which would close a cycle" in run.output


def test_a_cycle_of_automatic_edges_alone_is_broken(host):
    one, two, directory = host.files / "one", host.files / "two", host.files / "directory"
    links = res("File", one, ensure="link", target=two), res("File", two, ensure="link", target=one)
    (host.files / "directory").mkdir()
    into_itself = (
        res("File", directory, ensure="link", target=directory / "x"),
        res("File", directory / "x", ensure="absent"),
    )
    host.apply(*links, *into_itself, flags=["--noop"]).expect(0)
    host.apply(*links).expect(2)
    assert one.is_symlink() and two.is_symlink()


def test_automatic_edges_that_close_no_cycle_still_hold(host):
    deep = [res("File", host.files / path, ensure="directory") for path in ("a/b/c", "a/b", "a")]
    host.apply(*deep).expect(2)
    assert (host.files / "a/b/c").is_dir()


def test_a_real_cycle_is_printed_edge_by_edge_and_nothing_is_applied(host):
    run = host.apply(
        *LATE,
        res("Notify", "early", require="Notify[late]"),
        res("Notify", "late", within="Class[Late]"),
        res("File", host.files / "bystander", ensure="file"),
    ).expect(1)
    lines = [line.strip() for line in run.output.splitlines() if " -> " in line]
    at = " (file: /code/site.pp, line: {})".format
    assert lines == [
        "Notify[early] -> the end of Class[Main]: containment of Notify[early]" + at(3),
        "the end of Class[Main] -> the end of Stage[main]: stage of Class[Main]",
        "the end of Stage[main] -> the start of Stage[late]: require on Stage[late]" + at(1),
        "the start of Stage[late] -> the start of Class[Late]: stage of Class[Late]" + at(2),
        "the start of Class[Late] -> Notify[late]: containment of Notify[late]" + at(4),
        "Notify[late] -> Notify[early]: require on Notify[early]" + at(3),
    ]
    assert not names(host.files)
    assert host.report()["status"] == "failed"


def test_every_cycle_is_reported_even_one_of_a_single_resource(host):
    pair = res("Notify", "a", before="Notify[b]"), res("Notify", "b", notify="Notify[a]")
    assert "2 dependency cycles" in host.apply(*pair, res("Notify", "c", require="Notify[c]")).expect(1).output


@needs("dot")
def test_graphviz_reads_the_graphs_even_of_a_cycle(host):
    title = 'a "quoted"\nline\\'
    cycle = res("Notify", title, require="Notify[b]"), res("Notify", "b", require=f"Notify[{title}]")
    host.apply(*cycle, flags=["--graph"]).expect(1)
    for name in ("resources", "relationships", "expanded_relationships"):
        plain = subprocess.check_output(["dot", "-Tplain", host.state / f"vardir/state/graphs/{name}.dot"], text=True)
        assert plain.count(" require ") == (0 if name == "resources" else 2)
        assert "quoted" in plain


def drawn(host, *resources, flags, name="relationships"):
    """The edges that Graphviz finds, with their labels, styles and colours."""
    host.apply(*resources, flags=["--noop", *flags])
    graph = json.loads(subprocess.check_output(["dot", "-Tjson0", host.state / f"vardir/state/graphs/{name}.dot"]))
    nodes = [node["name"] for node in graph.get("objects", [])]
    look = "label", "style", "color"
    return {(nodes[it["tail"]], nodes[it["head"]], *filter(None, map(it.get, look))) for it in graph.get("edges", [])}


@needs("dot")
def test_a_graph_is_cut_down_to_a_neighbourhood(host):
    chain = [res("Notify", f"{n}", require=f"Notify[{n - 1}]" if n else None) for n in range(7)]
    inner = res("Class", "Inner", within="Stage[main]", notify="Notify[6]"), res("Notify", "in", within="Class[Inner]")

    def around(reference, *flags):
        return drawn(host, *chain, *inner, flags=["--graph-around", reference, *flags])

    assert around("Notify[3]") == {("Notify[2]", "Notify[3]", "require"), ("Notify[3]", "Notify[4]", "require")}
    assert len(around("Notify[3]", "--graph-depth", "2")) == 4
    assert around("Notify[in]") == {("Class[Inner]", "Notify[6]", "notify")}
    assert "there is no Notify[9]" in host.apply(*chain, flags=["--graph-around", "Notify[9]"]).expect(2).output


@needs("dot")
def test_a_graph_is_cut_down_to_its_cycles(host):
    pair = res("Notify", "a", before="Notify[b]"), res("Notify", "b", notify="Notify[a]")
    after = res("Notify", "c", require="Notify[b]")
    assert drawn(host, *pair, after, flags=["--graph-cycles"], name="expanded_relationships") == {
        ("Notify[a]", "Notify[b]", "before", "red"),
        ("Notify[b]", "Notify[a]", "notify", "red"),
    }


@needs("dot")
def test_automatic_edges_are_drawn_apart_even_when_dropped(host):
    directory, a, b = (f"File[{host.files}{name}]" for name in ("", "/a", "/b"))
    files = res("File", host.files), res("File", host.files / "a"), res("File", host.files / "b", before=directory)
    assert drawn(host, *files, flags=["--graph"]) == {
        (directory, a, "autorequire", "dashed"),
        (directory, b, "autorequire (dropped)", "dotted"),
        (b, directory, "before"),
    }
