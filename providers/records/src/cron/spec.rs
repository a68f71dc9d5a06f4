//! The parameters of `cron`.

use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};
use nix::unistd::{Uid, User};
use ragent_api::{Attribute, Params, Resource, Schema, Value};

use super::jobs::{Job, TIME_FIELDS, is_setting};
use crate::property::{Ensure, ONE_LINE, Property, is_number, is_one_line, list, text_of};

pub const SCHEMA: Schema = Schema {
    kind: "Cron",
    doc: "A job in a user's crontab. A time field that is not given is left as it is; `absent` or `*` clears it. \
          Requires the managed user automatically.",
    providers: &["crontab"],
    attributes: &[
        Attribute::namevar("name", "The name in the comment above the job. A job without one is found by its line."),
        Attribute::property("ensure", "`present` or `absent`."),
        Attribute::property("command", "The command."),
        Attribute::property("special", "A schedule such as `reboot` or `daily`, in place of the time fields."),
        Attribute::property("minute", "0 to 59, a range or a step, or a list of these."),
        Attribute::property("hour", "0 to 23, a range or a step, or a list of these."),
        Attribute::property("weekday", "0 to 7 or a day's name, a range or a step, or a list of these."),
        Attribute::property("month", "1 to 12 or a month's name, a range or a step, or a list of these."),
        Attribute::property("monthday", "1 to 31, a range or a step, or a list of these."),
        Attribute::property("environment", "Settings such as `MAILTO=ops` above the job. Later jobs see them too."),
        Attribute::property("user", "Whose crontab it is; by default the agent's own."),
        Attribute::property("target", "Another name for `user`."),
    ],
    ..Schema::DEFAULT
};

/// The private parameter of a purge that removes a job without a name: the job's line.
pub const PURGED_JOB: &str = "purged_job";

const SPECIALS: [&str; 9] =
    ["reboot", "yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly", "absent"];
const DAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";
const MONTHS: &str = "january february march april may june july august september october november december";

pub struct Spec {
    pub name: String,
    pub ensure: Option<Ensure>,
    pub user: String,
    /// All but the environment.
    pub properties: Vec<Property>,
    pub environment: Option<Vec<String>>,
    pub purged_job: Option<String>,
}

pub fn owner(params: &Params) -> Result<String> {
    match (params.text("user")?, params.text("target")?) {
        (Some(user), Some(target)) if user != target => bail!("Parameters user and target name different crontabs"),
        (user, target) => Ok(user.or(target).unwrap_or_else(own_name)),
    }
}

pub fn own_name() -> String {
    let account = Some(Uid::current()).filter(|uid| !uid.is_root()).and_then(|uid| User::from_uid(uid).ok()?);
    account.map_or_else(|| "root".to_owned(), |user| user.name)
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let name = resource.name("name").trim_ascii().to_owned();
        ensure!(!name.is_empty() && is_one_line(&name), "The name must be text on one line, not {name:?}");
        let properties = [
            Property::converted(params, "command", ONE_LINE, |it, _| {
                is_one_line(it.trim_ascii()).then(|| it.trim_ascii().into())
            })?,
            Property::checked(params, "special", &format!("one of {}", SPECIALS.join(", ")), |it| {
                SPECIALS.contains(&it)
            })?,
            time_field(params, "minute", 0..=59, "")?,
            time_field(params, "hour", 0..=23, "")?,
            time_field(params, "weekday", 0..=7, DAYS)?,
            time_field(params, "month", 1..=12, MONTHS)?,
            time_field(params, "monthday", 1..=31, "")?,
        ];
        let properties: Vec<_> = properties.into_iter().flatten().collect();
        let is_set = |name: &str| properties.iter().any(|it| it.name == name && !it.value().is_absent());
        if let Some(field) = TIME_FIELDS.into_iter().find(|field| is_set("special") && is_set(field)) {
            bail!("{resource} cannot specify both a special schedule and a value for {field}");
        }
        let environment = list(params, "environment", "settings such as NAME=value", |item| {
            item == "absent" || settings_in(item).all(|line| is_one_line(line) && is_setting(line))
        })?;
        let settings = |items: Vec<String>| {
            items.iter().filter(|it| *it != "absent").flat_map(|it| settings_in(it)).map(str::to_owned).collect()
        };
        Ok(Self {
            name,
            ensure: Ensure::of(resource, &SCHEMA)?,
            user: owner(params)?,
            properties,
            environment: environment.map(settings),
            purged_job: params.text(PURGED_JOB)?,
        })
    }

    pub fn command(&self) -> Option<String> {
        self.properties.iter().find(|property| property.name == "command").map(Property::text)
    }

    /// Whether this is a job without a name that has the command, and each part of the schedule that is given.
    pub fn adopts(&self, job: &Job) -> bool {
        job.name.is_none()
            && self.command() == Some(text_of(&job.values, "command"))
            && self.properties.iter().all(|property| property.holds(&job.values))
    }
}

/// An item may hold several, one to a line. Blank lines and comments between them set nothing.
fn settings_in(item: &str) -> impl Iterator<Item = &str> {
    item.lines().filter(|line| !line.trim_ascii().is_empty() && !line.trim_ascii().starts_with('#'))
}

/// `names` stand for the numbers of `range`, from its start.
fn time_field(params: &Params, name: &'static str, range: RangeInclusive<u8>, names: &str) -> Result<Option<Property>> {
    let Some(items) = params.texts(name)? else { return Ok(None) };
    if items.first().is_some_and(|first| first == "*" || first == "absent") {
        return Ok(Some(Property::new(name, Value::absent())));
    }
    let is_span = |text: &str| text.split_once('-').is_some_and(|(from, to)| is_number(from) && is_number(to));
    let convert = |item: &String| {
        let is_stepped =
            item.split_once('/').is_some_and(|(span, step)| (span == "*" || is_span(span)) && is_number(step));
        if is_stepped || is_span(item) || is_number(item) && item.parse().is_ok_and(|number| range.contains(&number)) {
            return Some(item.clone());
        }
        let is_meant = |known: &str| known.eq_ignore_ascii_case(item) || known[..3].eq_ignore_ascii_case(item);
        Some((names.split_ascii_whitespace().position(is_meant)? + usize::from(*range.start())).to_string())
    };
    let converted = items.iter().map(convert).collect::<Option<Vec<_>>>().filter(|items| !items.is_empty());
    let expected = format!("{} to {}, a range, a step or a list of these", range.start(), range.end());
    Ok(Some(Property::new(name, converted.ok_or_else(|| params.invalid(name, &expected))?)))
}
