//! The tasks that make the table of an array, for which they read its tasks' results and logs.

use std::collections::BTreeMap;

use cli_core::task_rows::{program_of, read_rows};
use cli_core::{output, records};
use model::{Failure, JobId, JobView, Kind, TaskState};
use protocol::{ArrayQuery, Client};
use views::json::TaskPage;
use views::request::ListTasks;
use views::task::{ExportTasks, TaskListing};
use views::task_table::TaskTable;

/// The number of tasks on a page that is not sorted.
const PAGE_SIZE: u32 = 100;

/// Calls `use_table` with the table of these tasks of the array `first`.
fn with_table<T>(
    client: &mut Client,
    first: JobId,
    tasks: &BTreeMap<Option<u32>, &JobView>,
    use_table: impl FnOnce(TaskTable) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let program = match tasks.values().next() {
        Some(view) => program_of(client, &view.job)?,
        None => None,
    };
    let sweep = program.and_then(|program| program.sweep).unwrap_or_default();
    let rows = read_rows(tasks, &sweep, client.check_access(first).is_ok());
    use_table(TaskTable::new(sweep.names().collect(), rows, output::now()))
}

pub fn list_tasks(request: ListTasks) -> Result<TaskListing, Failure> {
    let mut client = Client::connect()?;
    let array = JobId(request.job);
    let query = ArrayQuery {
        states: Vec::from_iter(request.state),
        from: request.from.unwrap_or(0),
        ..ArrayQuery::first(array, if request.sort.is_some() { ArrayQuery::MAX_TASKS } else { PAGE_SIZE })
    };
    let page = client
        .array_page(query)?
        .ok_or_else(|| Failure::new(Kind::Input, format!("job {array} is not a job array")))?;
    if request.sort.is_some() && page.next.is_some() {
        let message = format!("only up to {} tasks can be sorted here", ArrayQuery::MAX_TASKS);
        return Err(Failure::new(Kind::Input, message)
            .hint("choose one state to show fewer tasks, or download the table"));
    }
    let records = client.records_of_page(&page)?;
    let record_of = |(index, submission): &(u32, JobId)| {
        let has_task = |view: &&JobView| {
            view.job
                .array
                .as_ref()
                .is_some_and(|array| array.id == *submission && array.indices().contains(*index))
        };
        Some((Some(*index), records.iter().find(has_task)?))
    };
    let tasks = page.tasks.iter().filter_map(record_of).collect();
    with_table(&mut client, array, &tasks, |mut table| {
        if let Some(key) = &request.sort {
            table.sort(key)?;
        }
        let counts = TaskState::ALL.map(|state| (state.name().into(), page.counts.of(state))).into();
        Ok(TaskListing {
            columns: table.column_names(),
            rows: table.states().zip(table.text_rows().into_iter().skip(1)).collect(),
            page: TaskPage { counts, tasks: table.json_tasks(), next: page.next },
        })
    })
}

pub fn export_tasks(task: ExportTasks) -> Result<String, Failure> {
    let mut client = Client::connect()?;
    let (lineage, _) = records::lineage(&mut client, &task.job.into())?;
    with_table(&mut client, task.job, &lineage.latest(), |table| {
        Ok(String::from_utf8_lossy(&table.csv()).into())
    })
}
