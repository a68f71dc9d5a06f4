"""Compares ragent's facts with Facter's."""

import re

# These change from one moment to the next, so only their types are compared.
VOLATILE = re.compile(
    r"""load_averages/.* | system_uptime/.* | uptime(_days|_hours|_seconds)?
    | (memory/(system|swap) | mountpoints/.*)/((available|used)(_bytes)?|capacity)
    | (memory|swap)free(_mb)? | processors/speed""",
    re.VERBOSE,
)


def differences(facter, ragent):
    """One line for each fact that only one of them has, or that they give with another type or value."""
    return list(_compare(facter, ragent, ""))


def _compare(theirs, ours, path):
    # Puppet sends Facter's nulls as empty strings.
    theirs = "" if theirs is None else theirs
    if type(theirs) is not type(ours):
        yield f"{path}: Facter has {theirs!r}, ragent has {ours!r} of another type"
    elif isinstance(theirs, dict):
        for key, value in theirs.items():
            child = f"{path}/{key}" if path else key
            if key in ours:
                yield from _compare(value, ours[key], child)
            else:
                yield f"{child}: Facter has {value!r}, ragent has nothing"
        for key in sorted(ours.keys() - theirs.keys()):
            yield f"{path}/{key}".lstrip("/") + f": Facter has nothing, ragent has {ours[key]!r}"
    elif isinstance(theirs, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _compare(*pair, f"{path}/{index}")
    elif theirs != ours and not VOLATILE.fullmatch(path):
        yield f"{path}: Facter has {theirs!r}, ragent has {ours!r}"
