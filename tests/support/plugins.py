"""The module `trial` in tests/modules, whose plugins keep everything in a scratch directory."""

import os
from pathlib import Path

from support.agent import DEBIAN_MODULES, Host, Oracle, module_name

TRIAL = Path(__file__).parents[1] / "modules/trial"
PACKAGED = ["puppetlabs-augeas-core", "puppetlabs-concat", "puppetlabs-inifile", "puppetlabs-stdlib"]


def deferred(function, *arguments):
    return {"__ptype": "Deferred", "name": function, "arguments": list(arguments)}


def sensitive(value):
    return {"__ptype": "Sensitive", "__pvalue": value}


def synced(*libraries):
    """Modules' `lib` directories, as the files of the mock server's plugin mount."""
    files = {}
    for library in libraries:
        for path in library.rglob("*"):
            if path.is_file():
                files[f"plugins/{path.relative_to(library)}"] = path.read_bytes()
    return files


class WithTrial:
    """An agent whose `apply` finds `trial` and some packaged modules."""

    def use(self, files):
        self.files = files
        self.trace = self.state / "trace"
        self.environment = os.environ | {"TRIAL_DIRECTORY": str(files), "TRIAL_TRACE": str(self.trace)}
        self.modules = self.state / "modules"
        self.modules.mkdir(exist_ok=True)
        (self.modules / "trial").symlink_to(TRIAL)
        for name in PACKAGED:
            (self.modules / module_name(name)).symlink_to(DEBIAN_MODULES / name)
        return self

    def run(self, *arguments, **options):
        modules = [f"--modulepath={self.modules}"] if arguments[0] in ("apply", "resource") else []
        return super().run(*arguments, *modules, env=self.environment, **options)

    def failures(self):
        """Each failed resource with its message."""
        failures = {}
        for reference, events in self.events().items():
            for event in events:
                if event["status"] == "failure":
                    failures.setdefault(reference, event["message"])
        return failures

    def skipped(self):
        return {reference for reference, status in self.report()["resource_statuses"].items() if status["skipped"]}


class TrialHost(WithTrial, Host):
    pass


class TrialOracle(WithTrial, Oracle):
    pass
