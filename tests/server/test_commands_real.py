"""Enrolment and the commands of runbooks, against the real server."""

import os
import subprocess

from support.agent import Host


def test_enrolment_in_single_steps(tmp_path, puppet_server):
    node = Host(tmp_path, certname="by-hand.example")
    request, certificate = (
        node.state / "ssldir" / it / f"{node.certname}.pem" for it in ("certificate_requests", "certs")
    )
    node.run("ssl", "generate_request", "--keylength=2048", "--server=unused.invalid").expect(0)
    assert "by-hand.example" in subprocess.check_output(["openssl", "req", "-subject", "-in", request], text=True)

    node.run("ssl", "submit_request", *puppet_server.flags).expect(0)
    assert "has not yet been signed" in node.run("ssl", "download_cert", *puppet_server.flags).expect(1).output
    puppet_server.sign(node.certname)
    node.run("ssl", "download_cert", *puppet_server.flags).expect(0)
    assert certificate.exists() and not request.exists()
    node.run("ssl", "verify").expect(0)
    assert "conflict on the server" in node.run("ssl", "submit_request", *puppet_server.flags).expect(1).output


def test_facts_are_uploaded_and_a_catalog_is_downloaded_without_a_run(tmp_path, puppet_server):
    node = Host(tmp_path, certname="steps.test")
    flags = (*puppet_server.flags, "--environment=steps")
    puppet_server.environment("steps", f"file {{ '{node.files}/a': content => $facts['kernel'] }}")
    node.run("ssl", "submit_request", *flags).expect(0)
    node.run("facts", "upload", *flags, env=os.environ | {"FACTER_rack": "r7"}).expect(0)
    assert puppet_server.facts(node.certname)["rack"] == "r7"

    saved = node.run("catalog", "download", *flags).expect(0).output.split()[-1]
    assert list(node.files.iterdir()) == [] and puppet_server.reports(node.certname) == []
    node.run("apply", "--catalog", saved).expect(0)
    assert (node.files / "a").read_text() == "Linux"
