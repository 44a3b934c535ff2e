//! The table of an array's tasks, with their parameters and results.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use model::text::{excerpt, join, shorten, suggest};
use model::{Exit, Failure, Job, Kind, Span, Time};
use serde_json::Value;
use slurm_compat::states::JobState;

use crate::usage::escape_formula;
use crate::{json, words};

/// The most fields of results that get a column. The JSON has all of them.
const MAX_RESULT_COLUMNS: usize = 200;
const MAX_CELL_CHARS: usize = 80;

/// The latest try of one task.
pub struct TaskRow<'a> {
    pub index: u32,
    /// The task's record, which it may share with other tasks that have not started.
    pub job: &'a Job,
    /// The value of each of the table's parameters.
    pub values: Vec<&'a str>,
    /// The fields of the task's result, in the order of its file.
    pub result: Option<Vec<(String, Value)>>,
    pub last_line: Option<String>,
}

/// The tasks of an array, with a column for each parameter and for each field of their results.
pub struct TaskTable<'a> {
    parameters: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    columns: Vec<Column>,
    now: Time,
}

struct Row<'a> {
    task: TaskRow<'a>,
    /// The task's result, in which the fields of inner objects have names such as `val.loss`.
    fields: BTreeMap<String, Value>,
}

struct Column {
    name: String,
    content: Content,
}

enum Content {
    Label,
    Parameter(usize),
    State,
    Elapsed,
    Field(String),
    LastLine,
}

enum Cell {
    Empty,
    Text(String),
    /// A number that a program has written.
    Number(serde_json::Number),
    Elapsed(Span),
}

impl<'a> TaskTable<'a> {
    pub fn new(parameters: Vec<&'a str>, tasks: Vec<TaskRow<'a>>, now: Time) -> Self {
        let mut field_names = Vec::new();
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        for task in tasks {
            let fields: Vec<_> =
                task.result.iter().flatten().flat_map(|(name, value)| flatten(name, value)).collect();
            field_names
                .extend(fields.iter().map(|(name, _)| name.clone()).filter(|name| seen.insert(name.clone())));
            rows.push(Row { task, fields: fields.into_iter().collect() });
        }
        field_names.truncate(MAX_RESULT_COLUMNS);

        // A name that is taken gets a prefix, so that each column can be sorted by.
        let is_fixed = |name: &str| ["job", "state", "time", "last_line"].contains(&name);
        let column = |name: &str, content| Column { name: name.into(), content };
        let mut columns = vec![column("job", Content::Label)];
        for (position, name) in parameters.iter().enumerate() {
            let prefix = if is_fixed(name) { "param." } else { "" };
            columns.push(column(&format!("{prefix}{name}"), Content::Parameter(position)));
        }
        columns.extend([column("state", Content::State), column("time", Content::Elapsed)]);
        for name in field_names {
            let prefix = if is_fixed(&name) || parameters.contains(&name.as_str()) { "result." } else { "" };
            columns.push(column(&format!("{prefix}{name}"), Content::Field(name)));
        }
        if rows.iter().any(|row| row.task.last_line.is_some()) {
            columns.push(column("last_line", Content::LastLine));
        }
        Self { parameters, rows, columns, now }
    }

    /// Sorts by the column that `key` names, from the highest value if a minus comes before the name. Numbers
    /// come before other text, and empty cells come last either way.
    pub fn sort(&mut self, key: &str) -> Result<(), Failure> {
        let name = key.strip_prefix('-').unwrap_or(key);
        let exact = self.columns.iter().find(|column| column.name == name);
        let Some(column) =
            exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
        else {
            let hint = suggest(name, self.columns.iter().map(|column| column.name.as_str()));
            return Err(Failure::new(
                Kind::Input,
                format!("the table of results has no column {}", excerpt(name)),
            )
            .hint(hint));
        };
        let directed = |order: Ordering| if key.starts_with('-') { order.reverse() } else { order };
        let mut keyed: Vec<_> = std::mem::take(&mut self.rows)
            .into_iter()
            .map(|row| {
                let cell = row.cell(&column.content, self.now);
                (cell.number(), cell.exact_text(), row)
            })
            .collect();
        keyed.sort_by(|(a_number, a_text, _), (b_number, b_text, _)| match (a_number, b_number) {
            (Some(a), Some(b)) => directed(a.total_cmp(b)),
            (None, None) => a_text.is_empty().cmp(&b_text.is_empty()).then(directed(a_text.cmp(b_text))),
            _ => a_number.is_none().cmp(&b_number.is_none()),
        });
        self.rows = keyed.into_iter().map(|(_, _, row)| row).collect();
        Ok(())
    }

    /// Says how many tasks are in each state, such as "5 completed, 1 failed".
    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for row in &self.rows {
            *counts.entry(words::state(row.task.job)).or_default() += 1;
        }
        join(counts.into_iter().map(|(state, count)| format!("{count} {state}")), ", ")
    }

    /// Returns the headings and then the rows, with numbers rounded and long texts cut for a terminal.
    pub fn text_rows(&self) -> Vec<Vec<String>> {
        let heading = |column: &Column| match column.content {
            Content::Parameter(_) | Content::Field(_) => column.name.clone(),
            _ => column.name.to_uppercase().replace('_', " "),
        };
        let cells = |row: &Row| {
            self.columns.iter().map(|column| row.cell(&column.content, self.now).brief_text()).collect()
        };
        [self.columns.iter().map(heading).collect()].into_iter().chain(self.rows.iter().map(cells)).collect()
    }

    /// Returns the names by which the columns can be sorted.
    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// Returns the state of each row's task.
    pub fn states(&self) -> impl Iterator<Item = model::TaskState> {
        self.rows.iter().map(|row| model::TaskState::of(row.task.job))
    }

    /// Returns the table as a CSV file, with whole values and with times in seconds.
    pub fn csv(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let heading = |column: &Column| match column.content {
            Content::Elapsed => "seconds".into(),
            _ => escape_formula(&column.name),
        };
        // Writing to memory cannot fail.
        let _ = writer.write_record(self.columns.iter().map(heading));
        for row in &self.rows {
            let cells = self.columns.iter().map(|column| row.cell(&column.content, self.now));
            let _ = writer.write_record(cells.map(|cell| match cell.number() {
                Some(number) if number.is_finite() => cell.exact_text(),
                _ => escape_formula(&cell.exact_text()),
            }));
        }
        writer.into_inner().unwrap_or_default()
    }

    pub fn json_tasks(self) -> Vec<json::ArrayTask> {
        let task = |Row { task, .. }: Row| json::ArrayTask {
            index: task.index,
            label: task.label(),
            parameters: self
                .parameters
                .iter()
                .zip(task.values)
                .map(|(name, value)| (name.to_string(), value.into()))
                .collect(),
            state: JobState::of(task.job).name.into(),
            exit_status: task.job.ending().and_then(|ending| ending.exit).map(Exit::status),
            seconds: task.job.run().map(|_| json::seconds(task.job.elapsed(self.now))),
            result: task.result.map(BTreeMap::from_iter),
            last_line: task.last_line,
        };
        self.rows.into_iter().map(task).collect()
    }
}

impl TaskRow<'_> {
    fn label(&self) -> String {
        format!("{}_{}", self.job.submission_id(), self.index)
    }
}

impl Row<'_> {
    fn cell(&self, content: &Content, now: Time) -> Cell {
        let task = &self.task;
        let cell = match content {
            Content::Label => Some(Cell::Text(task.label())),
            Content::Parameter(position) => {
                task.values.get(*position).map(|value| Cell::Text(value.to_string()))
            }
            Content::State => Some(Cell::Text(words::state(task.job).into())),
            Content::Elapsed => task.job.run().map(|_| Cell::Elapsed(task.job.elapsed(now))),
            Content::Field(name) => self.fields.get(name).map(Cell::from),
            Content::LastLine => task.last_line.clone().map(Cell::Text),
        };
        cell.unwrap_or(Cell::Empty)
    }
}

impl From<&Value> for Cell {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Empty,
            Value::Number(number) => Self::Number(number.clone()),
            Value::String(text) => Self::Text(text.clone()),
            other => Self::Text(other.to_string()),
        }
    }
}

impl Cell {
    /// Returns the cell as a number, if it is one. NaN is none, since it is neither high nor low.
    fn number(&self) -> Option<f64> {
        self.exact_text().parse().ok().filter(|number: &f64| !number.is_nan())
    }

    fn exact_text(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Elapsed(span) => json::seconds(*span).to_string(),
        }
    }

    fn brief_text(&self) -> String {
        match self {
            Self::Empty => "-".into(),
            Self::Text(text) => shorten(text, MAX_CELL_CHARS).into(),
            Self::Number(number) if number.is_f64() => {
                let six_digits = format!("{:.5e}", number.as_f64().unwrap_or_default());
                Value::from(six_digits.parse::<f64>().unwrap_or_default()).to_string()
            }
            Self::Number(number) => number.to_string(),
            Self::Elapsed(span) => span.roughly().to_string(),
        }
    }
}

/// Returns a field, or if it is an object all the fields inside it.
fn flatten(name: &str, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(inner) => {
            inner.iter().flat_map(|(key, value)| flatten(&format!("{name}.{key}"), value)).collect()
        }
        value => vec![(name.into(), value.clone())],
    }
}

#[cfg(test)]
mod tests {
    use model::{Gid, JobId, JobSpec, ResolvedResources, Uid, UnixUser};
    use serde_json::json;

    use super::*;

    fn job() -> Job {
        let owner = UnixUser { uid: Uid(1), gid: Gid(1), name: "ada".into(), group: "ada".into() };
        Job::new(JobId(7), owner, Time(0), JobSpec::default(), ResolvedResources::default())
    }

    fn table(job: &Job) -> TaskTable<'_> {
        let tasks = [
            ("-1", Some(json!(10))),
            ("=1+1", Some(json!("NaN"))),
            ("c", None),
            ("d", Some(json!(0.123456789))),
        ];
        let row = |(index, (value, loss)): (u32, (&'static str, Option<Value>))| TaskRow {
            index,
            job,
            values: vec![value],
            last_line: loss.is_none().then(|| "Killed".into()),
            result: loss.map(|loss| vec![("val".into(), json!({"loss": loss})), ("x".into(), json!(1))]),
        };
        TaskTable::new(vec!["x"], (0..).zip(tasks).map(row).collect(), Time(0))
    }

    #[test]
    fn numbers_sort_as_numbers_and_what_is_missing_is_never_the_best() {
        let job = job();
        let losses = |key: &str| {
            let mut table = table(&job);
            table.sort(key).unwrap();
            table.text_rows().iter().map(|row| row[4].clone()).collect::<Vec<_>>()
        };
        assert_eq!(losses("val.loss"), ["val.loss", "0.123457", "10", "NaN", "-"]);
        assert_eq!(losses("-val.loss"), ["val.loss", "10", "0.123457", "NaN", "-"]);
        assert!(table(&job).sort("val.los").unwrap_err().hint.unwrap().contains("val.loss"));
    }

    #[test]
    fn the_csv_has_whole_numbers_and_no_formula() {
        let expected = "job,x,state,seconds,val.loss,result.x,last_line\n\
                        7_0,-1,waiting,,10,1,\n\
                        7_1,'=1+1,waiting,,NaN,1,\n\
                        7_2,c,waiting,,,,Killed\n\
                        7_3,d,waiting,,0.123456789,1,\n";
        assert_eq!(String::from_utf8(table(&job()).csv()).unwrap(), expected);
    }
}
