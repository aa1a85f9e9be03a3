//! The console's pages, driven in Chromium by the scripts beside this file.

use std::process::Command;

use serde_json::{Value, json};

use crate::console::Server;
use crate::guest::{Guest, UTF8};
use crate::project::{Outcome, Project, repository};
use crate::{mysql, postgres};

fn node(script: &str, given: &Value) {
    let node = std::env::var_os("COFFERDAM_TEST_NODE").expect("`cargo xtask test` installs Node and the browser");
    let script = repository().join("tests/browser").join(script);
    Outcome::of(Command::new(node).arg(script).arg(given.to_string())).succeeds();
}

/// Serves the project's folder while a script runs. `given` is passed to it, with the link and the folder.
fn drive(project: &Project, script: &str, mut given: Value) {
    let server = Server::start(project);
    given["link"] = format!("http://{}/?token={}", server.address, server.token).into();
    given["folder"] = project.path("").to_str().into();
    node(script, &given);
}

#[test]
fn seeded_edits_do_what_they_show() {
    node("seeded.mjs", &Value::Null);
}

#[test]
fn the_wizard_leads_from_mysql_to_a_scheduled_run_into_postgres() {
    let (project, shop, warehouse) =
        (Project::new(), mysql::database::Database::mysql(), postgres::database::Database::new());
    shop.execute(include_str!("shop.sql"));
    warehouse.execute(
        "CREATE TABLE support_tickets (ticket_id bigint PRIMARY KEY, created timestamp, city text, phone text, note text,
             length int, amount numeric(10,2), gross numeric(10,2), origin text);
         CREATE TABLE loads (state text)",
    );
    let same = Guest::with(|guest| (guest.reads, guest.writes) = (vec!["city".into()], vec![("city".into(), UTF8)]));
    project.write("uploads/same.wasm", same.build());
    drive(&project, "wizard.mjs", json!({ "mysql": shop.url, "postgres": warehouse.url }));
    assert_eq!(
        warehouse.lines("SELECT * FROM support_tickets ORDER BY 1"),
        [
            "1|2026-01-05 09:30:00|Berlin|XXX-XXX-0101|Initech sent the wrong part|5|120.50|143.40|tickets",
            "3|2026-01-06 08:15:00|Osaka|XXX-XXX-0127|Refund agreed with Initech|4|310.00|368.90|tickets",
            "4|2026-01-06 14:40:00|Nairobi|NULL|Parcel arrived damaged|3|75.25|89.55|tickets",
            "7|2026-01-08 07:45:00|Oslo|XXX-XXX-0168|Replace the Initech adapter|4|220.10|261.92|tickets",
            "8|2026-01-08 12:10:00|Perth|XXX-XXX-0173|Change of address|3|33.30|39.63|tickets",
        ]
    );
    assert_eq!(warehouse.lines("SELECT DISTINCT state FROM loads"), ["done"]);
}

#[test]
fn markup_stays_text() {
    let (project, markup) = (Project::new(), "<b><img src=x>");
    let code = format!("export default () => {{ console.log('{markup}logged'); throw new Error('{markup}thrown') }}");
    let job = json!({
        "description": format!("{markup}description"),
        "params": { format!("{markup}parameter"): 1 },
        "source": { "url": format!("{markup}file.csv") },
        "transforms": [{ "name": format!("{markup}node"), "js": { "code": code } }],
        "sink": { "url": "out.csv" },
    });
    project.write("marked.yaml", job.to_string());
    project.write(&format!("{markup}file.csv"), format!("{markup}column\n{markup}cell\n"));
    drive(&project, "markup.mjs", json!({ "markup": markup }));
}

#[test]
fn a_wide_preview_shows_the_changed_column_first_and_all_on_request() {
    let (project, names) = (Project::new(), Vec::from_iter((0..100).map(|at| format!("c{at}"))).join(","));
    project.write("in.csv", format!("{names}\nfirst-{names}\n"));
    project.write(
        "wide.yaml",
        "source: { url: in.csv }\ntransforms: [set: { c98: upper(c98) }]\nsink: { url: out.csv }\n",
    );
    drive(&project, "wide.mjs", json!({}));
}

#[test]
fn a_job_written_by_hand_is_saved_with_nothing_lost() {
    let (project, job) = (Project::new(), include_str!("by-hand.yaml"));
    project.write("by-hand.yaml", job).write("in.csv", "id,amount,note\n1,2.50,a\n2,4.00,b\n");
    drive(&project, "by-hand.mjs", json!({}));
    assert_eq!(project.read("by-hand.yaml"), job.replace("interval: 2s", "interval: 9s") + "# from an editor\n");
}

#[test]
fn runs_are_started_watched_stopped_and_replayed() {
    let project = Project::new();
    for number in 0..60 {
        project.write(&format!("draft-{number}.yaml"), "draft: true\nsource: { url: in.csv }\n");
    }
    let endless = "WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted) SELECT n FROM counted";
    let slow = json!({
        "source": { "url": "sqlite:empty.db", "query": endless },
        "transforms": [{ "filter": "n > 0" }],
        "sink": { "url": "out.csv" },
        "throttle": { "rows": 200_000 },
    });
    project.write("empty.db", "").write("slow.yaml", slow.to_string());
    project.write("in.csv", "id,parts\n1,4\n9007199254740993,0\n");
    project.write(
        "shares.yaml",
        "source: { url: in.csv }\ntransforms:\n- set:\n    share: 100 / parts\n\
         sink: { url: 'sqlite:out.db', table: shares, mode: upsert, key: id }\ndirty: { limit: 1 }\n",
    );
    drive(&project, "operations.mjs", json!({}));
    let shares = crate::sqlite::query(&project, "out.db", "SELECT share FROM shares ORDER BY id");
    assert_eq!(shares, [[25.into()], [100.into()]]);
}

#[test]
fn a_model_is_asked_only_for_a_preview_that_was_asked_for() {
    let project = Project::new();
    project.write("reviews.csv", "id,review\n1,Works well\n2,Broke in a week\n");
    drive(&project, "models.mjs", json!({}));
    assert_eq!(project.read("moods.csv"), "id,review,mood\n1,Works well,glad\n2,Broke in a week,cross\n");
}

#[test]
fn a_real_time_job_is_set_up_and_its_tables_are_tended() {
    let (project, shop) = (Project::new(), mysql::database::Database::mysql());
    shop.execute(include_str!("shop.sql")).execute("INSERT INTO orders VALUES (1, 4), (2, 0)");
    project.write("connections.yaml", format!("shop: {}\ncopy: sqlite:copy.db\n", shop.url));
    drive(&project, "real-time.mjs", json!({}));
    assert_eq!(crate::sqlite::query(&project, "copy.db", "SELECT count(*) FROM all_tickets"), [[8.into()]]);
}

#[test]
fn an_object_store_is_loaded_into_maxcompute_through_python_and_a_model() {
    let (project, mut maxcompute) = (Project::new(), crate::maxcompute::Service::new());
    let path = format!("wizard-{}/reviews.csv", std::process::id());
    let store = std::env::var("COFFERDAM_TEST_STORE_S3").unwrap().replace("PATH", &path);
    project.write("in.csv", "id,note\n1,Works well\n2,Broke in a week\n");
    project.cofferdam(&["run", "--from", "in.csv", "--to", &store]).succeeds();
    drive(&project, "services.mjs", json!({ "store": store, "maxcompute": maxcompute.url }));
    let rows = maxcompute.ask("rows\tplain\t");
    assert_eq!([&rows[0]["note"], &rows[1]["note"]], ["WORKS WELL", "BROKE IN A WEEK"]);
}
