//! Opens the socket to the server, and asks for TLS.

use std::io::{Read, Write};

use cofferdam_core::Error;
use postgres_protocol::message::frontend;

use super::address::Address;
use super::fault::{Fault, malformed};
use crate::sql::stream::Stream;
use crate::sql::tls::TlsMode;

pub(super) fn open(address: &Address) -> Result<Stream, Fault> {
    let Address { host, port, tls, timeout, .. } = address;
    let path = host.starts_with('/').then(|| format!("{host}/.s.PGSQL.{port}"));
    let mut stream = Stream::connect(host, *port, path.as_deref(), *timeout)?;
    if path.is_some() || tls.mode == TlsMode::Disable {
        return Ok(stream);
    }
    let (mut request, mut answer) = (bytes::BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    stream.write_all(&request)?;
    // Only one byte is read, so nothing that came in the clear can pass for encrypted.
    stream.read_exact(&mut answer)?;
    match &answer {
        b"S" => Ok(stream.secure(tls, host).map(|()| stream)?),
        b"N" if tls.mode == TlsMode::Prefer => Ok(stream),
        b"N" => Err(Error::job("the server does not offer TLS, which the url demands").into()),
        b"E" => Err(Error::passing("the server cannot take another connection").into()),
        _ => Err(malformed().into()),
    }
}
