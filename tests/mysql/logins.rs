//! Passwords, TLS and privileges.

use super::{Database, copy};
use crate::project::{Outcome, Project};

/// Makes a user with the name of the database, and gives its URL.
fn user(database: &Database, clauses: &str, privileges: &str) -> String {
    let Database { name, address, .. } = database;
    database.execute(&format!(
        "CREATE USER {name} IDENTIFIED BY 'sé:cr@t/' {clauses}; GRANT {privileges} ON {name}.* TO {name}"
    ));
    format!("mysql://{name}:s%C3%A9%3Acr%40t%2F@{address}/{name}")
}

fn read(url: &str) -> Outcome {
    let source = format!("{{ url: '{url}', query: SELECT 1 AS one }}");
    Project::new().run(&format!("source: {source}\nsink: {{ url: out.csv }}\nretry: {{ times: 0 }}"))
}

#[test]
fn a_password_works_with_and_without_tls() {
    // A user's first login to MySQL sends the password, and later ones only a proof.
    for options in ["?ssl-mode=DISABLED", ""] {
        for database in Database::both() {
            let url = user(&database, "", "SELECT") + options;
            let refused = read(&url.replace("%40t", "%40x")).exits(2, &["Access denied"]);
            assert!(!refused.stderr.contains("cr@x") && !refused.stderr.contains("cr%40x"), "{}", refused.stderr);
            read(&url).succeeds();
            read(&url.replace("mysql://", "mariadb://")).succeeds();
        }
    }
}

#[test]
fn tls_is_as_strict_as_the_url_asks() {
    let folder = std::env::var("COFFERDAM_TEST_MYSQL_CERTIFICATES").unwrap();
    for database in Database::both() {
        let url = user(&database, "REQUIRE SSL", "SELECT");
        let by_name = url.replace("127.0.0.1", "localhost");
        read(&url).succeeds();
        read(&format!("{url}?ssl-mode=DISABLED")).exits(2, &["Access denied"]);
        read(&format!("{url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={folder}/ca.pem")).succeeds();
        read(&format!("{url}?ssl-mode=VERIFY_IDENTITY")).exits(2, &["certificate"]);
        read(&format!("{url}?ssl-mode=REQUIRED&ssl-ca={folder}/stranger.pem")).exits(2, &["certificate"]);
        read(&format!("{by_name}?ssl-mode=VERIFY_CA&ssl-ca={folder}/ca.pem")).succeeds();
        read(&format!("{by_name}?ssl-ca={folder}/ca.pem")).exits(2, &["certificate"]);
        database.execute(&format!("ALTER USER {} REQUIRE X509", database.name));
        read(&url).exits(2, &["Access denied"]);
        read(&format!("{url}?ssl-cert={folder}/server.pem&ssl-key={folder}/server.key")).succeeds();
    }
}

#[test]
fn the_grants_that_are_named_are_enough() {
    for (mode, exists, words) in [
        ("insert", false, "CREATE"),
        ("upsert", true, "UPDATE"),
        ("ignore", true, "INSERT"),
        ("overwrite", true, "DELETE"),
    ] {
        for database in Database::both() {
            let project = Project::new();
            let sink = format!(
                "{{ url: '{}', table: t, mode: {mode}, key: [id] }}",
                user(&database, "", "SHOW VIEW, REFERENCES")
            );
            database.execute(if exists { "CREATE TABLE t (id int PRIMARY KEY, n int)" } else { "DO 1" });
            let refused =
                copy(project.write("in.csv", "id,n\n1,2\n"), "{ url: in.csv }", &sink).exits(2, &["GRANT", words]);
            let help = &refused.stderr[refused.stderr.find("GRANT").unwrap()..refused.stderr.rfind("'%'").unwrap() + 3];
            database.execute(help);
            copy(&project, "{ url: in.csv }", &sink).succeeds();
            assert_eq!(database.lines("SELECT * FROM t; SHOW TABLES"), ["1|2", "t"]);
        }
    }
}
