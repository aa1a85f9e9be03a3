//! An OpenSearch server on loopback, which lasts as long as its value.

use std::fs::{self};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::postgres::NOBODY;
use crate::server::Server;
use crate::tools::Tools;
use crate::{Size, get, root};

pub struct OpenSearch {
    server: Server,
    data: TempDir,
}

impl OpenSearch {
    /// Does not wait for it.
    pub fn launch(tools: &Tools, size: Size) -> Result<Self> {
        let prefix = tools.conda("opensearch", &root().join("xtask/opensearch.yml"))?;
        let (home, data) = (prefix.join("libexec/opensearch"), tempfile::tempdir()?);
        // The package lacks this folder, and the server does not start without it.
        fs::create_dir_all(home.join("plugins"))?;
        let config = data.path().join("config");
        fs::create_dir(&config)?;
        for name in ["opensearch.yml", "log4j2.properties"] {
            fs::copy(home.join("config").join(name), config.join(name))?;
        }
        // These would write into the installation.
        let options = fs::read_to_string(home.join("config/jvm.options"))?;
        let options: Vec<_> =
            options.lines().filter(|line| !line.contains("logs/") && !line.contains("HeapDump")).collect();
        fs::write(config.join("jvm.options"), options.join("\n"))?;

        let mut command = Command::new(home.join("bin/opensearch"));
        if rustix::process::geteuid().is_root() {
            for folder in [data.path(), &config] {
                std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY))?;
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        // The tests are over before the optimising compiler would have paid for itself.
        let java = if size == Size::Large { "-Xms2g -Xmx2g" } else { "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1" };
        command
            .current_dir(&data)
            .env("OPENSEARCH_JAVA_HOME", prefix.join("lib/jvm"))
            .env("OPENSEARCH_JAVA_OPTS", java);
        command.env("OPENSEARCH_PATH_CONF", config).env("OPENSEARCH_TMPDIR", data.path());
        command.args(["data", "logs"].map(|name| format!("-Epath.{name}={}/{name}", data.path().display())));
        // It picks its own port, since one picked now might be taken in the seconds that it needs to start.
        command.args(["-Ehttp.port=0", "-Enode.portsfile=true"]);
        command.args(["-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1", "-Etransport.port=0"]);
        command.arg("-Ecluster.routing.allocation.disk.threshold_enabled=false");
        Ok(Self { server: Server::launch(&mut command)?, data })
    }

    /// Waits until it is ready.
    pub fn provide(&mut self, command: &mut Command) -> Result<()> {
        let port = || -> Result<u16> {
            let address = fs::read_to_string(self.data.path().join("logs/http.ports"))?;
            Ok(address.trim().trim_start_matches("127.0.0.1:").parse()?)
        };
        let is_green = |port| get(port, "/_cluster/health").is_ok_and(|reply| reply.contains("\"green\""));
        self.server.wait_until(|| port().is_ok_and(is_green))?;
        command.env("COFFERDAM_TEST_OPENSEARCH", format!("opensearch+http://127.0.0.1:{}", port()?));
        Ok(())
    }
}
