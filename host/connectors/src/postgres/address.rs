//! What a `postgres://` URL says. Options have the names that libpq gives them.

use std::time::Duration;

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};

use crate::sql::tls::{Tls, TlsMode};
use crate::sql::url::{Parts, host_and_port};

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
        let mut given = Parts::of(url, &OPTIONS)?;
        let user = given.take("user").ok_or_else(|| {
            Error::job("the url names no user").help("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
        })?;
        let roots = given.take("sslrootcert");
        let mode = match (given.take("sslmode").as_deref(), &roots) {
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
        let identity = given.pair("sslcert", "sslkey")?;
        Ok(Self {
            host: given.take("host").unwrap_or_else(|| "localhost".into()),
            port: given.number("port", 5432)?,
            password: given.take("password"),
            database: given.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            application: given.take("application_name").unwrap_or_else(|| "cofferdam".into()),
            options: given.take("options"),
            timeout: Duration::from_secs(given.number("connect_timeout", 10)?.into()),
            row_security: match given.take("row_security").as_deref() {
                Some("on") => true,
                Some("off") | None => false,
                Some(_) => return Err(Error::job("`row_security` must be on or off")),
            },
            tls: Tls::new(mode, roots, identity),
        })
    }

    pub fn host_and_port(&self) -> String {
        host_and_port(&self.host, self.port)
    }
}
