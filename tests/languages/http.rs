//! The parts of an SDK that the conformance transform does not reach: HTTP, printing, and a plan
//! that drops, renames and orders.

use std::path::Path;

use serde_json::json;

use crate::project::Project;
use crate::web::{Reply, Server};

/// Large, so that a guest has to allocate while the host is replying.
const PADDING: usize = 300_000;

fn reply(request: &str) -> Reply {
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    let [asked, secret] = ["x-asked: yes", "authorization: Bearer hush-hush"].map(|header| head.contains(header));
    let headers = format!("x-seen: {}/{asked}/{secret}\r\n", &head[..4]);
    Reply { status: 201, headers, body: (body.to_owned() + &".".repeat(PADDING)).into() }
}

/// The node posts each `note`, with the secret of that name.
pub fn check(node: &Path) {
    let url = Server::start(reply).url;
    let project = Project::new();
    for file in 0..30 {
        project.write(&format!("in/{file:02}.csv"), "id,note\n1,token\n2,unknown\n3,\n");
    }
    let outcome = project.run(&format!(
        "source: {{ url: in/*.csv }}\n\
         transforms:\n  \
         - wasm: {{ path: {}, config: {{ url: '{url}' }} }}\n    \
           http: {{ hosts: ['{url}'], secrets: {{ token: {{ value: Bearer hush-hush }} }} }}\n\
         sink: {{ url: out.jsonl }}\n\
         dirty: {{ limit: 30 }}",
        json!(node)
    ));
    assert_eq!(outcome.exits(0, &["printed"]).counts(), [90, 0, 60, 0, 30, 0]);
    let expected =
        "{\"reply\":\"201 POST/true/true token\",\"key\":1}\n{\"reply\":\"201 POST/true/false \",\"key\":3}\n";
    assert_eq!(project.read("out.jsonl").replace(&".".repeat(PADDING), ""), expected.repeat(30));
    assert!(project.dirty().iter().all(|row| row["reason"].as_str().unwrap().contains("secret `unknown`")));
}
