//! A socket to the server, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::ToSocketAddrs;
use std::time::Duration;

use cofferdam_core::Error;
use postgres_protocol::message::frontend;
use rustls::ClientConnection;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::address::Address;
use super::fault::{Fault, malformed};
use super::tls::TlsMode;

pub(super) struct Stream {
    pub socket: Socket,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    /// Reads and writes time out as the connection attempt does, until the caller says otherwise.
    pub fn open(address: &Address) -> Result<Self, Fault> {
        let is_local = address.host.starts_with('/');
        let places = if is_local {
            vec![SockAddr::unix(format!("{}/.s.PGSQL.{}", address.host, address.port))?]
        } else {
            (address.host.as_str(), address.port).to_socket_addrs()?.map(SockAddr::from).collect()
        };
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for place in places {
            connected = connected.or_else(|_| connect(&place, address.timeout));
        }
        let mut stream = Self { socket: connected?, tls: None };
        if !is_local && address.tls.mode != TlsMode::Disable {
            stream.ask_for_tls(address)?;
        }
        Ok(stream)
    }

    fn ask_for_tls(&mut self, address: &Address) -> Result<(), Fault> {
        let (mut request, mut answer) = (bytes::BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        self.socket.write_all(&request)?;
        // Only one byte is read, so nothing that came in the clear can pass for encrypted.
        self.socket.read_exact(&mut answer)?;
        match &answer {
            b"S" => {
                let mut tls = address.tls.client(&address.host)?;
                while tls.is_handshaking() {
                    tls.complete_io(&mut self.socket).map_err(|error| match error.kind() {
                        ErrorKind::InvalidData => Error::job(format!("TLS failed: {error}")).into(),
                        _ => Fault::from(error),
                    })?;
                }
                self.tls = Some(Box::new(tls));
                Ok(())
            }
            b"N" if address.tls.mode == TlsMode::Prefer => Ok(()),
            b"N" => Err(Error::job("the server does not offer TLS, which the url demands").into()),
            b"E" => Err(Error::passing("the server cannot take another connection").into()),
            _ => Err(malformed().into()),
        }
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
