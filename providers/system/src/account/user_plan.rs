//! Compares a user with what the resource asks for.

use std::collections::BTreeSet;

use ragent_api::{Change, Reader, Result, Value};

use super::entries::{Shadow, User};
use super::files::AccountFiles;
use super::source::Source;
use super::user_spec::{AGES, Spec};

/// In the order of Puppet's events.
pub fn changes(spec: &Spec, user: &User, files: &AccountFiles, host: &Reader) -> Result<Vec<Change>> {
    let needs_shadow = spec.password.is_some() || spec.expiry.is_some() || spec.ages.iter().any(Option::is_some);
    let shadow = if needs_shadow { spec.source.shadow(&spec.name, files, host)? } else { None };
    let hash_differs = spec.password.as_ref().is_some_and(|hash| shadow.as_ref().is_none_or(|is| is.password != *hash));
    let mut changes = vec![
        text_change("home", &user.home, &spec.home),
        value_change("uid", user.uid.into(), spec.uid.map(Value::from)),
        gid_change(spec, user, files, host)?,
        text_change("comment", &user.comment, &spec.comment),
        text_change("shell", &user.shell, &spec.shell),
        hash_differs.then(|| Change::new("password", "[redacted]", "[redacted]").sensitive(true)),
    ];
    for (position, (property, _)) in AGES.into_iter().enumerate() {
        let current = shadow.as_ref().map(|shadow| shadow.ages[position]);
        changes.push(value_change(property, current.into(), spec.ages[position].map(Value::from)));
    }
    changes.push(groups_change(spec, user, files, host)?);
    changes.push(value_change("expiry", shadow.as_ref().and_then(Shadow::expiry_date).into(), spec.expiry_value()));
    Ok(changes.into_iter().flatten().collect())
}

fn value_change(property: &'static str, current: Value, wanted: Option<Value>) -> Option<Change> {
    let wanted = wanted?;
    (wanted != current).then(|| Change::new(property, current, wanted))
}

fn text_change(property: &'static str, current: &String, acceptable: &[String]) -> Option<Change> {
    let wanted = acceptable.first()?;
    (!acceptable.contains(current)).then(|| Change::new(property, current, wanted))
}

fn gid_change(spec: &Spec, user: &User, files: &AccountFiles, host: &Reader) -> Result<Option<Change>> {
    for wanted in &spec.gid {
        let gid = match wanted.parse() {
            Ok(number) => Some(number),
            Err(_) => Source::Nss.group(wanted, files, host)?.map(|group| group.gid),
        };
        if gid == Some(user.gid) {
            return Ok(None);
        }
    }
    Ok(spec.gid_value().map(|wanted| Change::new("gid", user.gid, wanted)))
}

fn groups_change(spec: &Spec, user: &User, files: &AccountFiles, host: &Reader) -> Result<Option<Change>> {
    let Some(wanted) = &spec.groups else { return Ok(None) };
    let in_file: BTreeSet<_> = Source::Files.memberships(user, files, host)?.into_iter().collect();
    if !spec.inclusive && wanted.iter().all(|group| in_file.contains(group)) {
        return Ok(None);
    }
    let current = spec.source.memberships(user, files, host)?;
    let mut result: BTreeSet<_> = wanted.iter().collect();
    if !spec.inclusive {
        result.extend(&current);
    }
    if result == current.iter().collect() {
        return Ok(None);
    }
    let result: Vec<_> = result.into_iter().cloned().collect();
    let from = current.join(",");
    let to = Value::from(result.join(","));
    let message = format!("groups changed {from} to {}", Value::from(result));
    Ok(Some(Change::new("groups", current, to.clone()).shown(from, to.to_string()).message(message)))
}
