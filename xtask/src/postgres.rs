//! A PostgreSQL server on loopback, which lasts as long as its value.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Signal, geteuid};

use crate::server::{Server, free_port};
use crate::tools::Tools;
use crate::{Size, certificates, output};

pub const NOBODY: u32 = 65534;

/// A login's name says how it must prove itself. Only the superuser needs no proof.
const ACCESS: &str = "host all postgres 127.0.0.1/32 trust
host all /^md5_ 127.0.0.1/32 md5
host all /^clear_ 127.0.0.1/32 password
hostssl all /^certified_ 127.0.0.1/32 trust clientcert=verify-ca
host all /^certified_ 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
";

pub struct Postgres {
    pub url: String,
    _server: Server,
    data: tempfile::TempDir,
}

impl Postgres {
    pub fn start(tools: &Tools, size: Size) -> Result<Self> {
        let data = tempfile::tempdir()?;
        let program = |name| {
            let mut command = Command::new(tools.program(name));
            command.current_dir(data.path()).arg("-D").arg(data.path());
            if geteuid().is_root() {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        if geteuid().is_root() {
            std::os::unix::fs::chown(data.path(), Some(NOBODY), Some(NOBODY))?;
        }
        output(
            program("initdb")
                .args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync", "--locale=C"])
                .args(["--locale-provider=builtin", "--builtin-locale=PG_UNICODE_FAST"]),
        )?;
        std::fs::write(data.path().join("pg_hba.conf"), ACCESS)?;
        certificates::make(&tools.program("openssl"), data.path())?;
        if geteuid().is_root() {
            std::os::unix::fs::chown(data.path().join("server.key"), Some(NOBODY), Some(NOBODY))?;
        }
        let port = free_port()?.to_string();
        let settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "timezone=UTC",
            "max_connections=300",
            "wal_level=logical",
            "max_replication_slots=100",
            "max_wal_senders=100",
            "ssl=on",
            "ssl_cert_file=server.pem",
            "ssl_ca_file=ca.pem",
        ];
        let large = ["shared_buffers=1GB", "max_wal_size=8GB"].iter().filter(|_| size == Size::Large);
        let settings = settings.iter().chain(large).flat_map(|setting| ["-c", setting]);
        let mut server = Server::launch(program("postgres").args(["-p", &port]).args(settings))?;
        // Killing it would leave its shared memory behind.
        server.stop = Signal::INT;
        let mut ping = Command::new(tools.program("pg_isready"));
        ping.args(["-h", "127.0.0.1", "-p", &port]);
        server.wait_until(|| output(&mut ping).is_ok())?;
        Ok(Self { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), _server: server, data })
    }

    pub fn provide(&self, command: &mut Command) {
        command.env("COFFERDAM_TEST_POSTGRES", &self.url).env("COFFERDAM_TEST_POSTGRES_CERTIFICATES", self.data.path());
    }
}
