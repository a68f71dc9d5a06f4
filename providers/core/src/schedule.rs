//! The `schedule` type: when a resource may be applied.

use anyhow::{Result, ensure};
use jiff::civil::{Time, Weekday};
use jiff::{Timestamp, Zoned};
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Inventory, Params, Provider, Reader, Resource, Schema, Timetable,
};

pub struct Schedules;

static SCHEMA: Schema = Schema {
    kind: "Schedule",
    doc: "Limits when, and how often, the resources that name it in their `schedule` are applied.",
    attributes: &[
        Attribute::namevar("name", "What resources call it."),
        Attribute::parameter("range", "Times of day such as `2 - 4:30`, in local time; a range may cross midnight."),
        Attribute::parameter(
            "weekday",
            "Days as names or numbers, 0 being Sunday. With `range`, the day on which the range starts.",
        ),
        Attribute::parameter("period", "`hourly`, `daily`, `weekly`, `monthly` or `never`."),
        Attribute::parameter(
            "periodmatch",
            "`distance` (default) counts from the last check; `number` waits for the next hour, day, week or month.",
        ),
        Attribute::parameter("repeat", "How many times in each period. Default 1."),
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

const CLOCK_CORRECTION: i64 = 300;
const DAY: i64 = 86_400;

#[derive(Clone, Copy)]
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

/// One for each period, and `puppet`, which is twice an hour.
pub fn default_schedules() -> impl Iterator<Item = Resource> {
    let schedule = |name, period, repeat: i64| {
        Resource::new(SCHEMA.kind, name, Params::default().with("period", period).with("repeat", repeat))
    };
    [schedule("puppet", "hourly", 2)].into_iter().chain(PERIODS.map(|(name, _)| schedule(name, name, 1)))
}

impl Timetable for Schedules {
    fn is_due(&self, schedule: &Schedule, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        schedule.matches(last_checked, now)
    }
}

impl Schedule {
    fn matches(&self, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        self.is_open(now) && self.period.is_none_or(|period| self.is_due(period, last_checked, now))
    }

    fn is_open(&self, now: &Zoned) -> bool {
        let allows = |day| self.weekdays.as_ref().is_none_or(|days| days.contains(&day));
        let time = now.time();
        let today = now.weekday();
        let is_within = |&(start, end): &(Time, Time)| match start < end {
            true => (start..=end).contains(&time) && allows(today),
            false if time >= start => allows(today),
            false => time <= end && allows(today.previous()),
        };
        if self.ranges.is_empty() { allows(today) } else { self.ranges.iter().any(is_within) }
    }

    fn is_due(&self, period: Period, last_checked: Option<Timestamp>, now: &Zoned) -> bool {
        let Some(last) = last_checked else { return !matches!(period, Period::Never) };
        let elapsed = now.timestamp().as_second() - last.as_second();
        let last = last.to_zoned(now.time_zone().clone());
        // The clock was wrong then, so the last check may be of any age.
        if elapsed < -CLOCK_CORRECTION {
            return !matches!(period, Period::Never);
        }
        let day_number = |time: &Zoned| time.weekday().to_sunday_zero_offset();
        let (length, is_next) = match period {
            Period::Never => return false,
            Period::Hourly => (3600, now.hour() != last.hour()),
            Period::Daily => (DAY, now.day() != last.day()),
            Period::Weekly => (7 * DAY, day_number(&last) > day_number(now) || elapsed > 7 * DAY),
            Period::Monthly => (30 * DAY, now.month() != last.month()),
        };
        if self.by_number { is_next } else { elapsed >= length / self.repeat }
    }
}

fn parse_range(text: &str) -> Option<(Time, Time)> {
    let time = |text: &str| {
        let parts: Vec<i8> = text.trim().split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let part = |at: usize| parts.get(at).copied().unwrap_or(0);
        Time::new(part(0), part(1), part(2), 0).ok().filter(|_| parts.len() <= 3)
    };
    let (start, end) = text.split_once('-')?;
    Some((time(start)?, time(end)?))
}

fn parse_weekday(text: &str) -> Option<Weekday> {
    const NAMES: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
    let text = text.to_lowercase();
    let named = || NAMES.iter().position(|name| text.len() >= 3 && name.starts_with(&text))?.try_into().ok();
    Weekday::from_sunday_zero_offset(text.parse().ok().or_else(named)?).ok()
}

fn each<T>(params: &Params, name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<Vec<T>>> {
    let parse_all = |texts: Vec<String>| {
        texts.iter().map(|text| parse(text)).collect::<Option<_>>().ok_or_else(|| params.invalid(name, expected))
    };
    params.texts(name)?.map(parse_all).transpose()
}

impl Provider for Schedules {
    type Spec = Schedule;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.inventory().timetable()
    }

    fn parse(&self, Resource { params, .. }: &Resource) -> Result<Schedule> {
        let by_number = params.choice("periodmatch", &[("number", true), ("distance", false)])?.unwrap_or(false);
        let repeat = params.integer("repeat")?.unwrap_or(1);
        ensure!(repeat > 0, params.invalid("repeat", "at least 1"));
        ensure!(repeat == 1 || !by_number, "Repeat must be 1 unless periodmatch is 'distance'");
        Ok(Schedule {
            ranges: each(params, "range", "times of day such as '2 - 4:30'", parse_range)?.unwrap_or_default(),
            weekdays: each(params, "weekday", "days of the week", parse_weekday)?,
            period: params.choice("period", &PERIODS)?,
            by_number,
            repeat,
        })
    }
}

impl Inventory for Schedules {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(params: &Params, last: Option<&str>, now: &str) -> bool {
        let schedule = Schedules.parse(&Resource::new("Schedule", "s", params.clone())).unwrap();
        schedule.matches(last.map(|last| format!("{last}Z").parse().unwrap()), &format!("{now}[UTC]").parse().unwrap())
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
