//! The `http` capability: the host makes a node's requests, to listed hosts and within limits.

mod client;
mod policy;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use client::download;
use cofferdam_core::types::{excerpt, no_such};
use cofferdam_core::{Context, Result, lock};
pub use cofferdam_models::http::builder as http_client;
use cofferdam_models::http::describe;
use futures_util::StreamExt;
pub use policy::Origin;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Url};
use tokio::sync::Semaphore;

use crate::component::bindings::cofferdam::transform::http::{Header, Request, Response};
use crate::guest::Stopwatch;
use crate::limits::bytes;
use crate::node::Shared;
use crate::replies::Replies;
use crate::{Cause, Fault};

/// What a job lets one node do over HTTP.
pub struct HttpGrant {
    pub hosts: Vec<Origin>,
    /// Addresses that are not public, and that the names in `hosts` may lead to all the same.
    pub addresses: Vec<IpAddr>,
    pub secrets: HashMap<String, Secret>,
    /// Requests in the whole run.
    pub calls: u64,
    /// The body of one request or reply.
    pub size: usize,
    pub timeout: Duration,
    /// Requests under way at once, over all instances.
    pub concurrency: usize,
}

/// A header that the host adds, for one host only.
pub struct Secret {
    pub host: Origin,
    pub header: String,
    pub value: String,
}

impl Secret {
    fn shows_in(&self, text: &[u8]) -> bool {
        // Of `Bearer abc`, the part that matters is the last.
        let token = self.value.split_whitespace().last();
        // JSON, URLs and HTML escape the punctuation of a token, and leave what lies between.
        let runs = self.value.split(|c: char| !c.is_ascii_alphanumeric());
        let unescaped = runs.max_by_key(|run| run.len()).filter(|run| run.len() >= 16);
        token.into_iter().chain(unescaped).any(|part| memchr::memmem::find(text, part.as_bytes()).is_some())
    }
}

/// Headers that would change where a request goes, how it is framed, or let a secret's echo come
/// back in a form that cannot be recognised.
const HOST_HEADERS: [&str; 7] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "accept-encoding"];
const METHODS: [Method; 6] = [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// Servers take far less.
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 100;

pub(crate) type Reply = Result<Response, String>;

pub(crate) struct Gateway {
    grant: HttpGrant,
    client: reqwest::Client,
    calls: AtomicU64,
    slots: Semaphore,
}

pub(crate) async fn send(
    node: &Shared,
    stopwatch: &Mutex<Stopwatch>,
    replies: &Mutex<Replies>,
    requests: Vec<Request>,
) -> Result<Vec<Reply>, Fault> {
    let Some(gateway) = &node.http else {
        return Err(Fault::new(
            Cause::Fatal,
            "it made an HTTP request, and is not granted any (list its hosts in `http.hosts`)",
        ));
    };
    let one = |request: Request| async move {
        if let Err(refusal) = gateway.check_size(&request) {
            return Ok(Err(refusal));
        }
        let key = key(&request);
        if let Some(reply) = lock(replies).http.reuse(&key) {
            return Ok(reply);
        }
        let request = match gateway.admit(request) {
            Ok(request) => request,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if gateway.calls.fetch_add(1, Relaxed) >= gateway.grant.calls {
            return Err(Fault::new(
                Cause::Fatal,
                format!("it used up its {} HTTP calls (raise `http.calls`)", gateway.grant.calls),
            ));
        }
        lock(stopwatch).pause();
        let reply = gateway.call(request).await;
        lock(replies).http.keep(key, &reply, size(&reply), node.limits.output);
        Ok(reply)
    };
    let mut pending = futures_util::stream::iter(requests).map(one).buffered(gateway.grant.concurrency);
    let (mut answers, mut total) = (Vec::new(), 0);
    while let Some(reply) = pending.next().await.transpose()? {
        total += size(&reply);
        if total > node.limits.output {
            return Err(node.limits.output_fault());
        }
        answers.push(reply);
    }
    let mut stopwatch = lock(stopwatch);
    stopwatch.pause();
    stopwatch.resume();
    Ok(answers)
}

fn key(Request { method, url, headers, body, secret }: &Request) -> String {
    let headers: Vec<_> = headers.iter().map(|header| (&header.name, &header.value)).collect();
    crate::digest(format!("{:?}", (method, url, headers, crate::digest(body), secret)).as_bytes())
}

fn size(reply: &Reply) -> usize {
    let header = |header: &Header| size_of::<Header>() + header.name.len() + header.value.len();
    256 + reply
        .as_ref()
        .map_or_else(String::len, |response| response.body.len() + response.headers.iter().map(header).sum::<usize>())
}

impl Gateway {
    pub fn new(grant: HttpGrant) -> Result<Self> {
        let client =
            client::guarded(grant.addresses.clone(), grant.timeout).context(|| "cannot start the HTTP client")?;
        Ok(Self { client, calls: 0.into(), slots: Semaphore::new(grant.concurrency), grant })
    }

    fn too_large(&self, what: &str) -> String {
        format!("the {what} is larger than {} (raise `http.size`)", bytes(self.grant.size))
    }

    fn check_size(&self, Request { method, url, headers, body, secret }: &Request) -> Result<(), String> {
        let texts = headers.iter().flat_map(|header| [&header.name, &header.value]).chain([method, url]).chain(secret);
        if headers.len() > MAX_HEADERS || texts.map(String::len).sum::<usize>() > MAX_HEAD_BYTES {
            let limit = bytes(MAX_HEAD_BYTES);
            return Err(format!(
                "the request's URL and headers are past the fixed limit of {limit} or {MAX_HEADERS} headers"
            ));
        }
        if body.len() > self.grant.size { Err(self.too_large("request")) } else { Ok(()) }
    }

    /// The request to make, or why it is refused.
    fn admit(&self, request: Request) -> Result<reqwest::Request, String> {
        let url =
            Url::parse(&request.url).map_err(|error| format!("{} is not a URL: {error}", excerpt(&request.url)))?;
        if !self.grant.hosts.iter().any(|host| host.covers(&url)) {
            return Err(format!("{} is not on a host that is listed in `http.hosts`", excerpt(&request.url)));
        }
        let method = METHODS.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(&request.method));
        let mut admitted = reqwest::Request::new(
            method.ok_or_else(|| format!("the method {} is not allowed", excerpt(&request.method)))?,
            url,
        );
        let parse = |name: &str, value: &str| {
            let header = HeaderName::try_from(name).ok().filter(|name| !HOST_HEADERS.contains(&name.as_str()));
            header
                .zip(HeaderValue::try_from(value).ok())
                .ok_or_else(|| format!("the header {} cannot be sent", excerpt(name)))
        };
        for header in &request.headers {
            let (name, value) = parse(&header.name, &header.value)?;
            admitted.headers_mut().append(name, value);
        }
        if let Some(name) = &request.secret {
            let secret = self
                .grant
                .secrets
                .get(name)
                .ok_or_else(|| no_such("secret", name, self.grant.secrets.keys().map(String::as_str)))?;
            if !secret.host.covers(admitted.url()) {
                return Err(format!("the secret `{name}` is only for {}", secret.host));
            }
            let (name, mut value) = parse(&secret.header, &secret.value)?;
            value.set_sensitive(true);
            admitted.headers_mut().insert(name, value);
        }
        *admitted.body_mut() = (!request.body.is_empty()).then(|| request.body.into());
        Ok(admitted)
    }

    async fn call(&self, request: reqwest::Request) -> Reply {
        let _slot = self.slots.acquire().await;
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => format!("no reply came within {:?} (raise `http.timeout`)", self.grant.timeout),
            false => describe(&error),
        };
        let response = self.client.execute(request).await.map_err(failed)?;
        let status = response.status().as_u16();
        let headers: Vec<_> = response
            .headers()
            .iter()
            .map(|(name, value)| Header {
                name: name.to_string(),
                value: String::from_utf8_lossy(value.as_bytes()).into_owned(),
            })
            .collect();
        let body = cofferdam_models::http::body(response, self.grant.size)
            .await
            .map_err(failed)?
            .ok_or_else(|| self.too_large("reply"))?;
        for (name, secret) in &self.grant.secrets {
            let mut texts = headers.iter().map(|header| header.value.as_bytes()).chain([&*body]);
            if texts.any(|text| secret.shows_in(text)) {
                return Err(format!("the reply was withheld, because it holds the secret `{name}`"));
            }
        }
        Ok(Response { status, headers, body })
    }
}
