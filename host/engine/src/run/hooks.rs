//! The sink's `pre_sql` and `post_sql`, each run once for a run however often that is resumed.

use std::collections::BTreeMap;

use cofferdam_core::{Result, Sink, lock};

use super::Run;
use crate::state::TargetRecord;

pub(super) const PRE_SQL: &str = "pre_sql";
pub(super) const POST_SQL: &str = "post_sql";

/// The target remembers that they ran until that is in the run state.
pub(super) fn once(
    run: &Run,
    job: &str,
    name: &str,
    statements: &[String],
    sink: &dyn Sink,
    records: &BTreeMap<String, TargetRecord>,
) -> Result<()> {
    if !records.get(name).is_some_and(|record| record.complete) {
        lock(&run.state).start_targets(&run.id, [(name, &TargetRecord::default())])?;
        sink.run_once(&run.load_id(name), statements).map_err(|error| error.within(name))?;
        lock(&run.state).complete_targets(&run.id, &[name], job, None)?;
    }
    sink.clear(&run.load_id(name))
}
