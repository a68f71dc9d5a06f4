"""Fails if modules of one crate import each other in a circle. A module and its own descendants may."""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"^\s*(pub(?:\([a-z]+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def module_of(source: Path, root: Path) -> Module:
    parts = source.relative_to(root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts


def expand(tree: str) -> Iterator[Module]:
    """Each path of a `use`, such as `a::{b, c::{d, e}}`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            if token == "}":
                prefixes.pop()
        path = () if token in "{,}" else (*path, token)


def absolute(path: Module, inside: Module) -> Module:
    for part in path:
        if part == "crate":
            inside = ()
        elif part == "super":
            inside = inside[:-1]
        elif part != "self":
            inside = (*inside, part)
    return inside


class Crate:
    def __init__(self, root: Path) -> None:
        sources = {module_of(source, root): source.read_text() for source in root.rglob("*.rs")}
        self.code = {
            module: re.sub(r"//.*", "", text.split("#[cfg(test)]\nmod tests {")[0]) for module, text in sources.items()
        }
        self.imports = {module: list(self.paths_in(module)) for module in self.code}

    def paths_in(self, module: Module) -> Iterator[Module]:
        for _, tree in USE.findall(self.code[module]):
            for path in expand(tree):
                if path[0] in ("crate", "super", "self") or (*module, path[0]) in self.code:
                    yield absolute(path, module)
        for inline in INLINE_PATH.findall(USE.sub("", self.code[module])):
            yield absolute(tuple(inline.split("::")), module)

    def home_of(self, path: Module) -> Module:
        """The module that defines what the path names, through any re-exports."""
        module = path
        while module not in self.code:
            module = module[:-1]
        name = path[len(module) : len(module) + 1]
        onward = [other for other in self.imports[module] if other[-1:] == name and other != module + name]
        return self.home_of(onward[0]) if onward else module

    def circle(self) -> list[Module]:
        order: TopologicalSorter[Module] = TopologicalSorter()
        for module, paths in self.imports.items():
            for used in map(self.home_of, paths):
                # The edge is between the two ancestors that are siblings.
                for depth, (own, other) in enumerate(zip(module, used, strict=False), 1):
                    if own != other:
                        order.add(used[:depth], module[:depth])
                        break
        try:
            order.prepare()
        except CycleError as error:
            return list(error.args[1])
        return []


def main() -> int:
    status = 0
    for library in subprocess.check_output(["git", "ls-files", "*/src/lib.rs"], text=True).split():
        root = Path(library).parent
        if circle := Crate(root).circle():
            print(f"{root}: import circle:", " -> ".join("::".join(module) for module in circle))
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
