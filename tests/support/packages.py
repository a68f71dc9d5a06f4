"""Builds small Debian and rpm packages, and repositories of them."""

import subprocess


def build_deb(host, name, version, fields="", postinst=None, templates=None, architecture="all", folder="/srv/shop"):
    """The package's one file is the configuration file /etc/NAME.conf, which holds the version."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMaintainer: nobody\n{fields}"
    host.write("/tmp/deb/DEBIAN/control", f"{control}Description: for tests\n")
    host.write("/tmp/deb/DEBIAN/conffiles", f"/etc/{name}.conf\n")
    host.write(f"/tmp/deb/etc/{name}.conf", f"{version}\n")
    if postinst:
        host.write("/tmp/deb/DEBIAN/postinst", f"#!/bin/sh -e\n{postinst}\n", "755")
    if templates:
        host.write("/tmp/deb/DEBIAN/templates", templates)
    host.sh(f"mkdir -p {folder}; dpkg-deb -Znone --build /tmp/deb {folder}; rm -r /tmp/deb")


def publish_debs(host, folder="/srv/shop"):
    index = subprocess.check_output(["apt-ftparchive", "packages", "."], cwd=host.root / folder.lstrip("/"))
    host.write(f"{folder}/Packages", index)
    host.sh(f"echo 'deb [trusted=yes] file:{folder} ./' >>/etc/apt/sources.list; apt-get update")


def build_rpm(host, name, version, fields="", folder="/srv/shop"):
    """The package's one file is /opt/NAME-VERSION."""
    spec = f"Name: {name}\nVersion: {version}\nRelease: 1\nBuildArch: noarch\nSummary: for tests\nLicense: none\n"
    spec += f"{fields}%description\n%install\ninstall -D /dev/null %{{buildroot}}/opt/{name}-{version}\n"
    host.write("/tmp/rpm/spec", f"{spec}%files\n/opt/{name}-{version}\n")
    work = host.root / "tmp/rpm"
    places = {"_topdir": work, "_dbpath": work / "db", "_tmppath": work, "_rpmdir": host.root / folder.lstrip("/")}
    places |= {"__os_install_post": "%{nil}", "_build_name_fmt": "%%{NAME}-%%{VERSION}.rpm"}
    defines = [f"--define={key} {value}" for key, value in places.items()]
    subprocess.run(["rpmbuild", "--quiet", "-bb", *defines, work / "spec"], check=True)


def publish_rpms(host, name, enabled=True):
    subprocess.run(["createrepo_c", "--quiet", host.root / "srv" / name], check=True)
    section = f"[{name}]\nname={name}\nbaseurl=file:///srv/{name}\ngpgcheck=0\nenabled={int(enabled)}\n"
    host.write(f"/etc/yum.repos.d/{name}.repo", section)


def commands(run, program):
    """The command lines of `program` in the output of a run with --debug."""
    lines = [line.split("Executing: '", 1)[1] for line in run.output.splitlines() if "Executing: '" in line]
    return [line.removesuffix("'") for line in lines if line.split()[0].endswith(program)]
