//! A server of a test's own, which it may crash.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::database::Database;
use crate::project::Outcome;

const NOBODY: u32 = 65534;

pub struct OwnServer {
    data: tempfile::TempDir,
    port: u16,
}

impl OwnServer {
    pub fn start() -> Self {
        let server = Self {
            data: tempfile::tempdir().unwrap(),
            port: TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(server.data.path(), Some(NOBODY), None).unwrap();
        }
        server.control(&["initdb", "-o", "-U postgres -A trust -E UTF8 --locale=C --no-sync"]).succeeds();
        let options = format!("-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories=", server.port);
        server.control(&["start", "-l", "log", "-o", &options]).succeeds();
        server
    }

    pub fn database(&self) -> Database {
        Database { url: format!("postgres://postgres@127.0.0.1:{}/postgres", self.port), name: "postgres".into() }
    }

    pub fn crash_and_restart(&self) {
        self.control(&["restart", "-l", "log", "-m", "immediate"]).succeeds();
    }

    fn control(&self, arguments: &[&str]) -> Outcome {
        let mut command = Command::new(PathBuf::from(std::env::var_os("COFFERDAM_TEST_TOOLS").unwrap()).join("pg_ctl"));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Outcome::of(command.args(arguments).arg("-D").arg(self.data.path()).current_dir(self.data.path()))
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.control(&["stop", "-m", "immediate"]);
    }
}
