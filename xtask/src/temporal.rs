//! Temporal's development server on loopback, with its state in memory. It lasts as long as its value.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::server::{Server, free_port};
use crate::tools::Tools;
use crate::{output, root};

pub struct Temporal {
    server: Server,
    program: PathBuf,
    port: u16,
}

impl Temporal {
    /// Does not wait for it.
    pub fn launch(tools: &Tools) -> Result<Self> {
        let program = tools.conda("temporal", &root().join("xtask/temporal.yml"))?.join("bin/temporal");
        let port = free_port()?;
        let server = Server::launch(
            Command::new(&program)
                .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port.to_string()])
                .env("TEMPORAL_VERSION_CHECK_DISABLED", "1"),
        )?;
        Ok(Self { server, program, port })
    }

    /// Waits until it is ready.
    pub fn provide(&mut self, command: &mut Command) -> Result<()> {
        let address = format!("127.0.0.1:{}", self.port);
        let describe = ["operator", "namespace", "describe", "--namespace", "default", "--address", &address];
        self.server.wait_until(|| output(Command::new(&self.program).args(describe)).is_ok())?;
        command.env("COFFERDAM_TEST_TEMPORAL", address).env("COFFERDAM_TEST_TEMPORAL_CLIENT", &self.program);
        Ok(())
    }
}
