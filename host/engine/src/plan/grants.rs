//! What a job lets a node see and do.

use std::collections::HashSet;
use std::time::Duration;

use cofferdam_core::types::NodePlan;
use cofferdam_core::{Error, Field, Result};
use cofferdam_sandbox::{HttpGrant, Origin, Secret};

use crate::job::HttpSettings;

/// The columns of `input` that a node is told about.
pub(super) fn columns(granted: Option<&[String]>, input: &[Field]) -> Result<Vec<Field>> {
    let Some(granted) = granted else { return Ok(input.to_vec()) };
    for (at, name) in granted.iter().enumerate() {
        Field::find(input, name).map_err(|why| Error::job(why).at(at))?;
    }
    Ok(input.iter().filter(|field| granted.contains(&field.name)).cloned().collect())
}

/// Refuses a plan that touches a column which the node may not see.
pub(super) fn check(plan: &NodePlan, input: &[Field], visible: &[Field]) -> Result<(), String> {
    // Some targets ignore case, and there `SSN` would land in the hidden `ssn`.
    let visible: HashSet<_> = visible.iter().map(|field| field.name.as_str()).collect();
    let hidden: HashSet<_> = input
        .iter()
        .filter(|field| !visible.contains(field.name.as_str()))
        .map(|field| field.name.to_lowercase())
        .collect();
    let uses = (plan.reads.iter().map(|name| ("read", name)))
        .chain(plan.writes.iter().map(|field| ("write", &field.name)))
        .chain(plan.drops.iter().map(|name| ("drop", name)))
        .chain(plan.renames.iter().flat_map(|(old, new)| [("rename", old), ("write", new)]));
    for (verb, name) in uses {
        if !visible.contains(name.as_str()) && hidden.contains(&name.to_lowercase()) {
            return Err(format!("it wants to {verb} the column `{name}`, which is not among its `columns`"));
        }
    }
    if !plan.order.is_empty() && !hidden.is_empty() {
        return Err("it wants to reorder the columns, and `columns` hides some of them".into());
    }
    let mut names = plan.writes.iter().map(|field| &field.name).chain(plan.renames.iter().map(|(_, new)| new));
    match names.find(|name| !visible.contains(name.as_str()) && name.contains(char::is_control)) {
        Some(name) => Err(format!("the column name `{name}` holds a control character")),
        None => Ok(()),
    }
}

pub(super) fn http(settings: &HttpSettings) -> Result<HttpGrant> {
    let hosts = settings
        .hosts
        .iter()
        .enumerate()
        .map(|(at, host)| host.parse().map_err(|why: String| Error::job(why).at(at).at("hosts")));
    let hosts: Vec<Origin> = hosts.collect::<Result<_>>()?;
    let secrets = settings.secrets.iter().map(|(name, secret)| {
        let host = match (&secret.host, hosts.as_slice()) {
            (Some(host), _) => host.parse().ok().filter(|host| hosts.contains(host)),
            (None, [only]) => Some(only.clone()),
            (None, _) => None,
        };
        let host = host.ok_or_else(|| {
            Error::job(format!("the secret `{name}` needs a `host`, one of those in `hosts`")).at(name).at("secrets")
        })?;
        let header = secret.header.clone().unwrap_or_else(|| "Authorization".into());
        Ok((name.clone(), Secret { host, header, value: secret.value.clone() }))
    });
    Ok(HttpGrant {
        secrets: secrets.collect::<Result<_>>()?,
        hosts,
        addresses: settings.addresses.clone(),
        calls: settings.calls.unwrap_or(10_000),
        size: settings.size.map_or(8 << 20, |size| size.0),
        timeout: settings.timeout.map_or(Duration::from_secs(30), |span| span.0),
        concurrency: settings.concurrency.map_or(8, |count| count.get().min(1024)),
    })
}
