//! The `schedule` type: when a resource may be applied.

use anyhow::{Result, ensure};
use jiff::civil::{Time, Weekday};
use jiff::{Timestamp, Zoned};
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Inventory, Params, Provider, Reader, Resource, Schema, Timetable,
};

static SCHEMA: Schema = Schema {
    kind: "Schedule",
    doc: "Limits when and how often the resources that name it are applied.",
    attributes: &[
        Attribute::namevar("name", "What resources call it."),
        Attribute::parameter("range", "Local times such as `2 - 4:30`. May cross midnight."),
        Attribute::parameter("weekday", "Names or numbers (0 is Sunday) of the days on which a range starts."),
        Attribute::parameter("period", "`hourly`, `daily`, `weekly`, `monthly` or `never`."),
        Attribute::parameter(
            "periodmatch",
            "`distance` (default) from the last check, or `number`: a new hour, day, week or month.",
        ),
        Attribute::parameter("repeat", "Times per period. Default 1."),
    ],
    ignores_files: true,
    ..Schema::DEFAULT
};

const PERIODS: [(&str, Period); 5] = [
    ("hourly", Period::Hourly),
    ("daily", Period::Daily),
    ("weekly", Period::Weekly),
    ("monthly", Period::Monthly),
    ("never", Period::Never),
];

// In seconds.
const TOLERATED_CLOCK_STEP: i64 = 300;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, PartialEq)]
enum Period {
    Hourly,
    Daily,
    Weekly,
    Monthly,
    Never,
}

pub struct Schedule {
    ranges: Vec<(Time, Time)>,
    weekdays: Option<Vec<Weekday>>,
    period: Option<Period>,
    by_number: bool,
    repeat: i64,
}

pub struct Schedules;

impl Provider for Schedules {
    type Spec = Schedule;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, Resource { params, .. }: &Resource) -> Result<Schedule> {
        let by_number = params.choice("periodmatch", &[("number", true), ("distance", false)])?.unwrap_or(false);
        let repeat = params.integer("repeat")?.unwrap_or(1);
        ensure!(repeat > 0, params.invalid("repeat", "at least 1"));
        ensure!(repeat == 1 || !by_number, "Repeat must be 1 unless periodmatch is 'distance'");
        Ok(Schedule {
            ranges: parse_each(params, "range", "times of day such as '2 - 4:30'", parse_range)?.unwrap_or_default(),
            weekdays: parse_each(params, "weekday", "days of the week", parse_weekday)?,
            period: params.choice("period", &PERIODS)?,
            by_number,
            repeat,
        })
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.inventory().timetable()
    }
}

impl Inventory for Schedules {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }
}

impl Timetable for Schedules {
    fn is_due(&self, schedule: &Schedule, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        schedule.is_open(now) && schedule.has_period_passed(last_checked, now)
    }
}

impl Schedule {
    fn is_open(&self, now: &Zoned) -> bool {
        let allows = |day| self.weekdays.as_ref().is_none_or(|days| days.contains(&day));
        if self.ranges.is_empty() {
            return allows(now.weekday());
        }
        let time = now.time();
        self.ranges.iter().any(|&(start, end)| {
            let crosses_midnight = start >= end;
            if time >= start {
                (crosses_midnight || time <= end) && allows(now.weekday())
            } else {
                crosses_midnight && time <= end && allows(now.weekday().previous())
            }
        })
    }

    fn has_period_passed(&self, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        let Some(period) = self.period else { return true };
        let Some(last) = last_checked else { return period != Period::Never };
        let elapsed = now.timestamp().as_second() - last.as_second();
        let last = last.to_zoned(now.time_zone().clone());
        let day_number = |time: &Zoned| time.weekday().to_sunday_zero_offset();
        let (length, is_next) = match period {
            Period::Never => return false,
            Period::Hourly => (HOUR, now.hour() != last.hour()),
            Period::Daily => (DAY, now.day() != last.day()),
            Period::Weekly => (7 * DAY, day_number(&last) > day_number(now) || elapsed > 7 * DAY),
            Period::Monthly => (30 * DAY, now.month() != last.month()),
        };
        // The clock was wrong then, so the last check may be of any age.
        if elapsed < -TOLERATED_CLOCK_STEP {
            return true;
        }
        if self.by_number { is_next } else { elapsed >= length / self.repeat }
    }
}

/// One for each period, and `puppet`, which is twice an hour.
pub fn default_schedules() -> Vec<Resource> {
    let schedule = |name, period, repeat: i64| {
        Resource::new(SCHEMA.kind, name, Params::default().with("period", period).with("repeat", repeat))
    };
    let mut schedules = vec![schedule("puppet", "hourly", 2)];
    schedules.extend(PERIODS.map(|(name, _)| schedule(name, name, 1)));
    schedules
}

fn parse_each<T>(params: &Params, name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<Vec<T>>> {
    let Some(texts) = params.texts(name)? else { return Ok(None) };
    let parsed: Option<Vec<T>> = texts.iter().map(|text| parse(text)).collect();
    ensure!(parsed.is_some(), params.invalid(name, expected));
    Ok(parsed)
}

fn parse_range(text: &str) -> Option<(Time, Time)> {
    let (start, end) = text.split_once('-')?;
    Some((parse_time_of_day(start)?, parse_time_of_day(end)?))
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    let parts: Vec<i8> = text.trim().split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    match parts[..] {
        [hour] => Time::new(hour, 0, 0, 0).ok(),
        [hour, minute] => Time::new(hour, minute, 0, 0).ok(),
        [hour, minute, second] => Time::new(hour, minute, second, 0).ok(),
        _ => None,
    }
}

fn parse_weekday(text: &str) -> Option<Weekday> {
    const NAMES: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
    let text = text.to_lowercase();
    let number = match NAMES.iter().position(|name| text.len() >= 3 && name.starts_with(&text)) {
        Some(position) => position as i8,
        None => text.parse().ok()?,
    };
    Weekday::from_sunday_zero_offset(number).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(params: &Params, last: Option<&str>, now: &str) -> bool {
        let schedule = Schedules.parse(&Resource::new("Schedule", "s", params.clone())).unwrap();
        let last = last.map(|last| format!("{last}Z").parse().unwrap());
        Schedules.is_due(&schedule, last, &format!("{now}[UTC]").parse().unwrap())
    }

    #[test]
    fn a_range_across_midnight_belongs_to_the_day_it_starts_on() {
        let friday_night = Params::default().with("range", "22 - 4:30").with("weekday", "Fri");
        assert!(matches(&friday_night, None, "2026-12-25T23:00"));
        assert!(matches(&friday_night, None, "2026-12-26T04:30"));
        assert!(!matches(&friday_night, None, "2026-12-25T03:00"));
        assert!(!matches(&friday_night, None, "2026-12-26T04:31"));
    }

    #[test]
    fn a_period_goes_by_distance_or_by_number() {
        let daily = Params::default().with("period", "daily");
        let last = Some("2026-12-25T20:00");
        let now = "2026-12-26T08:00";
        assert!(!matches(&daily, last, now));
        assert!(matches(&daily.clone().with("repeat", 2), last, now));
        assert!(matches(&daily.with("periodmatch", "number"), last, now));
        assert!(!matches(&Params::default().with("period", "never"), None, now));
    }
}
