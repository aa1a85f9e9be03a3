//! A guest's standard output and error, which always take what they are given at once.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::Fault;

type Receiver = dyn Fn(&[u8]) -> Result<(), Fault> + Send + Sync;

/// Hands each write to a function, whose fault ends the call.
#[derive(Clone)]
pub(crate) struct Outlet(Arc<Receiver>);

impl Outlet {
    pub fn new(receive: impl Fn(&[u8]) -> Result<(), Fault> + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }
}

impl IsTerminal for Outlet {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Outlet {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Outlet {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0(&bytes).map_err(|fault| StreamError::Trap(wasmtime::Error::new(fault)))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }

    /// The default allocates as many bytes as the guest names.
    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        if count > self.check_write()? {
            return Err(StreamError::trap("it wrote more than the stream permits"));
        }
        self.write(vec![0; count].into())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Outlet {
    async fn ready(&mut self) {}
}

impl tokio::io::AsyncWrite for Outlet {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
