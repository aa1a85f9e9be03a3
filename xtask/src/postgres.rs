//! A PostgreSQL server on loopback, which lasts as long as its value.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::output;
use crate::tools::Tools;

const NOBODY: u32 = 65534;

pub struct Postgres {
    pub url: String,
    server: Child,
    _data: tempfile::TempDir,
}

impl Postgres {
    pub fn start(tools: &Tools) -> Result<Self> {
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
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC"];
        let server = program("postgres")
            .args(["-p", &port])
            .args(settings.iter().flat_map(|setting| ["-c", setting]))
            .stderr(Stdio::null())
            .spawn()?;
        let mut postgres = Self { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), server, _data: data };
        let deadline = Instant::now() + Duration::from_secs(60);
        while output(Command::new(tools.program("pg_isready")).args(["-h", "127.0.0.1", "-p", &port])).is_err() {
            ensure!(postgres.server.try_wait()?.is_none() && Instant::now() < deadline, "PostgreSQL did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(postgres)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if matches!(self.server.try_wait(), Ok(None))
            && kill_process(Pid::from_child(&self.server), Signal::INT).is_ok()
        {
            let _ = self.server.wait();
        }
    }
}
