//! SFTP through the system's `ssh`, which checks the host's key and knows the user's agent and settings.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use bytes::{Bytes, BytesMut};
use cofferdam_core::{Context, Error, Result, lock};
use futures_util::{StreamExt, TryStreamExt, stream};
use openssh_sftp_client::error::SftpErrorKind;
use openssh_sftp_client::file::File;
use openssh_sftp_client::metadata::MetaData;
use openssh_sftp_client::{Error as SftpError, Sftp, SftpOptions};
use tokio::io::AsyncSeekExt;
use tokio::process::{Child, Command};
use tokio::runtime::Runtime;

use super::Address;
use crate::fence::{self, Access, admit};
use crate::files::store::{Entry, Store, Upload, ancestors, fatal};

/// The most that the library sends as one request to any server. It would send the rest of a larger
/// one later, and some servers take writes only in order.
const REQUEST_BYTES: usize = 20 << 10;
const REQUESTS_IN_FLIGHT: usize = 128;
/// `ssh` takes a password only from a terminal or from a program.
const ASK_PASSWORD: &str = "#!/bin/sh\nprintf '%s\\n' \"$COFFERDAM_SSH_PASSWORD\"\n";

#[derive(Clone)]
struct Client(Arc<Server>);

struct Server {
    arguments: Vec<String>,
    password: Option<String>,
    runtime: &'static Runtime,
    session: Mutex<Option<Arc<(Sftp, Child)>>>,
}

pub(super) fn connect(address: &mut Address) -> Result<Arc<dyn Store>> {
    let mut file = |option: &str| {
        let Some(path) = address.parts.take(option) else { return Ok(None) };
        // `ssh` would expand these, and open another file.
        if path.starts_with('~') || path.contains(|c: char| c.is_control() || "%$\"\\".contains(c)) {
            return Err(Error::job(format!("the path in `{option}` cannot begin with ~ or hold any of % $ \" \\")));
        }
        admit(path.as_ref(), Access::Secret).map(|()| Some(path))
    };
    let (key, known_hosts, password) = (file("key")?, file("known_hosts")?, address.parts.take("password"));
    let mut options = Vec::from(
        ["StrictHostKeyChecking=yes", "ConnectTimeout=30", "ServerAliveInterval=30", "LogLevel=ERROR"]
            .map(String::from),
    );
    options.extend(
        ["ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "RemoteCommand=none"].map(String::from),
    );
    options.extend(known_hosts.map(|path| format!("UserKnownHostsFile=\"{path}\"")));
    options.push(if password.is_some() { "NumberOfPasswordPrompts=1" } else { "BatchMode=yes" }.into());
    match key {
        Some(key) => options.extend([
            format!("IdentityFile=\"{key}\""),
            "IdentitiesOnly=yes".into(),
            "IdentityAgent=none".into(),
        ]),
        None if password.is_some() => options.push("PreferredAuthentications=password,keyboard-interactive".into()),
        None if fence::is_raised() => {
            return Err(Error::job("a job of the console needs a password or a `key` for SFTP"));
        }
        None => {}
    }
    let mut arguments: Vec<_> = options.iter().map(|option| format!("-o{option}")).collect();
    arguments.extend(fence::is_raised().then(|| "-F/dev/null".to_owned()));
    // A `ProxyCommand` in the user's settings may pass these to a shell.
    let user = address.parts.take("user");
    let is_plain =
        |name: &String| !name.starts_with('-') && name.chars().all(|c| c.is_alphanumeric() || "._-@:+".contains(c));
    if !user.iter().chain([&address.host]).all(is_plain) {
        return Err(Error::job("the url's user or host holds a character that SSH does not take"));
    }
    arguments.extend(user.map(|user| format!("-l{user}")));
    arguments.extend(address.parts.take("port").map(|port| format!("-p{port}")));
    arguments.extend(["-T", "-s", "--", &address.host, "sftp"].map(String::from));
    match address.path.strip_prefix("~/") {
        Some(from_home) => (address.path, address.prefix) = (from_home.to_owned(), format!("{}~/", address.prefix)),
        None => (address.path, _) = (format!("/{}", address.path), address.prefix.pop()),
    }
    Ok(Arc::new(Client(Arc::new(Server {
        arguments,
        password,
        runtime: super::runtime()?,
        session: Mutex::default(),
    }))))
}

impl Server {
    async fn log_in(&self) -> Result<(Sftp, Child)> {
        let (folder, mut complaints) = (tempfile::tempdir().map_err(fatal)?, tempfile::tempfile().map_err(fatal)?);
        let mut command = Command::new("ssh");
        if let Some(password) = &self.password {
            let program = folder.path().join("ask");
            std::fs::write(&program, ASK_PASSWORD).map_err(fatal)?;
            std::fs::set_permissions(&program, PermissionsExt::from_mode(0o700)).map_err(fatal)?;
            command
                .env("SSH_ASKPASS", program)
                .env("SSH_ASKPASS_REQUIRE", "force")
                .env("COFFERDAM_SSH_PASSWORD", password);
        }
        // In a group of its own it outlasts a Ctrl-C, after which the run still has to tidy up.
        command.args(&self.arguments).process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped());
        let started = command.stderr(complaints.try_clone().map_err(fatal)?).spawn();
        let mut ssh = started.context(|| "SFTP needs OpenSSH's `ssh`, which cannot be started")?;
        let (input, output) = ssh.stdin.take().zip(ssh.stdout.take()).ok_or_else(|| fatal("`ssh` has no pipes"))?;
        let failure = match Sftp::new(input, output, SftpOptions::default()).await {
            Ok(sftp) => return Ok((sftp, ssh)),
            Err(failure) => failure,
        };
        let mut said = String::new();
        let _ = complaints.rewind().and_then(|()| complaints.read_to_string(&mut said));
        let message =
            said.lines().next_back().map_or(failure.to_string(), |line| line.trim().trim_end_matches('.').into());
        Err(if message.contains("Host key") {
            Error::job("the server's host key is unknown or has changed")
                .help("check it, and add it to ~/.ssh/known_hosts or to the file that the option `known_hosts` names")
        } else if message.contains("denied") || message.contains("subsystem") {
            Error::fatal(message)
        } else {
            Error::passing(message)
        })
    }

    /// After a fault that is not the server's own answer, the next request logs in again.
    fn with<T>(&self, work: impl AsyncFnOnce(&Sftp) -> Result<T, SftpError>) -> Result<T> {
        let session = match &mut *lock(&self.session) {
            Some(session) => session.clone(),
            none => none.insert(Arc::new(self.runtime.block_on(self.log_in())?)).clone(),
        };
        self.runtime.block_on(work(&session.0)).map_err(|error| match error {
            SftpError::SftpError(_, said) => Error::fatal(format!("the server says: {}", said.get().0)),
            broken => {
                lock(&self.session).take_if(|current| Arc::ptr_eq(current, &session));
                Error::passing(format!("the connection was lost: {broken}"))
            }
        })
    }
}

fn unless_missing<T>(result: Result<T, SftpError>) -> Result<Option<T>, SftpError> {
    match result {
        Err(SftpError::SftpError(SftpErrorKind::NoSuchFile, _)) => Ok(None),
        result => result.map(Some),
    }
}

/// A folder that exists is refused like one that cannot be made. The latter shows at the next step.
async fn make_folders(sftp: &Sftp, path: &str) {
    if let Some(innermost) = ancestors(path).next_back()
        && sftp.fs().metadata(innermost).await.is_err()
    {
        for folder in ancestors(path) {
            let _ = sftp.fs().create_dir(folder).await;
        }
    }
}

fn entry(path: String, about: MetaData) -> Entry {
    let version = Some(format!("{:?}", about.modified().map(|time| time.into_raw())));
    Entry {
        path,
        is_folder: about.file_type().is_some_and(|kind| kind.is_dir()),
        size: about.len().unwrap_or(0),
        version,
    }
}

async fn at(file: &File, offset: u64) -> Result<File, SftpError> {
    let mut file = file.clone();
    file.seek(SeekFrom::Start(offset)).await?;
    Ok(file)
}

impl Store for Client {
    fn lanes(&self) -> usize {
        2
    }

    fn find(&self, path: &str) -> Result<Option<Entry>> {
        self.0.with(async |sftp| {
            Ok(unless_missing(sftp.fs().metadata(path).await)?.map(|about| entry(path.into(), about)))
        })
    }

    fn list(&self, folder: &str, prefix: &str) -> Result<Option<Vec<Entry>>> {
        self.0.with(async |sftp| {
            let opened = sftp.fs().open_dir(if folder.is_empty() { "." } else { folder }).await;
            let Some(opened) = unless_missing(opened)? else { return Ok(None) };
            let mut entries = Vec::new();
            for item in opened.read_dir().try_collect::<Vec<_>>().await? {
                let name = item.filename().to_string_lossy();
                if !name.starts_with(prefix) || name == "." || name == ".." {
                    continue;
                }
                let path = format!("{folder}{name}");
                // A listing describes a link, and not what it leads to.
                entries.push(match item.file_type().is_some_and(|kind| !kind.is_symlink()) {
                    true => entry(path, item.metadata()),
                    false => match unless_missing(sftp.fs().metadata(&path).await)? {
                        Some(about) => entry(path, about),
                        None => Entry { path, ..Entry::default() },
                    },
                });
            }
            Ok(Some(entries))
        })
    }

    fn read(&self, file: &Entry, range: Range<u64>) -> Result<Vec<Bytes>> {
        self.0.with(async |sftp| {
            let file = sftp.open(&file.path).await?;
            // The library's `read_all` skips bytes after a short read.
            let piece = async |start: u64| {
                let (length, mut bytes) = ((range.end - start).min(REQUEST_BYTES as u64) as usize, BytesMut::new());
                while let missing @ 1.. = length.saturating_sub(bytes.len()) {
                    let mut file = at(&file, start + bytes.len() as u64).await?;
                    let read = file.read(missing as u32, BytesMut::with_capacity(missing)).await?;
                    let Some(read) = read.filter(|read| !read.is_empty()) else { break };
                    bytes.unsplit(read);
                }
                Ok::<_, SftpError>(bytes.freeze())
            };
            stream::iter(range.clone().step_by(REQUEST_BYTES))
                .map(piece)
                .buffered(REQUESTS_IN_FLIGHT)
                .try_collect()
                .await
        })
    }

    fn create(&self, path: &str, _: &str, _: bool) -> Result<Box<dyn Upload>> {
        let file = self.0.with(async |sftp| {
            make_folders(sftp, path).await;
            sftp.create(path).await
        })?;
        Ok(Box::new(Writing { server: self.0.clone(), file: Some(file), offset: 0 }))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.with(async |sftp| {
            make_folders(sftp, to).await;
            sftp.fs().rename(from, to).await
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.0.with(async |sftp| unless_missing(sftp.fs().remove_file(path).await).map(drop))
    }

    fn prune(&self, folder: &str) {
        let _ = self.0.with(async |sftp| sftp.fs().remove_dir(folder.trim_end_matches('/')).await);
    }
}

struct Writing {
    server: Arc<Server>,
    file: Option<File>,
    offset: u64,
}

impl Upload for Writing {
    fn send(&mut self, block: Bytes) -> Result<()> {
        let file = self.file.as_ref().ok_or_else(|| fatal("the upload has ended"))?;
        let piece = async |(index, bytes): (usize, &[u8])| {
            at(file, self.offset + (index * REQUEST_BYTES) as u64).await?.write_all(bytes).await
        };
        let pieces = stream::iter(block.chunks(REQUEST_BYTES).enumerate()).map(piece).buffered(REQUESTS_IN_FLIGHT);
        self.server.with(async |_| pieces.try_collect::<()>().await)?;
        self.offset += block.len() as u64;
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let mut file = self.file.take().ok_or_else(|| fatal("the upload has ended"))?;
        self.server.with(async |sftp| {
            if sftp.support_fsync() {
                file.sync_all().await?;
            }
            file.close().await
        })
    }
}
