//! The `http` capability, from a script to mock servers on loopback.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use flate2::write::GzEncoder;

use crate::project::{Outcome, Project};
use crate::web::{Reply, Server};

const TOKEN: &str = "k3J9xQ7mW2pL5vR8tZ/u+4Y=";

/// A job whose script has this body, on one row for each of `urls`.
fn calling(urls: &[impl AsRef<str>], body: &str, node_settings: &str) -> Project {
    let project = Project::new();
    let job = format!(
        "source: {{ url: in.csv, types: {{ url: string }} }}\n\
         transforms: [{{ name: caller, js: {{ path: call.js, adds: {{ got: string }} }}, {node_settings} }}]\n\
         sink: {{ url: out.jsonl }}\ndirty: {{ limit: 100 }}\nconcurrency: 1"
    );
    project.write("in.csv", urls.iter().fold("url\n".to_owned(), |csv, url| csv + url.as_ref() + "\n"));
    project.write("call.js", format!("export default async row => {{ {body} }}")).write("job.yaml", job);
    project
}

/// Each row gets the status and text of its reply, or the error.
fn fetching(urls: &[impl AsRef<str>], options: &str, node_settings: &str) -> Project {
    let body = format!(
        "const got = fetch(row.url, {{ {options} }}).then(async reply => `${{reply.status}} ${{await reply.text()}}`);
         return {{ got: await got.catch(error => error.message) }}"
    );
    calling(urls, &body, node_settings)
}

fn grant(server: &Server, settings: &str) -> String {
    format!("http: {{ hosts: ['{}'], {settings} }}", server.url)
}

fn run(project: &Project) -> Outcome {
    Outcome::of(project.command(&["run", "job.yaml", "--json"]).env("TOKEN", TOKEN))
}

fn got(project: &Project) -> Vec<String> {
    let row = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["got"].as_str().unwrap().to_owned();
    project.read("out.jsonl").lines().map(row).collect()
}

/// Runs the job, whose rows must each get a text that holds their entry of `expected`.
#[track_caller]
fn gets(project: Project, expected: &[&str]) {
    let outcome = run(&project).succeeds();
    let got = got(&project);
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(|(got, words)| got.contains(words)),
        "{got:#?}"
    );
    assert!(!format!("{outcome:?}{got:?}").contains(&TOKEN[..8]));
}

fn plain() -> Server {
    Server::start(|_| Reply::ok("fine"))
}

fn path(request: &str) -> &str {
    request.split(' ').nth(1).unwrap()
}

fn paths(server: &Server, paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| format!("{}{path}", server.url)).collect()
}

#[test]
fn it_is_off_unless_granted() {
    let server = plain();
    run(&fetching(&[&server.url], "", "")).exits(1, &["node caller", "not granted", "`http.hosts`"]);
    assert!(server.requests().is_empty());
}

#[test]
fn only_the_listed_scheme_host_and_port_are_contacted() {
    let (listed, other) = (plain(), plain());
    let urls = [
        other.url.clone(),
        listed.url.replace("127.0.0.1", "localhost"),
        listed.url.replace("http", "https"),
        other.url.replace("http://", &format!("{}@", listed.url)),
    ];
    gets(fetching(&urls, "", &grant(&listed, "addresses: [127.0.0.1]")), &["`http.hosts`"; 4]);
    gets(fetching(&[&listed.url], "headers: { Host: 'other' }", &grant(&listed, "")), &["\"Host\" cannot be sent"]);
    gets(fetching(&[&listed.url], "method: 'CONNECT'", &grant(&listed, "")), &["\"CONNECT\" is not allowed"]);
    assert!(listed.requests().is_empty() && other.requests().is_empty());
}

#[test]
fn a_name_leads_to_loopback_only_if_the_address_is_listed() {
    let mut server = plain();
    server.url = server.url.replace("127.0.0.1", "localhost");
    gets(fetching(&[&server.url], "", &grant(&server, "")), &["not public (list it in `http.addresses`)"]);
    assert!(server.requests().is_empty());
    gets(fetching(&[&server.url], "", &grant(&server, "addresses: [127.0.0.1]")), &["200 fine"]);
}

#[test]
fn no_redirect_and_no_proxy_variable_is_followed() {
    let other = plain();
    let location = format!("location: {}/\r\n", other.url);
    let listed = Server::start(move |_| Reply { status: 307, headers: location.clone(), body: "moved".into() });
    let project = fetching(&[&listed.url], "", &grant(&listed, ""));
    let mut command = project.command(&["run", "job.yaml"]);
    command.envs(["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].map(|name| (name, &other.url)));
    Outcome::of(command.env_remove("no_proxy").env_remove("NO_PROXY")).succeeds();
    assert_eq!(got(&project), ["307 moved"]);
    assert_eq!((listed.requests().len(), other.requests().len()), (1, 0));
}

#[test]
fn a_secret_goes_only_to_its_host_and_only_when_named() {
    let (own, other) = (plain(), plain());
    let secret = format!("key: {{ value: 'Bearer ${{env:TOKEN}}', host: '{}' }}", own.url);
    let grant = format!("http: {{ hosts: ['{}', '{}'], secrets: {{ {secret} }} }}", own.url, other.url);
    let options = "secret: 'key', headers: { authorization: 'mine' }";
    gets(fetching(&[&own.url, &other.url], options, &grant), &["200 fine", "the secret `key` is only for"]);
    gets(fetching(&[&own.url], "secret: 'kex'", &grant), &["did you mean `key`?"]);
    gets(fetching(&[&own.url], "", &grant), &["200 fine"]);
    let [named, unnamed] = own.requests().try_into().unwrap();
    assert!(named.contains(&format!("authorization: Bearer {TOKEN}\r\n")) && !named.contains("mine"), "{named}");
    assert!(!unnamed.contains("authorization") && other.requests().is_empty());
}

fn gzipped(bytes: &[u8]) -> Reply {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    Reply { headers: "content-encoding: gzip\r\n".into(), ..Reply::ok(encoder.finish().unwrap()) }
}

#[test]
fn an_echo_of_a_secret_is_withheld() {
    let server = Server::start(|request| match path(request) {
        "/header" => Reply { headers: format!("x-seen: {TOKEN}\r\n"), ..Reply::ok("") },
        "/gzip" => gzipped(request.as_bytes()),
        "/json" => Reply::ok(request.replace('/', "\\/")),
        "/url" => Reply::ok(request.replace('=', "%3D")),
        _ => Reply::ok(request),
    });
    let urls = paths(&server, &["/body", "/header", "/gzip", "/json", "/url"]);
    let grant = grant(&server, "secrets: { key: { value: 'Bearer ${env:TOKEN}' } }");
    gets(fetching(&urls, "secret: 'key'", &grant), &["withheld, because it holds the secret `key`"; 5]);
}

#[test]
fn calls_are_limited() {
    let server = plain();
    gets(fetching(&[&server.url; 3], "", &grant(&server, "calls: 3")), &["200 fine"; 3]);
    let endless = calling(&[&server.url], "for (;;) await fetch(row.url).catch(() => {})", &grant(&server, "calls: 4"));
    run(&endless).exits(1, &["node caller", "its 4 HTTP calls", "`http.calls`"]);
    assert_eq!(server.requests().len(), 3 + 4);
}

#[test]
fn sizes_are_limited_also_after_gzip() {
    let server = Server::start(|request| match path(request) {
        "/fits" => gzipped(&[b'x'; 1024]),
        "/gzip" => gzipped(&[b'x'; 100_000]),
        _ => Reply::ok([b'x'; 1025]),
    });
    let (grant, too_large) = (grant(&server, "size: 1KiB"), "larger than 1.0 KiB (raise `http.size`)");
    gets(fetching(&[&server.url], "method: 'POST', body: 'x'.repeat(1025)", &grant), &[too_large]);
    gets(fetching(&[&server.url], "headers: { long: 'x'.repeat(1e6) }", &grant), &["fixed limit of 256.0 KiB"]);
    assert!(server.requests().is_empty());
    gets(fetching(&paths(&server, &["/fits", "/gzip", "/plain"]), "", &grant), &["200 xxx", too_large, too_large]);
}

#[test]
fn a_reply_that_never_comes_is_given_up() {
    let (_until_the_test_ends, wait) = mpsc::channel::<()>();
    let wait = Mutex::new(wait);
    let server = Server::start(move |_| Reply::ok(format!("{:?}", wait.lock().unwrap().recv())));
    gets(fetching(&[&server.url], "", &grant(&server, "timeout: 100ms")), &["within 100ms (raise `http.timeout`)"]);
}

#[test]
fn waiting_is_not_the_time_of_the_node_and_what_follows_is() {
    let slow = Server::start(|_| {
        std::thread::sleep(Duration::from_millis(1500));
        Reply::ok("late")
    });
    gets(fetching(&[&slow.url], "", &(grant(&slow, "") + ", limits: { time: 1s }")), &["200 late"]);

    let quick = plain();
    let spins =
        calling(&[&quick.url], "await fetch(row.url); for (;;);", &(grant(&quick, "") + ", limits: { time: 1s }"));
    run(&spins).succeeds();
    assert!(spins.dirty()[0]["reason"].as_str().unwrap().contains("`limits.time`"));
}

#[test]
fn each_reply_is_paid_for_once_and_goes_to_one_row() {
    // Every row sends the same request for a new id. The third id makes its row use up all memory.
    let next = AtomicUsize::new(1);
    let server = Server::start(move |_| Reply::ok(next.fetch_add(1, Relaxed).to_string()));
    let body = "const got = await (await fetch(row.url, { method: 'POST' })).text();
                for (const hoard = []; got == 3; ) hoard.push(new Uint8Array(1 << 20));
                return { got }";
    let project = calling(&[&server.url; 6], body, &(grant(&server, "concurrency: 1") + ", limits: { memory: 32MiB }"));
    assert_eq!(run(&project).succeeds().counts(), [6, 0, 5, 0, 1, 0]);
    assert_eq!(got(&project), ["1", "2", "4", "5", "6"]);
    assert_eq!(server.requests().len(), 6);
    assert!(project.dirty()[0]["reason"].as_str().unwrap().contains("`limits.memory`"));
}
