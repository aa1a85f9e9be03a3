//! What the server knows of its tables, and what the login may do with them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use cofferdam_core::{Result, Type};
use mysql_common::constants::ColumnFlags;

use super::fault::Fault;
use super::session::MysqlSession;
use super::{native, quote, quote_table};
use crate::Mode;
use crate::sql::driver::{References, SqlColumn, Table, TableName};
use crate::sql::literal;

/// A database, a table and a column that the login may not use.
const DENIED: [u16; 3] = [1044, 1142, 1143];

/// The catalogue writes the labels of an `enum` with backslashes, whatever the session's mode.
fn unescape(native: &str) -> String {
    let parts = native.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\r", "\r").replace("\\0", "\0"));
    parts.collect::<Vec<_>>().join("\\")
}

impl MysqlSession {
    pub(super) fn list_tables(&mut self) -> Result<Vec<TableName>> {
        let mut tables = self.wire.texts(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type <> 'SEQUENCE' \
             AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')",
        )?;
        tables.sort();
        Ok(tables.into_iter().map(|[schema, name]| TableName { schema, name }).collect())
    }

    fn columns(&mut self, table: &TableName) -> Result<Vec<SqlColumn>> {
        let all = self.all_columns(table)?;
        Ok(all.into_iter().filter_map(|(column, is_visible)| is_visible.then_some(column)).collect())
    }

    /// Each column, and whether `SELECT *` gives it.
    pub(super) fn all_columns(&mut self, table: &TableName) -> Result<Vec<(SqlColumn, bool)>> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        // In MariaDB a `json` column is text with this check.
        let checks = if self.dialect.is_mariadb {
            self.wire.texts(&format!(
                "SELECT check_clause FROM information_schema.check_constraints \
                 WHERE constraint_schema = {schema} AND table_name = {name}"
            ))?
        } else {
            Vec::new()
        };
        let described = self.wire.texts(&format!(
            "SELECT column_name, column_type, collation_name, is_nullable, column_default IS NOT NULL, extra, \
             CONCAT('' /*!80003 , srs_id */) FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {name} ORDER BY ordinal_position"
        ))?;
        let column = |[name, ty, collation, nullable, has_default, extra, srid]: [String; 7]| {
            let mut ty = unescape(&ty);
            if ty == "geomcollection" {
                ty = "geometrycollection".into();
            }
            if ty == "longtext" && checks.contains(&[format!("json_valid({})", quote(&name))]) {
                ty = "json".into();
            } else if !collation.is_empty() {
                ty += &format!(" COLLATE {collation}");
            } else if !srid.is_empty() {
                ty += &format!(" /*!80003 SRID {srid} */");
            }
            let is_generated = extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
            let has_default = has_default == "1" || extra.contains("auto_increment") || is_generated;
            let column = SqlColumn { has_default, is_generated, ..native::column(&name, ty, nullable == "YES") };
            (column, !extra.contains("INVISIBLE"))
        };
        Ok(described.into_iter().map(column).collect())
    }

    pub(super) fn column_comments(&mut self, table: &TableName) -> Result<Vec<[String; 2]>> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        Ok(self.wire.texts(&format!(
            "SELECT column_name, column_comment FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {name}"
        ))?)
    }

    pub(super) fn find_table(&mut self, table: &TableName) -> Result<Option<Table>> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        let found = self.wire.texts(&format!(
            "SELECT table_rows, data_length, \
             (SELECT transactions FROM information_schema.engines e WHERE e.engine = t.engine) \
             FROM information_schema.tables t WHERE table_schema = {schema} AND table_name = {name}"
        ))?;
        let Some([rows, bytes, has_transactions]) = found.first() else { return Ok(None) };
        let columns = self.columns(table)?;

        // A part that is a prefix, an expression or an invisible column gets no column's name. So
        // its index counts as a unique key, but as none that an upsert can go by.
        let parts = self.wire.texts(&format!(
            "SELECT index_name, IF(sub_part IS NULL, column_name, '') FROM information_schema.statistics \
             WHERE table_schema = {schema} AND table_name = {name} AND non_unique = 0 ORDER BY index_name, seq_in_index"
        ))?;
        let (mut primary_key, mut unique_keys) = (Vec::new(), Vec::new());
        for index in parts.chunk_by(|[one, _], [other, _]| one == other) {
            let key: Vec<_> = index.iter().map(|[_, column]| column.clone()).collect();
            if index[0][0] == "PRIMARY"
                && key.iter().all(|name| columns.iter().any(|column| column.field.name == *name))
            {
                primary_key.clone_from(&key);
            }
            unique_keys.push(key);
        }
        let [rows, bytes] = [rows, bytes].map(|number| number.parse().unwrap_or(0));
        Ok(Some(Table { columns, primary_key, unique_keys, rows, bytes, is_transactional: has_transactions != "NO" }))
    }

    pub(super) fn exists(&mut self, table: &TableName) -> Result<bool> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        let sql =
            format!("SELECT 1 FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}");
        Ok(!self.wire.query(sql)?.is_empty())
    }

    pub(super) fn find_references(&mut self, table: &TableName) -> Result<References> {
        let (schema, name) = (literal(&table.schema), literal(&table.name));
        let references = self.wire.texts::<2>(&format!(
            "SELECT constraint_schema = {schema} AND table_name = {name}, \
             delete_rule IN ('CASCADE', 'SET NULL', 'SET DEFAULT') FROM information_schema.referential_constraints \
             WHERE unique_constraint_schema = {schema} AND referenced_table_name = {name}"
        ))?;
        Ok(References {
            any: !references.is_empty(),
            cascade: references.iter().any(|[is_own, cascades]| is_own == "0" && cascades == "1"),
            from_itself: references.iter().any(|[is_own, _]| is_own == "1"),
        })
    }

    /// A result's own description lacks labels, collations and MariaDB's `json`. Where it names a
    /// stored column of a like type, the catalogue has them.
    pub(super) fn describe_query(&mut self, select: &str) -> Result<Vec<SqlColumn>> {
        let (mut tables, mut columns) = (HashMap::new(), Vec::new());
        for described in self.wire.describe(select)? {
            let origin = (described.schema_str().into_owned(), described.org_table_str().into_owned());
            if !tables.contains_key(&origin) && !origin.0.is_empty() {
                let table = TableName { schema: origin.0.clone(), name: origin.1.clone() };
                tables.insert(origin.clone(), self.columns(&table)?);
            }
            let plain = native::column(&described.name_str(), native::of_result(&described), true);
            let stored = tables.get(&origin).into_iter().flatten().find(|stored| {
                let (ty, sent) = (&stored.field.ty, &plain.field.ty);
                stored.field.name == described.org_name_str()
                    && (ty == sent || (ty, sent) == (&Type::Json, &Type::String))
            });
            // `IS NULL` also finds the zero dates of a NOT NULL column, so a range of NULLs would repeat them.
            let is_dated = matches!(plain.field.ty, Type::Date | Type::Timestamp(_));
            let nullable = !(described.flags().contains(ColumnFlags::NOT_NULL_FLAG) && (stored.is_some() || is_dated));
            columns.push(native::column(&plain.field.name, stored.unwrap_or(&plain).native.clone(), nullable));
        }
        Ok(columns)
    }

    /// Asks the server to prepare a statement for each privilege, since only it knows what roles
    /// and patterns add up to.
    pub(super) fn lacking_grants(
        &mut self,
        table: &TableName,
        mode: Mode,
        helper_tables: bool,
        deletes: bool,
    ) -> Result<Vec<String>> {
        let first = self.columns(table)?.into_iter().next();
        let column = quote(first.as_ref().map_or("x", |column| &column.field.name));
        let mut of_table = vec!["INSERT"];
        of_table.extend(first.is_none().then_some("CREATE"));
        of_table.extend(match mode {
            Mode::Insert => &[][..],
            Mode::Upsert => &["SELECT", "UPDATE"],
            Mode::Ignore => &["SELECT"],
            Mode::Overwrite => &["SELECT", "DELETE"],
        });
        of_table.extend((deletes && mode != Mode::Overwrite).then_some("DELETE"));
        let mut of_schema = if helper_tables { vec!["CREATE", "DROP", "INSERT", "SELECT"] } else { Vec::new() };
        of_schema.extend((mode == Mode::Overwrite).then_some("ALTER").filter(|_| first.is_some()));
        let schema = quote(&table.schema);
        let absent = format!("{schema}._cofferdam_{:x}", RandomState::new().hash_one(0));

        let mut grants = Vec::new();
        let named = quote_table(table);
        for (wanted, probed, scope) in [(of_table, &named, &named), (of_schema, &absent, &format!("{schema}.*"))] {
            let mut lacking = Vec::new();
            for privilege in wanted {
                let in_schema = (probed == &absent).then(|| (table.schema.clone(), privilege));
                if in_schema.as_ref().is_some_and(|grant| self.granted.contains(grant)) {
                    continue;
                }
                let tried = match privilege {
                    "INSERT" => self.wire.describe(&format!("INSERT INTO {probed} ({column}) VALUES (NULL)")).err(),
                    "SELECT" => self.wire.describe(&format!("SELECT {column} FROM {probed}")).err(),
                    "UPDATE" => self.wire.describe(&format!("UPDATE {probed} SET {column} = NULL")).err(),
                    "DELETE" => self.wire.describe(&format!("DELETE FROM {probed}")).err(),
                    "CREATE" => self.wire.describe(&format!("CREATE TABLE {probed} (x int)")).err(),
                    // These are checked only when they run, and then fail for want of a table.
                    _ => self.wire.execute(&format!("{privilege} TABLE {absent}")).err(),
                };
                match tried {
                    Some(Fault::Server { code, .. }) if DENIED.contains(&code) => lacking.push(privilege),
                    Some(Fault::Other(error)) => return Err(error),
                    _ => self.granted.extend(in_schema),
                }
            }
            if !lacking.is_empty() {
                grants.push(self.grant(&lacking, scope)?);
            }
        }
        Ok(grants)
    }

    /// The statement that gives this login some privileges.
    pub(super) fn grant(&mut self, privileges: &[&str], scope: &str) -> Result<String> {
        let login = self.wire.texts::<1>("SELECT CURRENT_USER()")?.concat().concat();
        let (user, host) = login.rsplit_once('@').unwrap_or((&login, "%"));
        Ok(format!("GRANT {} ON {scope} TO {}@{}", privileges.join(", "), literal(user), literal(host)))
    }
}
