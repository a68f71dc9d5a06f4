//! Cloud metadata. The service is asked only if the firmware names that cloud.

mod http;

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ragent_release::FactChange;
use reqwest::Method;
use serde_json::Value;

use self::http::MetadataService;
use super::dmi;
use crate::host::Host;
use crate::resolver::{Output, Resolver};
use crate::tree::Tree;

pub(super) const PROVIDER: Resolver = Resolver::new(&["cloud"], provider);
pub(super) const EC2_METADATA: Resolver = Resolver::new(&["ec2_metadata"], ec2_metadata);
pub(super) const EC2_USERDATA: Resolver = Resolver::new(&["ec2_userdata"], ec2_userdata);
pub(super) const GCE: Resolver = Resolver::new(&["gce"], gce);
pub(super) const AZURE: Resolver = Resolver::new(&["az_metadata"], azure);

/// Every Azure machine has it, and no other Hyper-V guest.
const AZURE_ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
const MAX_EC2_DEPTH: usize = 16;
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':')
    .remove(b'@')
    .remove(b'+')
    .remove(b'=')
    .remove(b',');
const GCE_KEY_LISTS: [&str; 4] = [
    "/instance/attributes/ssh-keys",
    "/instance/attributes/sshKeys",
    "/project/attributes/ssh-keys",
    "/project/attributes/sshKeys",
];

#[derive(PartialEq)]
enum Cloud {
    Aws,
    /// It serves EC2's metadata too.
    OpenStack,
    Google,
    Azure,
}

fn detect(host: &Host) -> Option<Cloud> {
    let has = |field: &str, words: &str| dmi::field(host, field).contains(words);
    if has("sys_vendor", "Amazon EC2") || has("bios_vendor", "Amazon EC2") || has("bios_version", ".amazon") {
        Some(Cloud::Aws)
    } else if has("bios_vendor", "Google") {
        Some(Cloud::Google)
    } else if has("chassis_asset_tag", AZURE_ASSET_TAG) {
        Some(Cloud::Azure)
    } else {
        let fields = ["product_name", "sys_vendor", "chassis_asset_tag"];
        fields.iter().any(|field| has(field, "OpenStack")).then_some(Cloud::OpenStack)
    }
}

fn provider(host: &Host, out: &mut Output) -> Result<()> {
    match detect(host) {
        Some(Cloud::Aws) => out.set("cloud.provider", "aws"),
        Some(Cloud::Google) => out.set("cloud.provider", "gce"),
        Some(Cloud::Azure) => out.set("cloud.provider", "azure"),
        Some(Cloud::OpenStack) | None => {}
    }
    Ok(())
}

/// `None` on a host that is in no such cloud.
fn ec2_service(host: &Host) -> Result<Option<MetadataService>> {
    if !matches!(detect(host), Some(Cloud::Aws | Cloud::OpenStack)) {
        return Ok(None);
    }
    let token = ec2_token(host);
    let mut service = MetadataService::new(host.metadata_service, host.step_timeout())?;
    if let Some(token) = token {
        service = service.header("X-aws-ec2-metadata-token", &token);
    }
    Ok(Some(service))
}

/// An IMDSv2 token. Older services refuse the request, and from a container its reply may never come.
fn ec2_token(host: &Host) -> Option<String> {
    let service = MetadataService::new(host.metadata_service, host.timeout / 10).ok()?;
    let service = service.header("X-aws-ec2-metadata-token-ttl-seconds", "100");
    let token = text(&service.request(Method::PUT, "/latest/api/token").ok()??);
    let is_valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_valid.then_some(token)
}

fn ec2_metadata(host: &Host, out: &mut Output) -> Result<()> {
    let Some(service) = ec2_service(host)? else { return Ok(()) };
    let metadata = ec2_directory(&service, "/latest/meta-data/", 0)?;
    if !metadata.is_empty() {
        out.set("ec2_metadata", metadata);
    }
    Ok(())
}

fn ec2_directory(service: &MetadataService, path: &str, depth: usize) -> Result<Tree> {
    ensure!(depth < MAX_EC2_DEPTH, "{path} is nested too deeply");
    let mut tree = Tree::new();
    let listing = text(&service.get(path)?.unwrap_or_default());
    for line in listing.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (name, is_directory) = ec2_entry(line);
        // Facts are stored on the server, where the instance's keys must never be.
        if name == "security-credentials" {
            continue;
        }
        let child = format!("{path}{}", utf8_percent_encode(name, ESCAPED_IN_NAMES));
        let value = if is_directory {
            ec2_directory(service, &format!("{child}/"), depth + 1)?.into()
        } else {
            text(&service.get(&child)?.unwrap_or_default()).into()
        };
        tree.insert(name.to_owned(), value);
    }
    Ok(tree)
}

/// The name in a line of a listing, and whether it is a directory. A list's items are given as "0=name".
pub(crate) fn ec2_entry(line: &str) -> (&str, bool) {
    if let Some((index, _)) = line.split_once('=')
        && index.parse::<u32>().is_ok()
    {
        return (index, true);
    }
    match line.strip_suffix('/') {
        Some(directory) => (directory, true),
        None => (line, false),
    }
}

fn ec2_userdata(host: &Host, out: &mut Output) -> Result<()> {
    let Some(service) = ec2_service(host)? else { return Ok(()) };
    let data = service.get("/latest/user-data/")?.map(|body| text(&body));
    out.set("ec2_userdata", data.filter(|data| !data.is_empty()));
    Ok(())
}

fn gce(host: &Host, out: &mut Output) -> Result<()> {
    if detect(host) != Some(Cloud::Google) {
        return Ok(());
    }
    let service = MetadataService::new(host.metadata_service, host.step_timeout())?
        .header("Host", "metadata.google.internal")
        .header("Metadata-Flavor", "Google");
    let mut metadata = document(&service, "/computeMetadata/v1/?recursive=true&alt=json")?;
    for key in ["image", "machineType", "zone", "networkInterfaces/0/network"] {
        if let Some(Value::String(url)) = metadata.pointer_mut(&format!("/instance/{key}")) {
            *url = url.rsplit('/').next().unwrap_or_default().to_owned();
        }
    }
    if host.has(FactChange::GceKeyLists) {
        for path in GCE_KEY_LISTS {
            if let Some(keys) = metadata.pointer_mut(path)
                && let Some(text) = keys.as_str()
            {
                *keys = text.trim().lines().collect();
            }
        }
    }
    out.set("gce", metadata);
    Ok(())
}

fn azure(host: &Host, out: &mut Output) -> Result<()> {
    if detect(host) != Some(Cloud::Azure) {
        return Ok(());
    }
    let service = MetadataService::new(host.metadata_service, host.step_timeout())?.header("Metadata", "true");
    out.set("az_metadata", document(&service, "/metadata/instance?api-version=2020-09-01")?);
    Ok(())
}

fn document(service: &MetadataService, path: &str) -> Result<Value> {
    let body = service.get(path)?.with_context(|| format!("the metadata service has no {path}"))?;
    serde_json::from_slice(&body).with_context(|| format!("{path} is not valid JSON"))
}

fn text(body: &[u8]) -> String {
    String::from_utf8_lossy(body).trim().to_owned()
}
