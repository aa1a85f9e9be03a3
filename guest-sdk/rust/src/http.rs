//! HTTP requests, which the host makes for a node whose job lists the hosts that it may call.

pub use crate::component::bindings::cofferdam::transform::http::{Header, Request, Response};

impl Request {
    pub fn get(url: impl Into<String>) -> Self {
        Self { method: "GET".into(), url: url.into(), headers: Vec::new(), body: Vec::new(), secret: None }
    }

    pub fn post(url: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self { method: "POST".into(), body: body.into(), ..Self::get(url) }
    }

    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push(Header { name: name.into(), value: value.into() });
        self
    }

    /// Has the host add the job's secret of this name. The node never sees its value.
    #[must_use]
    pub fn secret(mut self, name: impl Into<String>) -> Self {
        self.secret = Some(name.into());
        self
    }
}

/// Sends the requests concurrently and answers in their order. In a native test each one fails.
pub fn send(requests: &[Request]) -> Vec<Result<Response, String>> {
    if cfg!(target_family = "wasm") {
        crate::component::bindings::cofferdam::transform::http::send(requests)
    } else {
        requests.iter().map(|_| Err("HTTP is available only inside cofferdam".to_owned())).collect()
    }
}
