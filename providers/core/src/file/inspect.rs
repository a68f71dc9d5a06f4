//! A file's properties as values: as they are on the host, and as its resource wants them.

use ragent_api::{FileKind, Params, Reader, Result, Value};

use super::content::{checksum_of, time_text};
use super::mode::Mode;
use super::selinux;
use super::spec::{Body, Ensure, FileSpec};

pub fn current(spec: &FileSpec, host: &Reader) -> Result<Params> {
    let place = &spec.place;
    let Some(stat) = host.lstat(place)? else { return Ok(Params::default().with("ensure", "absent")) };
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
            params.set("content", checksum_of(place, &stat, spec.options.algorithm(host), host)?.to_string())
        }
        FileKind::Link => params.set("target", &*host.read_link(place)?.to_string_lossy()),
        _ => {}
    }
    if host.holds_secret(place.path()) {
        params.mark_sensitive("content");
    }
    if ragent_base::selinux::applies_to(place.path()) {
        let parts = host.label(place)?.as_deref().map(selinux::split).unwrap_or_default();
        for (name, part) in selinux::PARTS.into_iter().zip(parts) {
            params.set(name, part);
        }
    }
    Ok(params)
}

pub fn desired(spec: &FileSpec, host: &Reader) -> Vec<(&'static str, Value)> {
    let options = &spec.options;
    let content = match &spec.body {
        _ if options.is_secret => None,
        Body::Content(bytes) => Some(options.algorithm(host).of(bytes)),
        _ => spec.seen.get().map(|checksum| (**checksum).clone()),
    };
    let is_directory = || matches!(host.lstat(&spec.place), Ok(Some(stat)) if stat.kind == FileKind::Directory);
    let mode = options.mode.first().map(|mode| match mode {
        Mode::Octal(_) => format!("{:o}", mode.applied_to(0, content.is_none() && is_directory())),
        Mode::Symbolic(text) => text.to_string(),
    });
    let copied_kind =
        if let Body::Copy(source) = &spec.body { Some(source.kind.name()) } else { content.as_ref().map(|_| "file") };
    let target = if let Body::Link(target) = &spec.body { target.to_str() } else { None };
    let values = [
        ("ensure", spec.ensure.map(Ensure::name).or(copied_kind).filter(|_| !options.is_secret).map(Value::from)),
        ("content", content.map(|checksum| checksum.to_string().into())),
        ("target", target.map(Value::from)),
        ("owner", options.owner.first().and_then(|owner| host.uid(owner).ok()?).map(Value::from)),
        ("group", options.group.first().and_then(|group| host.gid(group).ok()?).map(Value::from)),
        ("mode", mode.map(Value::from)),
    ];
    values.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(desired_context(spec, host)).collect()
}

fn desired_context(spec: &FileSpec, host: &Reader) -> impl Iterator<Item = (&'static str, Value)> {
    let context = ragent_base::selinux::is_enabled().then(|| {
        let kind = host.lstat(&spec.place).ok()??.kind;
        selinux::plan(&spec.place, kind, true, &spec.options, &mut Vec::new(), host).ok()?
    });
    let parts = context.flatten().as_deref().map(selinux::split).unwrap_or_default();
    selinux::PARTS.into_iter().zip(parts.into_iter().map(Value::from))
}
