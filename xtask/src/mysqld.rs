//! One MySQL or MariaDB server on loopback, which lasts as long as its value. The tests build this
//! file too, for the servers that they purge or set up otherwise.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::server::{Server, free_port};

/// Small, and unsafe in a power cut. The time zone is one that no client should depend on.
const SETTINGS: [&str; 15] = [
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--default-time-zone=+08:00",
    "--performance-schema=OFF",
    "--innodb-buffer-pool-size=64M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=OFF",
    "--innodb-use-native-aio=OFF",
    "--max-connections=500",
    "--local-infile=ON",
    "--server-id=1",
    "--log-bin=binlog",
    "--sync-binlog=0",
    "--binlog-format=ROW",
    "--binlog-row-metadata=FULL",
];
pub const GTIDS: [&str; 2] = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"];

pub struct Mysqld {
    pub port: u16,
    _server: Server,
    _data: TempDir,
}

impl Mysqld {
    /// `tools` has the folders `mysql` and `mariadb`. `options` take the place of the usual ones.
    pub fn start(tools: &Path, is_mariadb: bool, options: &[&str]) -> io::Result<Self> {
        let (data, mariadb) = (tempfile::tempdir()?, tools.join("mariadb/usr"));
        let share = ["share/mariadb", "share/mysql"].map(|folder| mariadb.join(folder));
        let share = &share[usize::from(!share[0].join("english").exists())];
        let daemon = || {
            let program = if is_mariadb { mariadb.join("sbin/mariadbd") } else { tools.join("mysql/bin/mysqld") };
            let (mut command, folder) = (Command::new(program), data.path().display());
            command.arg("--no-defaults").args(SETTINGS).arg(format!("--datadir={folder}/data"));
            command.arg(format!("--socket={folder}/socket")).arg(format!("--tmpdir={folder}"));
            command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
            if is_mariadb {
                command.env("LD_LIBRARY_PATH", mariadb.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH)));
                command.arg("--innodb-log-file-size=32M").arg("--lc-messages-dir").arg(share);
            } else {
                command.args(["--mysqlx=OFF", "--auto-generate-certs=OFF"]);
            }
            command.args(options);
            command
        };

        let (script, mut first) = (data.path().join("script.sql"), daemon());
        fs::create_dir(data.path().join("data"))?;
        if is_mariadb {
            let prefix = share.file_name().unwrap_or_default().display();
            let tables = fs::read_to_string(share.join(format!("{prefix}_system_tables.sql")))?;
            fs::write(&script, format!("CREATE DATABASE mysql;\nUSE mysql;\n{tables}"))?;
            first.arg("--bootstrap").stdin(File::open(&script)?);
        } else {
            first.arg("--initialize-insecure");
        }
        let Output { status, stderr, .. } = first.output()?;
        if !status.success() {
            return Err(io::Error::other(format!("no server was set up: {}", String::from_utf8_lossy(&stderr))));
        }

        // Without name resolution, `root@localhost` cannot log in over TCP.
        fs::write(&script, "CREATE USER root@`127.0.0.1`;\nGRANT ALL ON *.* TO root@`127.0.0.1` WITH GRANT OPTION;\n")?;
        let port = free_port()?;
        let mut server = Server::launch(daemon().arg("--init-file").arg(&script).arg(format!("--port={port}")))?;
        let mut ping = Command::new(tools.join("mysql/bin/mysql"));
        ping.args(["--no-defaults", "--host=127.0.0.1", &format!("--port={port}"), "--user=root", "--execute=DO 1"]);
        server.wait_until(|| ping.output().is_ok_and(|output| output.status.success()))?;
        Ok(Self { port, _server: server, _data: data })
    }
}
