//! FTP in passive mode, plain or with explicit TLS.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cofferdam_core::{Error, Result, lock};
use suppaftp::list::ListParser;
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, TlsStream, TransferStream};

use super::Address;
use crate::files::store::{Entry, Store, Upload, ancestors};

const TIMEOUT: Duration = Duration::from_secs(120);
/// A server may have closed a connection that was idle for longer.
const FRESH: Duration = Duration::from_secs(5);
/// Servers allow a client few connections.
const PAUSED_DOWNLOADS: usize = 4;

#[derive(Clone)]
struct Ftp(Arc<Server>);

struct Server {
    host: String,
    address: String,
    login: (String, String),
    tls: Option<Arc<rustls::ClientConfig>>,
    idle: Mutex<Vec<(RustlsFtpStream, Instant)>>,
    /// A download cannot be given an end, so it is kept open for the range that follows: by path and offset.
    paused: Mutex<VecDeque<(String, u64, Transfer)>>,
}

struct Transfer {
    data: Box<dyn Data>,
    control: RustlsFtpStream,
}

/// The library does not export the type that these streams have.
trait Data: Read + Write + Send {
    fn end(self: Box<Self>) -> FtpResult<()>;
}

impl<T: TlsStream> Data for TransferStream<T>
where
    Self: Send,
{
    fn end(self: Box<Self>) -> FtpResult<()> {
        self.finish()
    }
}

pub(super) fn connect(address: &mut Address) -> Result<Arc<dyn Store>> {
    let [user, password] = ["user", "password"].map(|part| address.parts.take(part).unwrap_or("anonymous".into()));
    if user.contains(char::is_control) || password.contains(char::is_control) {
        return Err(Error::job("the url's login holds a control character"));
    }
    Ok(Arc::new(Ftp(Arc::new(Server {
        host: address.host.clone(),
        address: address.server(21)?,
        login: (user, password),
        tls: (address.scheme == "ftps").then(|| address.tls(true)).transpose()?.map(Arc::new),
        idle: Mutex::default(),
        paused: Mutex::default(),
    }))))
}

fn socket(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect_timeout(&address, Duration::from_secs(30))?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    Ok(socket)
}

fn code(error: &FtpError) -> u32 {
    let FtpError::UnexpectedResponse(response) = error else { return 0 };
    response
        .body
        .get(..3)
        .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
        .unwrap_or(response.status.code())
}

fn explain(error: FtpError) -> Error {
    let message = match &error {
        FtpError::UnexpectedResponse(response) => {
            String::from_utf8_lossy(&response.body).trim().trim_end_matches('.').into()
        }
        FtpError::ConnectionError(cause) => cause.to_string(),
        other => other.to_string(),
    };
    match code(&error) {
        0 if message.contains("certificate") => {
            Error::job(message).help("name its authority's PEM file in the url, as `?sslrootcert=ca.pem`")
        }
        ..500 => Error::passing(message),
        _ => Error::fatal(message),
    }
}

/// `None` if the server refuses with one of `codes`.
fn unless<T>(codes: &[u32], result: FtpResult<T>) -> FtpResult<Option<T>> {
    match result {
        Err(error) if codes.contains(&code(&error)) => Ok(None),
        result => result.map(Some),
    }
}

/// A folder that exists is refused like one that cannot be made. The latter shows at the next step.
fn make_folders(control: &mut RustlsFtpStream, path: &str) {
    ancestors(path).for_each(|folder| drop(control.mkdir(folder)));
}

impl Server {
    fn log_in(&self) -> FtpResult<RustlsFtpStream> {
        let mut tried = Err(io::ErrorKind::NotFound.into());
        for address in self.address.to_socket_addrs().map_err(FtpError::ConnectionError)? {
            tried = tried.or_else(|_| socket(address).map(|socket| (socket, address)));
        }
        let (stream, peer) = tried.map_err(FtpError::ConnectionError)?;
        // The address that a server names for its data is wrong behind a NAT, and could be anyone's.
        let data = move |named: SocketAddr| {
            socket(SocketAddr::new(peer.ip(), named.port())).map_err(FtpError::ConnectionError)
        };
        let mut control = RustlsFtpStream::connect_with_stream(stream)?.passive_stream_builder(data);
        if peer.is_ipv6() {
            control.set_mode(Mode::ExtendedPassive);
        }
        if let Some(tls) = &self.tls {
            control = control.into_secure(RustlsConnector::from(tls.clone()), &self.host)?;
        }
        control.login(&self.login.0, &self.login.1)?;
        control.transfer_type(FileType::Binary)?;
        Ok(control)
    }

    fn take(&self) -> FtpResult<RustlsFtpStream> {
        let Some((mut control, since)) = lock(&self.idle).pop() else { return self.log_in() };
        if since.elapsed() < FRESH || control.noop().is_ok() { Ok(control) } else { self.take() }
    }

    /// A connection is used again only after a success.
    fn with<T>(&self, work: impl FnOnce(&mut RustlsFtpStream) -> FtpResult<T>) -> Result<T> {
        let mut control = self.take().map_err(explain)?;
        let done = work(&mut control).map_err(explain)?;
        lock(&self.idle).push((control, Instant::now()));
        Ok(done)
    }

    fn end(&self, Transfer { data, control }: Transfer) -> FtpResult<()> {
        data.end().map(|()| lock(&self.idle).push((control, Instant::now())))
    }

    fn download(&self, file: &Entry, range: Range<u64>) -> FtpResult<Bytes> {
        let paused = {
            let mut paused = lock(&self.paused);
            let at = paused.iter().position(|(path, offset, _)| *path == file.path && *offset == range.start);
            at.and_then(|at| paused.remove(at))
        };
        let mut transfer = match paused {
            Some((.., transfer)) => transfer,
            None => {
                let mut control = self.take()?;
                if range.start > 0 {
                    control.resume_transfer(range.start as usize)?;
                }
                Transfer { data: Box::new(control.retr_as_stream(&file.path)?), control }
            }
        };
        // At the end one more byte is asked for, so that the server's close is seen.
        let (is_last, length) = (range.end == file.size, range.end - range.start);
        let mut bytes = Vec::with_capacity(length as usize);
        (&mut transfer.data)
            .take(length + u64::from(is_last))
            .read_to_end(&mut bytes)
            .map_err(FtpError::ConnectionError)?;
        if is_last {
            self.end(transfer)?;
        } else if bytes.len() as u64 == length {
            let mut paused = lock(&self.paused);
            paused.push_back((file.path.clone(), range.end, transfer));
            let oldest = (paused.len() > PAUSED_DOWNLOADS).then(|| paused.pop_front());
            drop((paused, oldest));
        }
        Ok(bytes.into())
    }
}

impl Store for Ftp {
    fn lanes(&self) -> usize {
        1
    }

    fn find(&self, path: &str) -> Result<Option<Entry>> {
        self.0.with(|control| {
            let Some(size) = unless(&[550], control.size(path))? else { return Ok(None) };
            let time = unless(&[500, 502, 550], control.mdtm(path))?;
            Ok(Some(Entry {
                path: path.into(),
                is_folder: false,
                size: size as u64,
                version: Some(format!("{time:?}")),
            }))
        })
    }

    fn list(&self, folder: &str, _: &str) -> Result<Option<Vec<Entry>>> {
        let entry = |name: &str, is_folder| Entry { path: format!("{folder}{name}"), is_folder, ..Entry::default() };
        let of_facts = |line: &String| {
            let (facts, name) = line.split_once(' ')?;
            let kind = facts.split(';').find_map(|fact| Some(fact.to_lowercase().strip_prefix("type=")?.to_owned()))?;
            Some(if kind == "cdir" || kind == "pdir" { entry(".", true) } else { entry(name, kind == "dir") })
        };
        let of_columns = |line: &String| {
            let file = ListParser::parse_posix(line).or_else(|_| ListParser::parse_dos(line)).ok()?;
            Some(entry(file.name(), file.is_directory()))
        };
        // Without the dot, a name that begins with `-` would be taken for an option.
        let whole = if folder.starts_with('/') { folder.to_owned() } else { format!("./{folder}") };
        let listed: Option<Option<Vec<_>>> = self.0.with(|control| match control.mlsd(Some(&whole)) {
            Err(error) if [500, 502].contains(&code(&error)) => Ok(unless(&[450, 550], control.list(Some(&whole)))?
                .map(|lines| lines.iter().filter(|line| !line.starts_with("total ")).map(of_columns).collect())),
            listed => Ok(unless(&[501, 550], listed)?.map(|lines| lines.iter().map(of_facts).collect())),
        })?;
        let unclear = || Error::fatal("the server's listing is in an unknown form");
        let mut entries = listed.map(|entries| entries.ok_or_else(unclear)).transpose()?;
        entries.iter_mut().for_each(|entries| entries.retain(|entry| !matches!(entry.name(), "." | "..")));
        Ok(entries)
    }

    fn read(&self, file: &Entry, range: Range<u64>) -> Result<Vec<Bytes>> {
        Ok(vec![self.0.download(file, range).map_err(explain)?])
    }

    fn create(&self, path: &str, _: &str, _: bool) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Storing { server: self.0.clone(), path: path.into(), transfer: None }))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.with(|control| {
            make_folders(control, to);
            control.rename(from, to)
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        match self.0.with(|control| control.rm(path)) {
            Err(error) if self.find(path)?.is_some() => Err(error),
            _ => Ok(()),
        }
    }

    fn prune(&self, folder: &str) {
        let _ = self.0.with(|control| unless(&[550], control.rmdir(folder.trim_end_matches('/'))));
    }
}

/// The transfer starts with the first block, since servers close one that stays silent.
struct Storing {
    server: Arc<Server>,
    path: String,
    transfer: Option<Transfer>,
}

impl Storing {
    fn take(&mut self) -> FtpResult<Transfer> {
        if let Some(transfer) = self.transfer.take() {
            return Ok(transfer);
        }
        let mut control = self.server.take()?;
        make_folders(&mut control, &self.path);
        Ok(Transfer { data: Box::new(control.put_with_stream(&self.path)?), control })
    }
}

impl Upload for Storing {
    fn send(&mut self, block: Bytes) -> Result<()> {
        let transfer = self.take().map_err(explain)?;
        self.transfer.insert(transfer).data.write_all(&block).map_err(|error| Error::passing(error.to_string()))
    }

    fn finish(&mut self) -> Result<()> {
        self.take().and_then(|transfer| self.server.end(transfer)).map_err(explain)
    }
}
