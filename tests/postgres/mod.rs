//! PostgreSQL, against a real server.

pub mod database;

use database::Database;

#[test]
fn each_test_has_a_database_of_its_own() {
    let database = Database::new();
    assert_eq!(database.lines("SELECT current_database(), NULL, ''"), [format!("{}|NULL|", database.name)]);
}
