"""An outside provider may say what to watch."""

import json

import pytest

from support.agent import res
from support.mock_server import eventually
from support.puppet_server import write_files
from support.watching import watching

PROVIDER = """#!/bin/sh
while read -r request; do
  case $request in
    *'"op":"hello"'*) echo '{"result": {"protocol": 1}}' ;;
    *'"op":"describe"'*) echo '{"result": {"operations": ["OPERATION"]}}' ;;
    *'"op":"OPERATION"'*) echo '{"result": ANSWER}' ;;
    *'"op":"plan"'*)
      [ -e MARK ] && echo '{"result": {"changes": []}}' || echo '{"result": {"changes": [{"property": "ensure"}]}}' ;;
    *'"op":"apply"'*) touch MARK; echo '{"result": null}' ;;
    *) echo '{"result": null}' ;;
  esac
done
"""


def install_provider(host, operation, answer):
    script = PROVIDER.replace("OPERATION", operation).replace("ANSWER", json.dumps(answer))
    write_files(host.state / "confdir/providers", {"marker": script.replace("MARK", str(host.files / "mark"))})


@pytest.mark.parametrize(("operation", "answer"), [("watches", [{"attributes": "MARK"}]), ("claims", ["MARK"])])
def test_what_a_provider_names_is_watched(host, mock_server, operation, answer):
    install_provider(host, operation, answer)
    with watching(host, mock_server, res("Marker", "a")) as daemon:
        (host.files / "mark").unlink()
        eventually(daemon.repairs)
        daemon.settle()
        assert (host.files / "mark").exists() and len(daemon.repairs()) == 1


@pytest.mark.parametrize("answer", [[{"content": "relative"}], [{"smell": "MARK"}], 7])
def test_a_bad_answer_costs_only_the_watch(host, mock_server, answer):
    install_provider(host, "watches", answer)
    with watching(host, mock_server, res("Marker", "a")) as daemon:
        assert (host.files / "mark").exists() and "It will not be watched" in daemon.log()
