//! A server's process, which lasts as long as its value. The tests build this file too.

use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

pub struct Server {
    pub process: Child,
    /// The data is thrown away, so most have no need of a clean shutdown.
    pub stop: Signal,
    program: String,
    log: NamedTempFile,
}

pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

impl Server {
    /// Does not wait for it.
    pub fn launch(command: &mut Command) -> io::Result<Self> {
        let log = NamedTempFile::new()?;
        let output = log.reopen()?;
        let process = command.stdout(output.try_clone()?).stderr(output).spawn()?;
        Ok(Self { process, stop: Signal::KILL, program: command.get_program().display().to_string(), log })
    }

    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) -> io::Result<()> {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !is_ready() {
            if self.process.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(io::Error::other(format!(
                    "{} did not start: {}",
                    self.program,
                    fs::read_to_string(&self.log)?
                )));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None))
            && kill_process(Pid::from_child(&self.process), self.stop).is_ok()
        {
            let _ = self.process.wait();
        }
    }
}
