//! Carries OpenDAL's requests. It repeats those that write, and it lets an upload be aborted by a later process.

use std::time::Duration;

use backon::BackoffBuilder;
use cofferdam_core::Context;
use http::{Method, Request, Response};
use opendal::{Buffer, Error, ErrorKind, HttpBody, HttpTransport, HttpTransporter, Operator, Result};
use opendal_http_transport_reqwest::ReqwestTransport;

use crate::files::store::pauses;

/// The headers by which a write is refused if the object exists.
const CONDITIONS: [&str; 3] = ["if-none-match", "x-oss-forbid-overwrite", "x-cos-forbid-overwrite"];

#[derive(Clone)]
pub(super) struct Transport {
    client: ReqwestTransport,
    /// The host of an endpoint without TLS.
    plain_host: Option<String>,
}

impl Transport {
    pub fn new(endpoint: &url::Url, tls: rustls::ClientConfig) -> cofferdam_core::Result<Self> {
        let host = endpoint.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let client = crate::http::client(host, tls).read_timeout(crate::http::SILENCE);
        let plain_host = endpoint.host_str().filter(|_| endpoint.scheme() == "http").map(str::to_owned);
        Ok(Self { client: ReqwestTransport::new(client.build().context(|| "cannot set up HTTP")?), plain_host })
    }
}

impl HttpTransport for Transport {
    async fn fetch(&self, mut request: Request<Buffer>) -> Result<Response<HttpBody>> {
        // The TOS client asks for HTTPS whatever its endpoint says.
        if let Some((host, endpoint)) = request.uri().host().zip(self.plain_host.as_deref())
            && host.split_once('.').is_some_and(|(_bucket, rest)| rest == endpoint)
            && let Some(Ok(plain)) =
                request.uri().to_string().strip_prefix("https:").map(|rest| format!("http:{rest}").parse())
        {
            *request.uri_mut() = plain;
        }
        // Reads are repeated by their callers, since they can also fail after the answer has begun.
        let mut pauses = pauses().build().filter(|_| !matches!(*request.method(), Method::GET | Method::HEAD));
        let is_conditional = CONDITIONS.iter().any(|name| request.headers().contains_key(*name));
        loop {
            let answer = self.client.fetch(request.clone()).await;
            let copying = answer.as_ref().ok().and_then(|answer| answer.headers().get("x-ms-copy-status"));
            let pause = match answer.as_ref().map(|answer| answer.status().as_u16()) {
                // Azure copies in the background, and shows the blob at its full size meanwhile.
                _ if request.method() == Method::HEAD && copying.is_some_and(|status| status == "pending") => {
                    Some(Duration::from_millis(500))
                }
                Ok(429 | 503) => pauses.next(),
                // It may have been carried out, and would then be refused because of itself.
                Ok(500 | 502 | 504) | Err(_) if !is_conditional => pauses.next(),
                _ => None,
            };
            let Some(pause) = pause else { return answer };
            tokio::time::sleep(pause).await;
        }
    }
}

pub(super) fn through(operator: &Operator, transport: impl HttpTransport) -> Operator {
    operator.clone().with_context(operator.base_context().with_http_transport(HttpTransporter::new(transport)))
}

fn starts_upload(request: &Request<Buffer>) -> bool {
    request.method() == Method::POST && matches!(request.uri().query(), Some("uploads" | "uploads="))
}

fn body(bytes: Buffer) -> HttpBody {
    HttpBody::new(futures_util::stream::iter([Ok(bytes)]), None)
}

/// OpenDAL keeps the id of a multipart upload to itself, and the parts of one that is never ended
/// are unseen but paid for. So the answer that holds the id is stored, before any part is sent.
pub(super) struct Recording {
    pub operator: Operator,
    pub journal: String,
}

impl HttpTransport for Recording {
    async fn fetch(&self, request: Request<Buffer>) -> Result<Response<HttpBody>> {
        let transport = self.operator.context().http_transport();
        if !starts_upload(&request) {
            return transport.fetch(request).await;
        }
        let answer = transport.send(request).await?;
        if answer.status().is_success() {
            self.operator.write(&self.journal, answer.body().clone()).await?;
        }
        Ok(answer.map(body))
    }
}

/// Gives a new writer the recorded answer, so that aborting it aborts the old upload. Nothing else is sent.
pub(super) struct Replaying {
    pub operator: Operator,
    pub answer: Buffer,
}

impl HttpTransport for Replaying {
    async fn fetch(&self, request: Request<Buffer>) -> Result<Response<HttpBody>> {
        match *request.method() {
            _ if starts_upload(&request) => Ok(Response::new(body(self.answer.clone()))),
            Method::DELETE => self.operator.context().http_transport().fetch(request).await,
            _ => Err(Error::new(ErrorKind::Unexpected, "the upload is being aborted")),
        }
    }
}
