//! llama.cpp's server on loopback, with a small chat model. It lasts as long as its value.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::server::{Server, free_port};
use crate::tools::Tools;
use crate::{get, root, run};

pub struct Llama {
    server: Server,
    port: u16,
}

impl Llama {
    /// Does not wait for it.
    pub fn launch(tools: &Tools) -> Result<Self> {
        let prefix = tools.conda("llama", &root().join("xtask/llama.yml"))?;
        let model = tools.once("llama-model", &root().join("xtask/convert_model.py"), |folder, script| {
            fs::create_dir(folder)?;
            let python = tools.python("convert-model", &script.with_extension("txt"))?.join("python");
            run(Command::new(python).arg(script).arg(folder.join("model.gguf")).env("HF_HUB_DISABLE_TELEMETRY", "1"))
        })?;
        let port = free_port()?;
        let server = Server::launch(
            Command::new(prefix.join("bin/llama-server"))
                .arg("--model")
                .arg(model.join("model.gguf"))
                .args(["--host", "127.0.0.1", "--port", &port.to_string(), "--api-key", "the-test-key", "--offline"])
                // Its threads spin while they wait for each other, which is slow beside other tests.
                .args(["--embeddings", "--pooling", "mean", "--ctx-size", "4096", "--threads", "1", "--no-warmup"]),
        )?;
        Ok(Self { server, port })
    }

    /// Waits until it is ready.
    pub fn provide(&mut self, command: &mut Command) -> Result<()> {
        self.server.wait_until(|| get(self.port, "/health").is_ok_and(|reply| reply.contains("\"ok\"")))?;
        command.env("COFFERDAM_TEST_LLAMA", format!("http://127.0.0.1:{}/v1", self.port));
        Ok(())
    }
}
