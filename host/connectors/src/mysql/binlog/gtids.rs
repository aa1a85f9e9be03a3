//! Sets of global transaction ids. They tell whether a server still has a job's history, and
//! whether purged files held anything that the job has not read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use mysql_common::binlog::BinlogCtx;
use mysql_common::binlog::consts::{BinlogVersion, EventType};
use mysql_common::binlog::events::{FormatDescriptionEvent, GtidEvent};
use mysql_common::io::ParseBuf;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::bytes::{take_array, take_number};

/// Who numbers transactions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Issuer {
    /// MySQL's: a server's UUID and a tag, which may be empty.
    Server(u128, String),
    /// MariaDB's, where a number stands for all up to it.
    Domain(u32),
}

/// The ranges of each issuer are in order, and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Gtids(BTreeMap<Issuer, Vec<RangeInclusive<u64>>>);

impl Gtids {
    /// Reads `uuid:1-5:tag:7,…`, `domain-server-number,…` or this type's own text.
    pub fn parse(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for member in text.split(',').map(str::trim).filter(|member| !member.is_empty()) {
            let Some((server, parts)) = member.split_once(':') else {
                let (domain, number) = (member.split('-').next()?, member.rsplit('-').next()?);
                set.add(Issuer::Domain(domain.parse().ok()?), 1..=number.parse().ok()?);
                continue;
            };
            let (server, mut tag) = (u128::from_str_radix(&server.replace('-', ""), 16).ok()?, "");
            // In `gtid_owned`, the owner's thread follows a `#`.
            for part in parts.split(':').filter_map(|part| part.split('#').next()) {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                match first.parse() {
                    Ok(first) => set.add(Issuer::Server(server, tag.into()), first..=last.parse().ok()?),
                    Err(_) => tag = part,
                }
            }
        }
        Some(set)
    }

    /// Reads MySQL's event that lists the transactions of earlier files.
    pub fn of_previous(mut body: &[u8]) -> Option<Self> {
        let count = take_number(&mut body, 8)?;
        let has_tags = count >> 56 == 1;
        let mut set = Self::default();
        for _ in 0..if has_tags { count << 8 >> 16 } else { count } {
            let server = u128::from_be_bytes(take_array(&mut body)?);
            let length = if has_tags { take_number(&mut body, 1)? >> 1 } else { 0 };
            let tag = str::from_utf8(body.split_off(..length as usize)?).ok()?;
            for _ in 0..take_number(&mut body, 8)? {
                let (first, end) = (take_number(&mut body, 8)?, take_number(&mut body, 8)?);
                set.add(Issuer::Server(server, tag.into()), first..=end.checked_sub(1)?);
            }
        }
        Some(set)
    }

    /// Reads MariaDB's event of the same purpose.
    pub fn of_list(mut body: &[u8]) -> Option<Self> {
        let mut set = Self::default();
        // The top four bits are flags.
        for _ in 0..take_number(&mut body, 4)? & 0x0FFF_FFFF {
            let (domain, _server) = (take_number(&mut body, 4)?, take_number(&mut body, 4)?);
            set.add(Issuer::Domain(domain as u32), 1..=take_number(&mut body, 8)?);
        }
        Some(set)
    }

    pub fn add(&mut self, issuer: Issuer, new: RangeInclusive<u64>) {
        if new.is_empty() {
            return;
        }
        let ranges = self.0.entry(issuer).or_default();
        let first = ranges.partition_point(|range| range.end().saturating_add(1) < *new.start());
        let end = ranges.partition_point(|range| *range.start() <= new.end().saturating_add(1));
        let join = |all: RangeInclusive<u64>, one: RangeInclusive<u64>| {
            *all.start().min(one.start())..=*all.end().max(one.end())
        };
        let joined = ranges.drain(first..end).fold(new, join);
        ranges.insert(first, joined);
    }

    pub fn add_all(&mut self, other: Self) {
        for (issuer, ranges) in other.0 {
            ranges.into_iter().for_each(|range| self.add(issuer.clone(), range));
        }
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut left = Self::default();
        for (issuer, range) in self.0.iter().flat_map(|(issuer, all)| all.iter().map(move |range| (issuer, range))) {
            let mut from = *range.start();
            for hole in other.0.get(issuer).into_iter().flatten() {
                left.add(issuer.clone(), from..=hole.start().saturating_sub(1).min(*range.end()));
                from = from.max(hole.end().saturating_add(1));
            }
            left.add(issuer.clone(), from..=*range.end());
        }
        left
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a message.
    pub fn describe(&self) -> String {
        let describe = |(issuer, ranges): (&Issuer, &Vec<RangeInclusive<u64>>)| match (issuer, &ranges[..]) {
            (Issuer::Domain(domain), [range]) => format!("{} to {} of domain {domain}", range.start(), range.end()),
            _ => Self([(issuer.clone(), ranges.clone())].into()).to_string(),
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// Reads MySQL's event that begins a transaction: its issuer, its number, and the microseconds at
/// which this server committed it.
pub(super) fn read_gtid(body: &[u8], is_tagged: bool) -> Option<(Issuer, u64, u64)> {
    static FORMAT: std::sync::LazyLock<FormatDescriptionEvent<'_>> =
        std::sync::LazyLock::new(|| FormatDescriptionEvent::new(BinlogVersion::Version4));
    let kind = if is_tagged { EventType::GTID_TAGGED_LOG_EVENT } else { EventType::GTID_EVENT };
    let event: GtidEvent = ParseBuf(body).parse(BinlogCtx::new(body.len(), &FORMAT, kind as u8)).ok()?;
    let tag = event.tag().map(|tag| tag.as_str().to_owned()).unwrap_or_default();
    Some((Issuer::Server(u128::from_be_bytes(event.sid()), tag), event.gno(), event.immediate_commit_timestamp()))
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (issuer, ranges)) in self.0.iter().enumerate() {
            f.write_str(if at == 0 { "" } else { "," })?;
            match issuer {
                Issuer::Domain(domain) => write!(f, "{domain}-{}", ranges.last().map_or(0, |range| *range.end()))?,
                Issuer::Server(server, tag) => {
                    write!(f, "{}", uuid::Uuid::from_u128(*server))?;
                    if !tag.is_empty() {
                        write!(f, ":{tag}")?;
                    }
                    ranges.iter().try_for_each(|range| write!(f, ":{}-{}", range.start(), range.end()))?;
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Gtids {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Gtids {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a set of GTIDs"))
    }
}
