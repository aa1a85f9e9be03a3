//! A socket to a server, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::ToSocketAddrs;
use std::time::Duration;

use cofferdam_core::{Error, Result};
use rustls::ClientConnection;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::tls::Tls;

pub(crate) struct Stream {
    pub socket: Socket,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    /// Connects to the Unix socket `path` if there is one. Reads and writes time out as the
    /// connection attempt does, until the caller says otherwise.
    pub fn connect(host: &str, port: u16, path: Option<&str>, timeout: Duration) -> io::Result<Self> {
        let places = match path {
            Some(path) => vec![SockAddr::unix(path)?],
            None => (host, port).to_socket_addrs()?.map(SockAddr::from).collect(),
        };
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for place in places {
            connected = connected.or_else(|_| connect(&place, timeout));
        }
        Ok(Self { socket: connected?, tls: None })
    }

    /// Encrypts all that follows.
    pub fn secure(&mut self, tls: &Tls, host: &str) -> Result<()> {
        let mut tls = tls.client(host)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut self.socket).map_err(|error| match error.kind() {
                ErrorKind::InvalidData => Error::job(format!("TLS failed: {error}")),
                _ => Error::passing(format!("TLS was cut off: {error}")),
            })?;
        }
        self.tls = Some(Box::new(tls));
        Ok(())
    }
}

fn connect(place: &SockAddr, timeout: Duration) -> io::Result<Socket> {
    let socket = Socket::new(place.domain(), Type::STREAM, None)?;
    socket.connect_timeout(place, timeout)?;
    if !place.is_unix() {
        socket.set_tcp_nodelay(true)?;
        // A vanished server is noticed within a few minutes, and no firewall takes the line for idle.
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
        socket.set_tcp_keepalive(&probes)?;
    }
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

impl Read for Stream {
    /// Unlike rustls's own stream, this does not first wait for what is still to be sent.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        loop {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tls.read_tls(&mut self.socket)?;
                    tls.process_new_packets().map_err(io::Error::other)?;
                }
                done => return done,
            }
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match &mut self.tls {
            Some(tls) => tls.writer().write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}
