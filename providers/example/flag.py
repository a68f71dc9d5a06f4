#!/usr/bin/env python3
"""An outside provider for the type `flag`: a file that holds one word. See docs/providers.md."""

import json
import os
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def path_of(resource: Json) -> Path:
    parameters = resource["parameters"]
    return Path(parameters["folder"], parameters.get("name", resource["title"]))


def plan(resource: Json) -> Json:
    """Only looks. Under --noop, this is all that is asked."""
    path = path_of(resource)
    current = "present" if path.exists() else "absent"
    wanted = resource["parameters"].get("ensure", "present")
    word = resource["parameters"].get("word", "")
    if current != wanted:
        changes = [{"property": "ensure", "previous": current, "desired": wanted}]
    elif wanted == "present" and path.read_text() != word:
        changes = [{"property": "word", "previous": path.read_text(), "desired": word}]
    else:
        changes = []
    return {"changes": changes, "step": word if wanted == "present" else None}


def apply(resource: Json, word: str | None) -> None:
    path = path_of(resource)
    if word is None:
        path.unlink()
    else:
        staged = path.with_name(f".{path.name}.new")
        staged.write_text(word)
        os.replace(staged, path)


def answer(request: Json) -> object:
    match request["op"]:
        case "hello":
            return {"protocol": 1}
        case "describe":
            return {"properties": ["ensure", "word"], "parameters": ["folder"], "operations": ["relations"]}
        case "relations":
            return [{"relationship": "require", "type": "File", "title": request["resource"]["parameters"]["folder"]}]
        case "plan":
            return plan(request["resource"])
        case "apply":
            apply(request["resource"], request["step"])
            return None
    raise ValueError(f"unknown request {request['op']}")


for line in sys.stdin:
    try:
        reply = {"result": answer(json.loads(line))}
    except (OSError, KeyError, ValueError) as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(reply), flush=True)
