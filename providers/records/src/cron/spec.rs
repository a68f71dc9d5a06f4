//! The parameters of `cron`.

use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};
use nix::unistd::{Uid, User};
use ragent_api::{Attribute, Params, Resource, Schema, Value};

use super::jobs::{Job, TIME_FIELDS, is_setting};
use crate::property::{Ensure, Property, list, text_of};
use crate::text::{is_blank_or_comment, is_number, is_one_line};

pub const SCHEMA: Schema = Schema {
    kind: "Cron",
    doc: "A job in a user's crontab. A time field takes values, ranges, steps or a list of these; one that is not \
          given stays, and `absent` or `*` clears it. Autorequires the user.",
    providers: &["crontab"],
    attributes: &[
        Attribute::namevar("name", "The comment above the job. Without one, it is found by its line."),
        Attribute::property("ensure", "`present` or `absent`."),
        Attribute::property("command", "The command."),
        Attribute::property("special", "Such as `reboot` or `daily`, in place of time fields."),
        Attribute::property("minute", "0 to 59."),
        Attribute::property("hour", "0 to 23."),
        Attribute::property("weekday", "0 to 7, or a name."),
        Attribute::property("month", "1 to 12, or a name."),
        Attribute::property("monthday", "1 to 31."),
        Attribute::property("environment", "Such as `MAILTO=ops`. Later jobs see it too."),
        Attribute::property("user", "By default the agent's own."),
        Attribute::property("target", "The same as `user`."),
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
    let uid = Uid::current();
    if !uid.is_root()
        && let Ok(Some(user)) = User::from_uid(uid)
    {
        return user.name;
    }
    "root".to_owned()
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let name = resource.name("name").trim_ascii().to_owned();
        ensure!(!name.is_empty() && is_one_line(&name), "The name must be text on one line, not {name:?}");
        let specials = format!("one of {}", SPECIALS.join(", "));
        let properties = [
            Property::trimmed_line(params, "command")?,
            Property::checked(params, "special", &specials, |it| SPECIALS.contains(&it))?,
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
        let environment = environment(params)?;
        Ok(Self {
            name,
            ensure: Ensure::of(resource, &SCHEMA)?,
            user: owner(params)?,
            properties,
            environment,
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

fn environment(params: &Params) -> Result<Option<Vec<String>>> {
    let is_valid = |item: &str| item == "absent" || settings_in(item).all(|line| is_one_line(line) && is_setting(line));
    let Some(items) = list(params, "environment", "settings such as NAME=value", is_valid)? else { return Ok(None) };
    let settings = items.iter().filter(|item| *item != "absent").flat_map(|item| settings_in(item));
    Ok(Some(settings.map(str::to_owned).collect()))
}

/// An item may hold several, one to a line. Blank lines and comments between them set nothing.
fn settings_in(item: &str) -> impl Iterator<Item = &str> {
    item.lines().filter(|line| !is_blank_or_comment(line))
}

/// `names` stand for the numbers of `range`, from its start.
fn time_field(params: &Params, name: &'static str, range: RangeInclusive<u8>, names: &str) -> Result<Option<Property>> {
    let Some(items) = params.texts(name)? else { return Ok(None) };
    if items.first().is_some_and(|first| first == "*" || first == "absent") {
        return Ok(Some(Property::new(name, Value::absent())));
    }
    let converted: Option<Vec<_>> = items.iter().map(|item| time_item(item, &range, names)).collect();
    let expected = format!("{} to {}, a range, a step or a list of these", range.start(), range.end());
    match converted {
        Some(items) if !items.is_empty() => Ok(Some(Property::new(name, items))),
        _ => Err(params.invalid(name, &expected)),
    }
}

/// One item of a time field as it is written, unless it is invalid.
fn time_item(item: &str, range: &RangeInclusive<u8>, names: &str) -> Option<String> {
    let is_span = |text: &str| text.split_once('-').is_some_and(|(from, to)| is_number(from) && is_number(to));
    let has_step = item.split_once('/').is_some_and(|(span, step)| (span == "*" || is_span(span)) && is_number(step));
    let is_in_range = is_number(item) && item.parse().is_ok_and(|number| range.contains(&number));
    if has_step || is_span(item) || is_in_range {
        return Some(item.to_owned());
    }
    let is_meant = |name: &str| name.eq_ignore_ascii_case(item) || name[..3].eq_ignore_ascii_case(item);
    let position = names.split_ascii_whitespace().position(is_meant)?;
    Some((usize::from(*range.start()) + position).to_string())
}
