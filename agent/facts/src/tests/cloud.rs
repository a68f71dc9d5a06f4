use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{Machine, assert_warns};

const QUERIES: &str = "cloud.provider ec2_metadata ec2_userdata gce az_metadata";
const AWS: &[(&str, &str)] = &[("sys_vendor", "Amazon EC2")];
const GOOGLE: &[(&str, &str)] = &[("bios_vendor", "Google")];

type Requests = Arc<Mutex<Vec<String>>>;

/// Ends a reply after which the mock server closes the connection.
const HANG_UP: &str = "<hang up>";

/// A machine whose metadata service is a mock server on loopback. `reply` gets a request's path and its whole head.
fn cloud(dmi: &[(&str, &str)], reply: fn(&str, &str) -> String) -> (Machine, Requests) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut machine = Machine::new();
    machine.dmi(dmi);
    machine.metadata_service = listener.local_addr().ok();
    let requests = Requests::default();
    let log = Arc::clone(&requests);
    thread::spawn(move || {
        // Connections stay open, so a client that waited for the end of the stream would hang.
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let path = head.split(' ').nth(1).unwrap_or_default();
            log.lock().unwrap().push(path.to_owned());
            let reply = reply(path, &head);
            let _ = stream.write_all(reply.trim_end_matches(HANG_UP).as_bytes());
            if !reply.ends_with(HANG_UP) {
                open.push(stream);
            }
        }
    });
    (machine, requests)
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn status(code: u16) -> String {
    format!("HTTP/1.1 {code} No\r\nContent-Length: 0\r\n\r\n")
}

fn ec2(path: &str, _: &str) -> String {
    match path.trim_start_matches("/latest/") {
        "meta-data/" => ok("instance-id\niam/\npublic-keys/\ntags/"),
        "meta-data/instance-id" => ok("i-0abc\n"),
        "meta-data/iam/" => ok("security-credentials/"),
        "meta-data/public-keys/" => ok("0=admin"),
        "meta-data/public-keys/0/" => ok("openssh-key"),
        "meta-data/public-keys/0/openssh-key" => ok("ssh-rsa AAAA"),
        "meta-data/tags/" => ok("cost centre"),
        "meta-data/tags/cost%20centre" => ok("42"),
        "user-data/" => ok("#cloud-config\n"),
        _ => status(404),
    }
}

#[test]
fn ec2_is_read_with_a_token_and_without_its_credentials() {
    let (machine, requests) = cloud(AWS, |path, head| match path {
        "/latest/api/token" if head.starts_with("PUT") && head.contains("Token-Ttl-Seconds: 100") => ok("T0K"),
        _ if head.contains("X-Aws-Ec2-Metadata-Token: T0K") => ec2(path, head),
        _ => status(401),
    });
    let metadata = json!({
        "iam": {}, "instance-id": "i-0abc", "public-keys": {"0": {"openssh-key": "ssh-rsa AAAA"}},
        "tags": {"cost centre": "42"},
    });
    assert_eq!(machine.ask(QUERIES), json!(["aws", metadata, "#cloud-config", "", ""]));
    assert!(!requests.lock().unwrap().iter().any(|path| path.contains("credentials")));
}

#[test]
fn openstack_serves_ec2_metadata_without_a_token() {
    let (machine, _) = cloud(&[("product_name", "OpenStack Nova")], ec2);
    assert_eq!(machine.ask("ec2_metadata.instance-id cloud"), json!(["i-0abc", ""]));
}

#[test]
fn google_in_chunks() {
    let (machine, _) = cloud(GOOGLE, |_, head| {
        let body = r#"{"instance":{"zone":"projects/1/zones/eu-b","networkInterfaces":[{"network":"a/b/default"}]}}"#;
        let chunks: String =
            [&body[..20], &body[20..], ""].map(|part| format!("{:x}\r\n{part}\r\n", part.len())).concat();
        let reply = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}");
        let is_for_google = head.contains("Metadata-Flavor: Google") && head.contains("Host: metadata.google.internal");
        if is_for_google { reply } else { status(403) }
    });
    let expected = json!({"instance": {"networkInterfaces": [{"network": "default"}], "zone": "eu-b"}});
    assert_eq!(machine.ask(QUERIES), json!(["gce", "", "", expected, ""]));
}

#[test]
fn azure() {
    let (machine, _) = cloud(&[("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77")], |_, head| {
        if head.contains("Metadata: true") { ok(r#"{"compute": {"name": "vm1"}}"#) } else { status(400) }
    });
    assert_eq!(machine.ask(QUERIES), json!(["azure", "", "", "", {"compute": {"name": "vm1"}}]));
}

#[test]
fn nothing_is_asked_off_the_cloud_or_when_blocked() {
    for dmi in [[("product_name", "KVM")], [("product_name", "Virtual Machine")], [("product_name", "HVM domU")]] {
        let (machine, requests) = cloud(&dmi, ec2);
        assert_eq!(machine.ask(QUERIES), json!(["", "", "", "", ""]));
        assert!(requests.lock().unwrap().is_empty());
    }
    let (machine, requests) = cloud(AWS, ec2);
    machine.file("/etc/facter/facter.conf", "facts.blocklist = [EC2]");
    assert_eq!(machine.ask(QUERIES), json!(["aws", "", "", "", ""]));
    assert!(requests.lock().unwrap().is_empty());
}

#[test]
fn a_failure_is_named_and_gives_no_half_of_a_tree() {
    let (machine, _) = cloud(AWS, |path, head| if path.ends_with("key") { status(500) } else { ec2(path, head) });
    let facts = machine.gather("ec2_metadata");
    assert_warns(&facts, "/public-keys/0/openssh-key: status 500");
    assert!(facts.values.is_empty());

    assert_warns(&cloud(GOOGLE, |_, _| ok("<html>")).0.gather("gce"), "is not valid JSON");
    assert_warns(&cloud(GOOGLE, |_, _| status(302)).0.gather("gce"), "status 302");
    assert_warns(&cloud(AWS, |_, _| ok("again/")).0.gather("ec2_metadata"), "nested too deeply");
}

#[test]
fn a_silent_service_is_given_up_on() {
    let (mut machine, _) = cloud(GOOGLE, |_, _| String::new());
    machine.options.timeout = Duration::from_secs(1);
    let facts = machine.gather("gce");
    assert_warns(&facts, "Facts: gce: ");
    assert!(facts.values.is_empty());
}

#[test]
fn only_a_failure_that_facter_would_not_have_is_fatal() {
    let is_fatal = |machine: Machine| {
        let facts = machine.gather("gce");
        assert_eq!(facts.problems.len(), 1);
        facts.fatal_problems().count() == 1
    };
    let with_reply = |reply| cloud(GOOGLE, reply).0;
    assert!(is_fatal(with_reply(|_, _| status(503))));
    assert!(is_fatal(with_reply(|_, _| HANG_UP.into())));
    assert!(is_fatal(with_reply(|_, _| ok("{}").replace("{}", HANG_UP))));
    assert!(is_fatal(with_reply(|_, _| ok(&" ".repeat(5 << 20)))));
    assert!(!is_fatal(with_reply(|_, _| status(403))));
    assert!(!is_fatal(with_reply(|_, _| "not HTTP\r\n\r\n".into())));
    assert!(!is_fatal(with_reply(|_, _| "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n".into())));

    // A socket that is bound but not listening refuses connections, and keeps its port from other tests.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    assert!(!is_fatal(Machine { metadata_service: closed.local_addr().ok(), ..with_reply(ec2) }));
}

#[test]
fn a_redirect_is_not_followed() {
    let (machine, requests) = cloud(GOOGLE, |_, _| status(302).replacen("\r\n", "\r\nLocation: /moved\r\n", 1));
    assert_warns(&machine.gather("gce"), "status 302");
    assert_eq!(requests.lock().unwrap().len(), 1);
}

/// Runs another test in a process of its own, since the environment is shared by all threads.
#[test]
fn proxy_variables_and_the_trust_store_play_no_part() {
    let (proxy, requests) = cloud(&[], |_, _| status(502));
    let proxy_url = format!("http://{}", proxy.metadata_service.unwrap());
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "tests::cloud::azure"])
        .env_clear()
        .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy_url)))
        .envs(["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| (name, proxy.path("/missing"))))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"), "{child:?}");
    assert!(requests.lock().unwrap().is_empty());
}
