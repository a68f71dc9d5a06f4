//! A file's properties as values: as they are on the host, and as its resource wants them.

use ragent_api::{FileKind, Params, Reader, Result, Value};

use super::body::{Body, Ensure};
use super::mode::FileMode;
use super::selinux;
use super::spec::FileSpec;
use crate::content::{checksum_of, time_text};

pub fn current(spec: &FileSpec, host: &Reader) -> Result<Params> {
    let path = &spec.path;
    let Some(stat) = host.lstat(path)? else { return Ok(Params::default().with("ensure", "absent")) };
    let mut params = Params::default()
        .with("ensure", stat.kind.name())
        .with("type", stat.kind.name())
        .with("owner", stat.uid)
        .with("group", stat.gid)
        .with("mode", format!("{:04o}", stat.mode))
        .with("ctime", time_text(stat.ctime.0))
        .with("mtime", time_text(stat.mtime.0));
    match stat.kind {
        FileKind::File => {
            params.set("content", checksum_of(path, &stat, spec.options.algorithm(host), host)?.to_string())
        }
        FileKind::Link => params.set("target", &*host.read_link(path)?.to_string_lossy()),
        _ => {}
    }
    if host.holds_secret(path.path()) {
        params.mark_sensitive("content");
    }
    if ragent_base::selinux::applies_to(path.path()) {
        let parts = host.label(path)?.as_deref().map(selinux::split).unwrap_or_default();
        for (name, part) in selinux::PARTS.into_iter().zip(parts) {
            params.set(name, part);
        }
    }
    Ok(params)
}

pub fn desired(spec: &FileSpec, host: &Reader) -> Vec<(&'static str, Value)> {
    let options = &spec.options;
    let checksum = if options.is_secret { None } else { desired_checksum(spec, host) };
    let implied_kind = match &spec.body {
        Body::Copy(source) => Some(source.kind.name()),
        _ => checksum.is_some().then_some("file"),
    };
    let kind = if options.is_secret { None } else { spec.ensure.map(Ensure::name).or(implied_kind) };
    let mode = options.mode.first().map(|mode| match mode {
        FileMode::Octal(_) => {
            let is_directory = checksum.is_none() && current_kind(spec, host) == Some(FileKind::Directory);
            format!("{:o}", mode.applied_to(0, is_directory))
        }
        FileMode::Symbolic(text) => text.to_string(),
    });
    let target = if let Body::Link(target) = &spec.body { target.to_str() } else { None };
    let values = [
        ("ensure", kind.map(Value::from)),
        ("content", checksum.map(Value::from)),
        ("target", target.map(Value::from)),
        ("owner", options.owner.first().and_then(|owner| host.uid(owner).ok()?).map(Value::from)),
        ("group", options.group.first().and_then(|group| host.gid(group).ok()?).map(Value::from)),
        ("mode", mode.map(Value::from)),
    ];
    let mut desired: Vec<_> = values.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    if ragent_base::selinux::is_enabled()
        && let Some(kind) = current_kind(spec, host)
        && let Ok(Some(context)) = selinux::plan(&spec.path, kind, true, options, &mut Vec::new(), host)
    {
        desired.extend(selinux::PARTS.into_iter().zip(selinux::split(&context).into_iter().map(Value::from)));
    }
    desired
}

fn desired_checksum(spec: &FileSpec, host: &Reader) -> Option<String> {
    match &spec.body {
        Body::Content(bytes) => Some(spec.options.algorithm(host).of(bytes).to_string()),
        _ => spec.planned_checksum.get().map(|checksum| checksum.to_string()),
    }
}

fn current_kind(spec: &FileSpec, host: &Reader) -> Option<FileKind> {
    Some(host.lstat(&spec.path).ok()??.kind)
}
