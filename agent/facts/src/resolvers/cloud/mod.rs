//! Cloud metadata. The service is asked only if the firmware names that cloud.

pub(crate) mod http;

use anyhow::{Context, Result, ensure};
use ragent_release::FactChange;
use serde_json::Value;

use self::http::Service;
use super::dmi;
use crate::host::Host;
use crate::resolver::{Output, Resolver};
use crate::tree::Tree;

pub(super) const PROVIDER: Resolver = Resolver { name: "cloud", provides: &["cloud"], legacy: &[], resolve: provider };
pub(super) const EC2_METADATA: Resolver =
    Resolver { name: "ec2_metadata", provides: &["ec2_metadata"], legacy: &[], resolve: ec2_metadata };
pub(super) const EC2_USERDATA: Resolver =
    Resolver { name: "ec2_userdata", provides: &["ec2_userdata"], legacy: &[], resolve: ec2_userdata };
pub(super) const GCE: Resolver = Resolver { name: "gce", provides: &["gce"], legacy: &[], resolve: gce };
pub(super) const AZURE: Resolver =
    Resolver { name: "az_metadata", provides: &["az_metadata"], legacy: &[], resolve: azure };

/// Every Azure machine has it, and no other Hyper-V guest.
const AZURE_ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
const MAX_EC2_DEPTH: usize = 16;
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
    let name = detect(host).and_then(|cloud| match cloud {
        Cloud::Aws => Some("aws"),
        Cloud::Google => Some("gce"),
        Cloud::Azure => Some("azure"),
        Cloud::OpenStack => None,
    });
    out.set("cloud.provider", name);
    Ok(())
}

/// With an IMDSv2 token if one is to be had. Older services refuse the request, and from a
/// container its reply may never come.
fn ec2_service(host: &Host) -> Result<Option<Service>> {
    if !matches!(detect(host), Some(Cloud::Aws | Cloud::OpenStack)) {
        return Ok(None);
    }
    let mut asker = Service::new(host, host.timeout / 10)?;
    asker.headers.push(("X-aws-ec2-metadata-token-ttl-seconds", "100".into()));
    let token = asker.request("PUT", "/latest/api/token").ok().flatten().map(|body| text(&body));
    let token = token.filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
    let mut service = Service::new(host, host.step_timeout())?;
    service.headers.extend(token.map(|token| ("X-aws-ec2-metadata-token", token)));
    Ok(Some(service))
}

fn ec2_metadata(host: &Host, out: &mut Output) -> Result<()> {
    let Some(service) = ec2_service(host)? else { return Ok(()) };
    out.set("ec2_metadata", Some(ec2_directory(&service, "/latest/meta-data/", 0)?).filter(|tree| !tree.is_empty()));
    Ok(())
}

fn ec2_directory(service: &Service, path: &str, depth: usize) -> Result<Tree> {
    ensure!(depth < MAX_EC2_DEPTH, "{path} is nested too deeply");
    let mut tree = Tree::new();
    for line in text(&service.get(path)?.unwrap_or_default()).lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (name, is_directory) = ec2_entry(line);
        // Facts are stored on the server, where the instance's keys must never be.
        if name == "security-credentials" {
            continue;
        }
        let child = format!("{path}{}", escape(name));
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
    let index = line.split_once('=').map(|(index, _)| index).filter(|index| index.parse::<u32>().is_ok());
    index.or(line.strip_suffix('/')).map_or((line, false), |directory| (directory, true))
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
    let mut service = Service::new(host, host.step_timeout())?;
    service.headers = vec![("Host", "metadata.google.internal".into()), ("Metadata-Flavor", "Google".into())];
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
    let mut service = Service::new(host, host.step_timeout())?;
    service.headers.push(("Metadata", "true".into()));
    out.set("az_metadata", document(&service, "/metadata/instance?api-version=2020-09-01")?);
    Ok(())
}

fn document(service: &Service, path: &str) -> Result<Value> {
    let body = service.get(path)?.with_context(|| format!("the metadata service has no {path}"))?;
    serde_json::from_slice(&body).with_context(|| format!("{path} is not valid JSON"))
}

fn text(body: &[u8]) -> String {
    String::from_utf8_lossy(body).trim().to_owned()
}

fn escape(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:@+=,".contains(&byte);
    name.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
