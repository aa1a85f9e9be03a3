//! What a run is given besides its job file, and how a resumed run gets that back.

use cofferdam_core::{Error, Result};
use indexmap::IndexMap;
use jiff::tz::TimeZone;

use super::{Job, JobFile};
use crate::State;

/// What is given to a run besides its job file.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Given {
    /// They take the place of the job's own `params`.
    pub params: IndexMap<String, String>,
    /// The local time for which the run is scheduled, as `2026-02-01T00:00:00`. By default now.
    pub scheduled: Option<String>,
}

impl Given {
    /// These, with `newer` in their place where it has any.
    pub fn overlaid(&self, newer: &Self) -> Self {
        let params = self.params.iter().chain(&newer.params).map(|(name, value)| (name.clone(), value.clone()));
        Self { params: params.collect(), scheduled: newer.scheduled.clone().or_else(|| self.scheduled.clone()) }
    }

    pub(super) fn time(&self, zone: &TimeZone) -> jiff::civil::DateTime {
        self.scheduled
            .as_ref()
            .and_then(|text| text.parse().ok())
            .unwrap_or_else(|| zone.to_datetime(jiff::Timestamp::now()))
    }

    /// These, for a run that is scheduled for `time`.
    pub(super) fn at(self, time: jiff::civil::DateTime) -> Self {
        Self { scheduled: Some(time.strftime("%FT%T").to_string()), ..self }
    }

    /// Schedules the run for a business date: at the start of the day after it, or at the time that follows the date.
    pub fn set_business_date(&mut self, text: &str) -> Result<()> {
        let scheduled = text.parse::<jiff::civil::DateTime>().and_then(|business| business.tomorrow());
        self.scheduled =
            Some(scheduled.map_err(|_| Error::job(format!("`{text}` is not a date, such as 2026-01-31")))?.to_string());
        Ok(())
    }
}

impl JobFile {
    /// Like [`JobFile::parse`], but if that resumes the job's unfinished run, with what that began with.
    pub fn parse_to_resume(&self, given: &Given) -> Result<Job> {
        let mut state = self.store().existing()?;
        let last = state.as_mut().map(|state| state.unfinished(&self.name()?, "load")).transpose()?.flatten();
        let resumed = last.and_then(|last| {
            self.parse(&last.given.overlaid(given)).ok().filter(|job| job.fingerprint == last.fingerprint)
        });
        resumed.map_or_else(|| self.parse_by_history(state, given), Ok)
    }

    /// What the job's unfinished run was given, if that run has committed rows, can still be resumed, and so must end
    /// before one with `given` can begin.
    pub fn to_finish_before(&self, given: &Given) -> Result<Option<Given>> {
        let Some(mut state) = self.store().existing()? else { return Ok(None) };
        let Some(last) = state.unfinished(&self.name()?, "load")? else { return Ok(None) };
        let targets = state.targets(&last.id)?;
        let has_rows = targets.values().any(|target| target.counts().rows_written > 0 || !target.prepared.is_empty());
        let resumes = |given: &Given| self.parse(given).map(|job| job.fingerprint == last.fingerprint);
        Ok((has_rows && resumes(&last.given)? && !resumes(given)?).then_some(last.given))
    }

    /// Like [`JobFile::parse`], but a job that follows its source keeps the parameters and date that it had.
    pub fn parse_as_followed(&self, given: &Given) -> Result<Job> {
        self.parse_by_history(self.store().existing()?, given)
    }

    fn parse_by_history(&self, state: Option<State>, given: &Given) -> Result<Job> {
        let last = state.map(|mut state| state.runs(&self.name()?, Some("follow"), 1)).transpose()?.unwrap_or_default();
        let kept = last.first().and_then(|last| self.parse(&last.given.overlaid(given)).ok());
        kept.filter(|job| job.settings.follows()).map_or_else(|| self.parse(given), Ok)
    }
}
