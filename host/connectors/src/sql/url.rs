//! Takes a server's URL apart. No error holds any part of its password.

use std::collections::BTreeMap;

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};
use percent_encoding::percent_decode_str;

/// The parts that are not empty, decoded: `user`, `password`, `host`, `port`, `dbname` and the options.
pub(crate) struct Parts(BTreeMap<&'static str, String>);

impl Parts {
    pub fn of(url: &str, options: &[&'static str]) -> Result<Self> {
        let malformed = |cause: &dyn std::fmt::Display| {
            Error::job(format!("the url is not valid: {cause}"))
                .help("percent-encode any of @ / ? # in the login, or take it from ${env:NAME}")
        };
        let url = url::Url::parse(url).map_err(|error| malformed(&error))?;
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let pairs: Vec<_> = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        // Part of a password would otherwise be taken for a name, and be printed.
        if url.fragment().is_some() || url.path().contains('@') || pairs.iter().any(|(name, _)| name.contains('@')) {
            return Err(malformed(&"it has a stray @ or #"));
        }
        let port = url.port().map(|port| port.to_string()).unwrap_or_default();
        let mut all = vec![
            ("user", url.username()),
            ("password", url.password().unwrap_or_default()),
            ("host", url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
            ("port", &port),
            ("dbname", url.path().strip_prefix('/').unwrap_or_default()),
        ];
        for (name, value) in pairs {
            let known = options.iter().find(|known| **known == name);
            all.push((known.ok_or_else(|| Error::job(no_such("url option", name, options.iter().copied())))?, value));
        }
        let mut parts = BTreeMap::new();
        for (name, value) in all {
            let value = percent_decode_str(value).decode_utf8().ok().filter(|value| !value.contains('\0'));
            let value = value.ok_or_else(|| Error::job(format!("the url's `{name}` is not UTF-8 text")))?;
            if !value.is_empty() {
                parts.insert(name, value.into_owned());
            }
        }
        Ok(Self(parts))
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn number(&mut self, name: &str, default: u16) -> Result<u16> {
        let number = self.take(name).map_or(Some(default), |text| text.parse().ok().filter(|number| *number > 0));
        number.ok_or_else(|| Error::job(format!("`{name}` must be a number from 1 to 65535")))
    }

    /// Two options, of which neither is of use without the other.
    pub fn pair(&mut self, first: &str, second: &str) -> Result<Option<(String, String)>> {
        match (self.take(first), self.take(second)) {
            (Some(_), None) | (None, Some(_)) => Err(Error::job(format!("`{first}` and `{second}` go together"))),
            (first, second) => Ok(first.zip(second)),
        }
    }
}

pub(crate) fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
