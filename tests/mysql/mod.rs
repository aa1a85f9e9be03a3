//! MySQL and MariaDB, against real servers.

pub mod database;

use database::Database;

#[test]
fn the_two_servers_are_of_different_makes() {
    for database in Database::both() {
        let rows = database.execute("DO 1").query("SELECT version(), NULL");
        assert_eq!(rows[0][0].as_ref().unwrap().contains("MariaDB"), database.is_mariadb, "{}", database.url);
        assert_eq!(rows[0][1], None);
    }
}
