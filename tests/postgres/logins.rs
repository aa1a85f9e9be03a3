//! Passwords, TLS, privileges and row-level security.

use serde_json::json;

use super::{Database, assert_reasons, load, print};

const PASSWORD: &str = "p%40ss%2Fw%C3%B6rd";

/// Makes a role whose name tells the server how to check it, and gives that name and its URL.
fn login(database: &Database, kind: &str) -> (String, String) {
    let (role, hash) = (format!("{kind}_{}", database.name), if kind == "md5" { "md5" } else { "scram-sha-256" });
    database.execute(&format!("SET password_encryption = '{hash}'; CREATE ROLE {role} LOGIN PASSWORD 'p@ss/wörd'"));
    let url = database.url.replace("postgres@", &format!("{role}:{PASSWORD}@"));
    (role, url)
}

/// A database whose table `t` says whether the reader's connection is encrypted.
fn showing_encryption() -> Database {
    let database = Database::new();
    database.execute(
        "CREATE VIEW t AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid(); GRANT SELECT ON t TO PUBLIC",
    );
    database
}

#[test]
fn each_kind_of_password_works_and_is_never_shown() {
    let database = showing_encryption();
    for kind in ["scram", "md5", "clear"] {
        let (_, url) = login(&database, kind);
        assert_eq!(print(&url).succeeds().lines().len(), 1);
        let refused = print(&url.replace(PASSWORD, "hunter2")).exits(2, &["password authentication failed"]);
        assert!(!(refused.stderr + &refused.stdout).contains("hunter2"));
        print(&url.replace(&format!(":{PASSWORD}"), "")).exits(2, &["asks for a password"]);
    }
}

#[test]
fn tls_is_as_strict_as_the_url_says() {
    let (database, folder) = (showing_encryption(), std::env::var("COFFERDAM_TEST_POSTGRES_CERTIFICATES").unwrap());
    let (by_address, by_name) = (&database.url, &database.url.replace("127.0.0.1", "localhost"));
    let (_, certified) = &login(&database, "certified");
    let trusted = format!("sslrootcert={folder}/ca.pem");
    for (url, options, is_encrypted) in [
        (by_address, "sslmode=disable".into(), false),
        (by_address, String::new(), true),
        (by_name, "sslmode=require".into(), true),
        (by_name, format!("sslmode=verify-ca&{trusted}"), true),
        (by_address, format!("sslmode=verify-full&{trusted}"), true),
        (certified, format!("sslcert={folder}/server.pem&sslkey={folder}/server.key"), true),
    ] {
        assert_eq!(print(&format!("{url}?{options}")).succeeds().lines(), [json!({ "ssl": is_encrypted })]);
    }
    for (url, options, cause) in [
        (by_name, trusted, "localhost"),
        (by_address, "sslmode=verify-full".into(), "UnknownIssuer"),
        (by_address, format!("sslmode=require&sslrootcert={folder}/stranger.pem"), "UnknownIssuer"),
        (by_address, "sslrootcert=missing.pem".into(), "PEM"),
        (certified, String::new(), "certificate"),
    ] {
        print(&format!("{url}?{options}")).exits(2, &[cause]);
    }
}

#[test]
fn missing_privileges_are_named_and_are_enough() {
    let database = Database::new();
    let (role, url) = login(&database, "scram");
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')");
    database.execute(&format!("REVOKE TEMPORARY ON DATABASE {} FROM PUBLIC", database.name));
    print(&url).exits(2, &["permission denied"]);
    let row = r#"{"id":1,"v":"new"}"#;
    load(&url, "upsert", row).0.exits(2, &["TEMPORARY", "SELECT,", "UPDATE"]);
    database.execute(&format!(
        "GRANT TEMPORARY ON DATABASE {} TO {role}; GRANT SELECT, INSERT, UPDATE ON t TO {role}",
        database.name
    ));
    load(&url, "upsert", row).0.succeeds();
    assert_eq!(database.lines("TABLE t"), ["1|new"]);
    load(&url, "overwrite", row).0.exits(2, &["CREATE", "DELETE"]);
    database.execute(&format!("GRANT CREATE ON SCHEMA public TO {role}; GRANT DELETE ON t TO {role}"));
    load(&url, "overwrite", r#"{"id":2,"v":"only"}"#).0.succeeds();
    assert_eq!(database.lines("TABLE t"), ["2|only"]);
}

#[test]
fn a_policy_hides_rows_only_on_request() {
    let database = Database::new();
    let (role, url) = login(&database, "scram");
    database.execute(&format!(
        "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY odd ON t USING (id % 2 = 1); GRANT ALL ON t TO {role}; GRANT CREATE ON SCHEMA public TO {role}"
    ));
    print(&url).exits(2, &["row-level security", "row_security=on"]);
    let url = format!("{url}?row_security=on");
    assert_eq!(print(&url).succeeds().lines(), [json!({ "id": 1 })]);
    assert_reasons(load(&url, "insert", "{\"id\":3}\n{\"id\":4}\n").1, &["row-level security"]);
    assert_eq!(database.lines("TABLE t ORDER BY id"), ["1", "2", "3"]);
}
