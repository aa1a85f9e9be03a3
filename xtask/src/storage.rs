//! Object stores and file servers on loopback, which last as long as their value.
//!
//! Each is given to the tests as `COFFERDAM_TEST_STORE_NAME`, a url with `PATH` in it, and as a
//! remote of rclone. The file servers and the mock share the folder `files`.

use std::fs::{self};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::browser::Node;
use crate::server::{Server, free_port};
use crate::tools::Tools;
use crate::{Size, certificates, get, output, root};

const USER: &str = "tester";
const PASSWORD: &str = "hunter2hunter2";
/// The password in base64, as Azure wants its keys, without the padding.
const AZURE_KEY: &str = "aHVudGVyMmh1bnRlcjI";

/// The account that `sshd` runs as in the place of root. It takes `nobody` for locked.
const DAEMON: u32 = 1;

pub struct Storage {
    servers: Vec<(Server, u16)>,
    programs: PathBuf,
    variables: Vec<(String, String)>,
    data: TempDir,
}

impl Storage {
    /// The benchmark gets only S3.
    pub fn start(tools: &Tools, size: Size, command: &mut Command) -> Result<Self> {
        let programs = tools.conda("storage", &root().join("xtask/storage.yml"))?.join("bin");
        let mut storage = Self { servers: Vec::new(), programs, variables: Vec::new(), data: tempfile::tempdir()? };
        storage.set("COFFERDAM_TEST_RCLONE", storage.programs.join("rclone").display());
        storage.set("RCLONE_CONFIG", "/dev/null");
        let minio = storage.minio()?;
        if size == Size::Small {
            storage.azurite(tools)?;
            storage.file_servers(tools)?;
        }
        let is_ready = |port| match port == minio {
            true => get(port, "/minio/health/cluster").is_ok_and(|reply| reply.starts_with("HTTP/1.1 200")),
            false => TcpStream::connect(("127.0.0.1", port)).is_ok(),
        };
        storage.servers.iter_mut().try_for_each(|(server, port)| server.wait_until(|| is_ready(*port)))?;
        for bucket in ["s3:test"].into_iter().chain((size == Size::Small).then_some("azblob:test")) {
            output(storage.program("rclone").args(["mkdir", bucket]).envs(storage.variables.clone()))?;
        }
        // rclone cannot use this setting, which is for other servers in any case.
        command.envs(storage.variables.clone()).env_remove("AWS_CA_BUNDLE");
        Ok(storage)
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.push((name.to_owned(), value.to_string()));
    }

    fn offer(&mut self, name: &str, url: String, rclone: &[(&str, &str)]) {
        self.set(&format!("COFFERDAM_TEST_STORE_{name}"), url);
        rclone.iter().for_each(|(key, value)| self.set(&format!("RCLONE_CONFIG_{name}_{key}"), value));
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.env("RCLONE_CONFIG", "/dev/null").env_remove("AWS_CA_BUNDLE");
        command
    }

    /// Starts a server in the data folder. `PORT` in its arguments is filled in, and given back.
    fn launch(&mut self, command: &mut Command, arguments: &str) -> Result<u16> {
        let port = free_port()?;
        command.args(arguments.replace("PORT", &port.to_string()).split_whitespace()).current_dir(&self.data);
        self.servers.push((Server::launch(command)?, port));
        Ok(port)
    }

    fn minio(&mut self) -> Result<u16> {
        let mut minio = self.program("minio");
        minio.envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")));
        minio.env("MINIO_ROOT_USER", USER).env("MINIO_ROOT_PASSWORD", PASSWORD);
        let port = self.launch(&mut minio, "server minio --address 127.0.0.1:PORT --certs-dir minio-certs")?;
        self.set("COFFERDAM_TEST_MINIO_PID", self.servers[self.servers.len() - 1].0.process.id());
        let endpoint = format!("http://127.0.0.1:{port}");
        let rclone = [
            ("TYPE", "s3"),
            ("PROVIDER", "Minio"),
            ("REGION", "us-east-1"),
            ("ENDPOINT", &endpoint),
            ("ACCESS_KEY_ID", USER),
            ("SECRET_ACCESS_KEY", PASSWORD),
        ];
        self.offer("S3", format!("s3://{USER}:{PASSWORD}@test/PATH?region=us-east-1&endpoint={endpoint}"), &rclone);
        Ok(port)
    }

    fn azurite(&mut self, tools: &Tools) -> Result<()> {
        let mut azurite = Node::with(tools, "azurite", "xtask/azurite.json")?.command("azurite/dist/src/blob/main.js");
        azurite.env("AZURITE_ACCOUNTS", format!("{USER}:{AZURE_KEY}="));
        let options = "--blobHost 127.0.0.1 --blobPort PORT --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent";
        let endpoint = format!("http://127.0.0.1:{}/{USER}", self.launch(&mut azurite, options)?);
        let rclone =
            [("TYPE", "azureblob"), ("ACCOUNT", USER), ("KEY", &format!("{AZURE_KEY}=")), ("ENDPOINT", &endpoint)];
        self.offer("AZBLOB", format!("azblob://{USER}:{AZURE_KEY}%3D@test/PATH?endpoint={endpoint}"), &rclone);
        Ok(())
    }

    fn file_servers(&mut self, tools: &Tools) -> Result<()> {
        let (folder, login) = (self.data.path().display().to_string(), format!("{USER}:{PASSWORD}@127.0.0.1"));
        fs::create_dir(self.data.path().join("files"))?;
        self.set("COFFERDAM_TEST_FILES", format!("{folder}/files"));
        certificates::make(&tools.program("openssl"), self.data.path())?;

        let ftp = format!("-m pyftpdlib -i 127.0.0.1 -p PORT -w -d files -u {USER} -P {PASSWORD}");
        let port = self.launch(&mut self.program("python"), &ftp)?;
        self.offer("FTP", format!("ftp://{login}:{port}/PATH"), &[]);
        let tls = "--tls --keyfile server.key --certfile server.pem --tls-control-required --tls-data-required";
        let port = self.launch(&mut self.program("python"), &format!("{ftp} {tls}"))?;
        self.offer("FTPS", format!("ftps://{login}:{port}/PATH?sslrootcert={folder}/ca.pem"), &[]);

        for key in ["host", "user"] {
            output(
                self.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", key]).current_dir(&self.data),
            )?;
        }
        let host_key = fs::read_to_string(self.data.path().join("host.pub"))?;
        fs::write(self.data.path().join("known_hosts"), format!("[127.0.0.1]:* {host_key}"))?;
        let known_hosts = format!("known_hosts={folder}/known_hosts");
        // OpenSSH checks a password only against the system's accounts, so another server stands in for that.
        let rclone = format!(
            "serve sftp files --addr 127.0.0.1:PORT --user {USER} --pass {PASSWORD} --key host --authorized-keys= \
             --vfs-write-wait 60s"
        );
        let port = self.launch(&mut self.program("rclone"), &rclone)?;
        self.offer("SFTP", format!("sftp://{login}:{port}/PATH?{known_hosts}"), &[]);
        let server = self.sshd()?;
        self.offer("OPENSSH", format!("sftp://{server}{folder}/files/PATH?{known_hosts}&key={folder}/user"), &[]);

        let port = self.launch(self.program("python").arg(root().join("tests/remote/mock.py")), "PORT files")?;
        self.set("COFFERDAM_TEST_STORE_PROXY", format!("http://127.0.0.1:{port}"));
        self.offer("WEBHDFS", format!("webhdfs://{USER}@127.0.0.1:{port}/PATH"), &[]);
        for scheme in ["oss", "cos", "tos"] {
            let url = format!("{scheme}://{USER}:{PASSWORD}@test/PATH?region=here&endpoint=http://{scheme}.test");
            self.offer(&scheme.to_uppercase(), url, &[]);
        }
        Ok(())
    }

    /// Gives the part of a url that names it. As root it would need an account of its own.
    fn sshd(&mut self) -> Result<String> {
        let folder = self.data.path().display().to_string();
        let settings = format!(
            "HostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPidFile none\nPerSourcePenalties no\n\
             AuthenticationMethods publickey\nMaxStartups 100\nDisableForwarding yes\nForceCommand internal-sftp\n\
             Subsystem sftp internal-sftp\n"
        );
        fs::write(self.data.path().join("sshd_config"), settings)?;
        let (mut sshd, is_root) = (self.program("sshd"), rustix::process::geteuid().is_root());
        if is_root {
            for name in ["", "files", "host", "user.pub", "sshd_config"] {
                std::os::unix::fs::chown(self.data.path().join(name), Some(DAEMON), Some(DAEMON))?;
            }
            sshd.uid(DAEMON).gid(DAEMON);
        }
        let port = self.launch(&mut sshd, &format!("-D -e -f {folder}/sshd_config -oListenAddress=127.0.0.1:PORT"))?;
        Ok(format!("{}127.0.0.1:{port}", if is_root { "daemon@" } else { "" }))
    }
}
