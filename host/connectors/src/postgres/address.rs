//! What a `postgres://` URL says. Options have the names that libpq gives them.

use std::collections::BTreeMap;
use std::time::Duration;

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};
use percent_encoding::percent_decode_str;

use super::tls::{Tls, TlsMode};

const OPTIONS: [&str; 13] = [
    "application_name",
    "connect_timeout",
    "dbname",
    "host",
    "options",
    "password",
    "port",
    "row_security",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

pub(super) struct Address {
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub application: String,
    /// Command-line options for the server, such as `-c search_path=sales`.
    pub options: Option<String>,
    pub timeout: Duration,
    /// Row-level security may hide rows without an error.
    pub row_security: bool,
    pub tls: Tls,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let mut given = parts(url)?;
        let mut take = |name: &str| given.remove(name);
        let number = |name: &str, text: Option<String>, default: u16| {
            text.map_or(Some(default), |text| text.parse().ok().filter(|number| *number > 0))
                .ok_or_else(|| Error::job(format!("`{name}` must be a number from 1 to 65535")))
        };
        let user = take("user").ok_or_else(|| {
            Error::job("the url names no user").help("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
        })?;
        let roots = take("sslrootcert");
        let mode = match (take("sslmode").as_deref(), &roots) {
            (Some("disable"), _) => TlsMode::Disable,
            (Some("verify-full"), _) | (None, Some(_)) => TlsMode::VerifyFull,
            (Some("verify-ca"), _) | (Some("require" | "prefer"), Some(_)) => TlsMode::VerifyCa,
            (Some("require"), None) => TlsMode::Require,
            (Some("prefer") | None, None) => TlsMode::Prefer,
            (Some(other), _) => {
                let modes = ["disable", "prefer", "require", "verify-ca", "verify-full"];
                return Err(Error::job(no_such("sslmode", other, modes)));
            }
        };
        let roots = roots.filter(|roots| roots != "system");
        if mode == TlsMode::VerifyCa && roots.is_none() {
            return Err(Error::job("a public authority vouches for anyone's server, so its name must be checked too")
                .help("use sslmode=verify-full, or name your own authority's file in `sslrootcert`"));
        }
        let identity = match (take("sslcert"), take("sslkey")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(Error::job("`sslcert` and `sslkey` go together")),
        };
        Ok(Self {
            host: take("host").unwrap_or_else(|| "localhost".into()),
            port: number("port", take("port"), 5432)?,
            password: take("password"),
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            application: take("application_name").unwrap_or_else(|| "cofferdam".into()),
            options: take("options"),
            timeout: Duration::from_secs(number("connect_timeout", take("connect_timeout"), 10)?.into()),
            row_security: match take("row_security").as_deref() {
                Some("on") => true,
                Some("off") | None => false,
                Some(_) => return Err(Error::job("`row_security` must be on or off")),
            },
            tls: Tls::new(mode, roots, identity),
        })
    }

    pub fn host_and_port(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

/// The parts of the URL that are not empty, decoded, under the names of their options.
fn parts(url: &str) -> Result<BTreeMap<&'static str, String>> {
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
    let main = [
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("host", url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
        ("port", &port),
        ("dbname", url.path().strip_prefix('/').unwrap_or_default()),
    ];
    let mut parts = BTreeMap::new();
    for (name, value) in main.into_iter().chain(pairs) {
        let name = OPTIONS
            .into_iter()
            .find(|known| *known == name)
            .ok_or_else(|| Error::job(no_such("url option", name, OPTIONS)))?;
        let value = percent_decode_str(value).decode_utf8().ok().filter(|value| !value.contains('\0'));
        let value = value.ok_or_else(|| Error::job(format!("the url's `{name}` is not UTF-8 text")))?;
        if !value.is_empty() {
            parts.insert(name, value.into_owned());
        }
    }
    Ok(parts)
}
