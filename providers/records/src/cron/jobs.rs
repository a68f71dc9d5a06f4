//! The jobs in a crontab, with the names and settings that Puppet writes above them.

use ragent_api::{Params, Value};

use crate::property::{text_of, texts_of};
use crate::record_index::Grammar;
use crate::text::{first_word, readable};

/// In the order of a line.
pub const TIME_FIELDS: [&str; 5] = ["minute", "hour", "monthday", "month", "weekday"];
const NAME_MARK: &str = "Puppet Name: ";

pub struct Job {
    pub line: usize,
    /// The name, and the line of the comment that gives it.
    pub name: Option<(String, usize)>,
    /// The settings between the name and the job. Any others belong to the whole crontab.
    pub environment_lines: Vec<usize>,
    /// A time field that is `*` is left out.
    pub values: Params,
}

impl Job {
    pub fn lines(&self) -> impl Iterator<Item = usize> {
        self.name.iter().map(|(_, line)| *line).chain(self.environment_lines.iter().copied()).chain([self.line])
    }
}

pub fn is_setting(text: &str) -> bool {
    let name = text.split_once('=').map_or("", |(name, _)| name.trim_ascii());
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub struct Jobs;

impl Grammar for Jobs {
    type Record = Job;

    fn read(lines: &[(usize, &str)]) -> Vec<Job> {
        read(lines)
    }

    fn name(job: &Job) -> String {
        match &job.name {
            Some((name, _)) => name.clone(),
            None => key_of_unnamed(&text_of(&job.values, "command")),
        }
    }

    fn lines(job: &Job) -> Vec<usize> {
        job.lines().collect()
    }

    fn is_boundary(above: &str, _: &str) -> bool {
        !read(&[(0, above)]).is_empty()
    }
}

/// What jobs without a name are found by. No name holds a newline.
pub fn key_of_unnamed(command: &str) -> String {
    format!("\n{}", readable(command))
}

pub fn read(lines: &[(usize, &str)]) -> Vec<Job> {
    let mut jobs = Vec::new();
    let mut name = None;
    let mut settings = Vec::new();
    for &(line, text) in lines {
        if let Some(comment) = text.trim_ascii_start().strip_prefix('#') {
            if let Some((_, given)) = comment.split_once(NAME_MARK) {
                name = Some((given.trim_ascii().to_owned(), line));
                settings = Vec::new();
            } else if is_disabled_job(comment) {
                // Its name must not pass to the next job, which may be somebody else's.
                name = None;
                settings = Vec::new();
            }
        } else if is_setting(text) {
            if name.is_some() {
                settings.push((line, text));
            }
        } else if let Some(mut values) = parse_job(text) {
            if !settings.is_empty() {
                values.set("environment", settings.iter().map(|(_, text)| *text).collect::<Vec<_>>());
            }
            let environment_lines = settings.drain(..).map(|(line, _)| line).collect();
            jobs.push(Job { line, name: name.take(), environment_lines, values });
        }
    }
    jobs
}

fn is_disabled_job(comment: &str) -> bool {
    let is_time = |field: &String| field.bytes().all(|byte| byte.is_ascii_digit() || b"*/-".contains(&byte));
    let Some(values) = parse_job(comment.trim_start_matches('#')) else { return false };
    ["minute", "hour", "monthday"].iter().all(|name| texts_of(&values, name).iter().all(is_time))
}

pub fn parse_job(text: &str) -> Option<Params> {
    let mut values = Params::default();
    let mut rest = text;
    for name in TIME_FIELDS {
        let field;
        (field, rest) = first_word(rest)?;
        if name == "minute"
            && let Some(special) = field.strip_prefix('@')
        {
            values.set("special", special);
            break;
        }
        if field != "*" {
            values.set(name, field.split(',').collect::<Vec<_>>());
        }
    }
    (!rest.is_empty()).then(|| values.with("command", rest.trim_ascii()))
}

pub fn name_line(name: &str) -> String {
    format!("# {NAME_MARK}{name}")
}

pub fn job_line(values: &Params) -> String {
    let is_set = |name| values.get(name).is_some_and(|value| *value != Value::absent());
    let field = |name| if is_set(name) { texts_of(values, name).join(",") } else { "*".to_owned() };
    let schedule =
        if is_set("special") { format!("@{}", text_of(values, "special")) } else { TIME_FIELDS.map(field).join(" ") };
    format!("{schedule} {}", text_of(values, "command"))
}
