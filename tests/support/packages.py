"""Builds small Debian and rpm packages, and repositories of them.

dnf 4 and rpm are Debian 12's builds, and dnf5 is forky's. yum 3 is not tested: a script gives dnf its two known limits.
"""

import subprocess

import yaml


def build_deb(host, name, version, fields="", postinst=None, templates=None, architecture="all", directory="/srv/shop"):
    """The package's one file is the configuration file /etc/NAME.conf, which holds the version."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMaintainer: nobody\n{fields}"
    host.write("/tmp/deb/DEBIAN/control", f"{control}Description: for tests\n")
    host.write("/tmp/deb/DEBIAN/conffiles", f"/etc/{name}.conf\n")
    host.write(f"/tmp/deb/etc/{name}.conf", f"{version}\n")
    if postinst:
        host.write("/tmp/deb/DEBIAN/postinst", f"#!/bin/sh -e\n{postinst}\n", "755")
    if templates:
        host.write("/tmp/deb/DEBIAN/templates", templates)
    host.sh(f"mkdir -p {directory}; dpkg-deb -Znone --build /tmp/deb {directory}; rm -r /tmp/deb")


def publish_debs(host, directory="/srv/shop"):
    index = subprocess.check_output(["apt-ftparchive", "packages", "."], cwd=host.root / directory.lstrip("/"))
    host.write(f"{directory}/Packages", index)
    host.sh(f"echo 'deb [trusted=yes] file:{directory} ./' >>/etc/apt/sources.list; apt-get update")


def build_rpm(host, name, version, fields="", directory="/srv/shop", architecture="noarch"):
    """The package's one file is /opt/NAME-VERSION."""
    spec = f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: for tests\nLicense: none\n"
    spec += f"{fields}%description\n%install\ninstall -D /dev/null %{{buildroot}}/opt/{name}-{version}\n"
    host.write("/tmp/rpm/spec", f"{spec}%files\n/opt/{name}-{version}\n")
    work = host.root / "tmp/rpm"
    places = {"_topdir": work, "_dbpath": work / "db", "_tmppath": work, "_rpmdir": host.root / directory.lstrip("/")}
    places |= {"__os_install_post": "%{nil}", "_build_name_fmt": "%%{NAME}-%%{VERSION}.rpm"}
    defines = [f"--define={key} {value}" for key, value in places.items()]
    subprocess.run(
        ["rpmbuild", "--quiet", "-bb", "--target", architecture, *defines, work / "spec"],
        check=True,
        stdout=subprocess.DEVNULL,
    )


def configure_dnf(host):
    host.sh("mkdir -p /etc/dnf/vars")
    # Debian's rpm keeps a database for each user; Red Hat's has this one.
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n%_pkgverify_level digest\n")
    settings = "reposdir=/etc/yum.repos.d\ninstallonlypkgs=kern\nplugins=0\nmodule_platform_id=platform:el8\n"
    host.write("/etc/dnf/dnf.conf", f"[main]\n{settings}")


def publish_rpms(host, name, enabled=True):
    subprocess.run(["createrepo_c", "--quiet", host.root / "srv" / name], check=True)
    section = f"[{name}]\nname={name}\nbaseurl=file:///srv/{name}\ngpgcheck=0\nenabled={int(enabled)}\n"
    host.write(f"/etc/yum.repos.d/{name}.repo", section)


def publish_modules(host, name, modules, defaults):
    """`modules` has the profiles of each (module, stream), which holds the rpms MODULE and MODULE-tools."""
    documents = []
    for (module, stream), profiles in modules.items():
        packages = [module, f"{module}-tools"]
        for package in packages:
            build_rpm(host, package, stream, f"ModularityLabel: {module}:{stream}:1:c\n", f"/srv/{name}")
        data = {"name": module, "stream": stream, "version": 1, "context": "c", "arch": "x86_64"}
        data |= {"summary": "for tests", "description": "for tests", "license": {"module": ["MIT"]}}
        data["profiles"] = {profile: {"rpms": rpms} for profile, rpms in profiles.items()}
        data["artifacts"] = {"rpms": [f"{package}-0:{stream}-1.noarch" for package in packages]}
        documents.append({"document": "modulemd", "version": 2, "data": data})
    documents += [{"document": "modulemd-defaults", "version": 1, "data": data} for data in defaults]
    host.write(f"/srv/{name}/modules.yaml", yaml.safe_dump_all(documents, explicit_start=True, sort_keys=False))
    publish_rpms(host, name)


def commands(run, program):
    """The command lines of `program` in the output of a run with --debug."""
    lines = [line.split("Executing: '", 1)[1] for line in run.output.splitlines() if "Executing: '" in line]
    return [line.removesuffix("'") for line in lines if line.split()[0].endswith(program)]


def transactions(run):
    """The operands of each install with apt, leaving out dry runs and downloads."""
    lines = [line for line in commands(run, "apt-get") if not line.split()[-1].startswith("--")]
    return [line.split(" install ")[1] for line in lines]
