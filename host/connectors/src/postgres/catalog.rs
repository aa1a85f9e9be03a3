//! What the system catalogues say about tables, types and privileges.

use cofferdam_core::{Error, Field, Result};
use fallible_iterator::FallibleIterator;

use super::codec::Codec;
use super::fault::{Fault, malformed};
use super::session::Connection;
use super::{MAX_NAME_BYTES, quote};
use crate::Mode;
use crate::sql::driver::{Home, References, Session, SqlColumn, Table, TableName};
use crate::sql::literal;

/// Tables, partitioned and foreign ones, views and materialised views.
const HOLDS_ROWS: &str = "relkind IN ('r', 'p', 'f', 'v', 'm')";

/// A column, with what only a writer or the log needs to know.
pub(super) struct Attribute {
    pub column: SqlColumn,
    /// Its type without a modifier. An explicit cast to the full type would cut a value to fit.
    pub unmodified: String,
    /// Its binary form is that of `text`.
    pub is_like_text: bool,
    /// It is an array of a domain, whose binary form must name that domain.
    pub has_domain_items: bool,
    /// What stands between its items in the text of an array.
    pub delimiter: u8,
}

/// The rows of a query that gives `N` columns, with NULL as the empty text.
pub(super) fn rows<const N: usize>(session: &mut Connection, sql: &str) -> Result<Vec<[String; N]>> {
    texts(session.query(sql)?)
}

pub(super) fn texts<const N: usize>(rows: Vec<Vec<Option<String>>>) -> Result<Vec<[String; N]>> {
    let fixed = |row: Vec<Option<String>>| <[_; N]>::try_from(row).map(|row| row.map(Option::unwrap_or_default));
    rows.into_iter().map(|row| fixed(row).map_err(|_| malformed())).collect()
}

pub(super) fn value(rows: Vec<Vec<Option<String>>>) -> Result<String> {
    rows.into_iter().flatten().flatten().next().ok_or_else(malformed)
}

pub(super) fn home(session: &mut Connection) -> Result<Home> {
    let found = rows(session, "SELECT current_database(), coalesce(current_schema(), 'public')")?;
    found.into_iter().next().map(|[database, schema]| Home { database, schema }).ok_or_else(malformed)
}

pub(super) fn tables(session: &mut Connection) -> Result<Vec<TableName>> {
    let sql = format!(
        "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE {HOLDS_ROWS} AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
        ORDER BY 1, 2"
    );
    Ok(rows(session, &sql)?.into_iter().map(|[schema, name]| TableName { schema, name }).collect())
}

pub(super) fn has_type(session: &mut Connection, native: &str) -> Result<bool> {
    let sql = format!("SELECT FROM pg_type WHERE oid = to_regtype({}) AND typtype <> 'p'", literal(native));
    match session.wire()?.run(&sql, true) {
        // The login may not use the type's schema, or the type here takes no such modifier.
        Err(Fault::Server(complaint)) if complaint.code.starts_with("42") => Ok(false),
        answer => Ok(!answer?.rows.is_empty()),
    }
}

fn parts(table: &TableName) -> Result<[&str; 2]> {
    let parts = [table.schema.as_str(), &table.name];
    match parts.into_iter().find(|name| name.len() > MAX_NAME_BYTES) {
        Some(long) => {
            Err(Error::job(format!("the name {long} is longer than PostgreSQL's limit of {MAX_NAME_BYTES} bytes")))
        }
        None => Ok(parts),
    }
}

fn lookup(schema: &str, name: &str) -> String {
    format!(
        "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE nspname = {schema} AND relname = {name} AND {HOLDS_ROWS}"
    )
}

/// A query for a table's `oid` which, unlike a cast to `regclass`, needs no privilege.
pub(super) fn find(table: &TableName) -> Result<String> {
    let [schema, name] = parts(table)?.map(literal);
    Ok(lookup(&schema, &name))
}

pub(super) fn oid(session: &mut Connection, table: &TableName) -> Result<Option<String>> {
    Ok(texts(session.query_often(&lookup("$1", "$2"), &parts(table)?)?)?.pop().map(|[oid]| oid))
}

pub(super) fn comments(session: &mut Connection, table: &TableName) -> Result<Vec<[String; 2]>> {
    let comments = "SELECT attname, col_description(attrelid, attnum) FROM pg_attribute WHERE attnum > 0";
    rows(session, &format!("{comments} AND attrelid = ({})", find(table)?))
}

/// The table `$1` and all its partitions. In these queries a subquery that ends in `OFFSET 0` is run for each
/// row, by an index. As a join it would scan a catalogue that grows with the number of tables.
const FAMILY: &str = "WITH RECURSIVE family (oid) AS (
    SELECT $1::oid UNION
    SELECT inhrelid FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid OFFSET 0) AS i
)";

pub(super) fn references(session: &mut Connection, name: &TableName) -> Result<References> {
    // Each foreign key has triggers on the table that it points at, and only those are indexed by that table.
    let sql = format!(
        "{FAMILY} SELECT conrelid IN (TABLE family), confdeltype IN ('c', 'n', 'd') FROM family, LATERAL (
             SELECT conrelid, confdeltype FROM pg_trigger JOIN pg_constraint c ON c.oid = tgconstraint
             WHERE tgrelid = family.oid AND confrelid = family.oid OFFSET 0
         ) AS k"
    );
    let found = oid(session, name)?.map_or(Ok(Vec::new()), |oid| texts(session.query_often(&sql, &[&oid])?))?;
    Ok(References {
        any: !found.is_empty(),
        cascade: found.iter().any(|[is_own, cascades]| is_own == "f" && cascades == "t"),
        from_itself: found.iter().any(|[is_own, _]| is_own == "t"),
    })
}

pub(super) fn table(session: &mut Connection, name: &TableName) -> Result<Option<Table>> {
    let Some(oid) = oid(session, name)? else { return Ok(None) };
    // The size on disk is current even if the statistics are not. Without any, a row is taken for 100 bytes.
    let estimate = format!(
        "{FAMILY} SELECT coalesce(sum(pg_relation_size(oid) * CASE WHEN reltuples > 0 AND relpages > 0
             THEN reltuples / relpages / current_setting('block_size')::int ELSE 0.01 END), 0)::bigint,
             coalesce(sum(pg_table_size(oid)), 0)
         FROM family, LATERAL (SELECT reltuples, relpages FROM pg_class WHERE oid = family.oid OFFSET 0) AS c"
    );
    let [rows, bytes] = texts(session.query_often(&estimate, &[&oid])?)?.pop().ok_or_else(malformed)?;
    let indexed = "SELECT indexrelid, indisprimary, indimmediate,
            (SELECT attname FROM pg_attribute a WHERE attrelid = indrelid AND a.attnum = k.attnum)
        FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k (attnum, place)
        WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            AND place <= indnkeyatts
        ORDER BY indexrelid, place";
    let (mut primary_key, mut unique_keys) = (Vec::new(), Vec::new());
    for index in texts::<4>(session.query_often(indexed, &[&oid])?)?.chunk_by(|a, b| a[0] == b[0]) {
        let ([_, is_primary, is_immediate, _], names) = (&index[0], index.iter().map(|[.., name]| name.clone()));
        if is_primary == "t" {
            primary_key = names.clone().collect();
        }
        // ON CONFLICT cannot go by a deferrable key.
        if is_immediate == "t" {
            unique_keys.push(names.collect());
        }
    }
    Ok(Some(Table {
        columns: attributes(session, &oid)?.into_iter().map(|attribute| attribute.column).collect(),
        primary_key,
        unique_keys,
        rows: rows.parse().map_err(|_| malformed())?,
        bytes: bytes.parse().map_err(|_| malformed())?,
        is_transactional: true,
    }))
}

pub(super) fn attributes(session: &mut Connection, oid: &str) -> Result<Vec<Attribute>> {
    // If the planner could see the table, it would plan anew for each.
    let wanted = "SELECT attnum, attname, atttypid, atttypmod, attndims, attnotnull,
            atthasdef OR attidentity <> '' OR (SELECT typdefault IS NOT NULL FROM pg_type WHERE oid = atttypid),
            attgenerated <> ''
        FROM pg_attribute WHERE attrelid = (SELECT $1::oid) AND attnum > 0 AND NOT attisdropped";
    resolved(session.query_often(&resolving(wanted), &[oid])?)
}

pub(super) fn describe(session: &mut Connection, select: &str) -> Result<Vec<SqlColumn>> {
    let description = session.wire()?.describe(select)?.columns;
    let fields = description.iter().flat_map(|columns| columns.fields().iterator()).enumerate().map(|(at, field)| {
        let field = field.map_err(|_| malformed())?;
        let (name, ty, modifier) = (literal(field.name()), field.type_oid(), field.type_modifier());
        Ok(format!("({at}, {name}, {ty}::oid, {modifier}, {}::oid, {})", field.table_oid(), field.column_id()))
    });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    if fields.is_empty() {
        return Err(Error::job("it has no columns"));
    }
    // An outer join can make any column NULL.
    let wanted = format!(
        "SELECT place, name, type, modifier, coalesce(attndims, 0), false, false, false
        FROM (VALUES {}) AS field (place, name, type, modifier, attrelid, attnum)
        LEFT JOIN pg_attribute USING (attrelid, attnum)",
        fields.join(", ")
    );
    Ok(resolve(session, &wanted)?.into_iter().map(|attribute| attribute.column).collect())
}

pub(super) fn resolve(session: &mut Connection, wanted: &str) -> Result<Vec<Attribute>> {
    resolved(session.query(&resolving(wanted))?)
}

/// Follows the type of each column that `wanted` selects through domains and arrays. A domain
/// stands as its base type, as its checks are no more a part of a copy than a table's are.
fn resolving(wanted: &str) -> String {
    format!(
        "WITH RECURSIVE wanted (place, name, type, modifier, dimensions, is_required, has_default, is_generated)
            AS ({wanted}),
        step (place, type, modifier, arrays, has_domain_items, depth) AS (
            SELECT place, type, modifier, 0, false, 0 FROM wanted
            UNION ALL
            SELECT place, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
                arrays + (typtype <> 'd')::int, has_domain_items OR typtype = 'd' AND arrays > 0, depth + 1
            FROM step, LATERAL (SELECT * FROM pg_type WHERE oid = type OFFSET 0) AS t
            WHERE typtype = 'd' OR typinput = 'array_in'::regproc
        )
        SELECT DISTINCT ON (place) name,
            CASE WHEN arrays > 1 THEN format_type(w.type, -1) ELSE format_type(s.type, s.modifier) END,
            format_type(CASE WHEN arrays > 1 THEN w.type ELSE s.type END, -1),
            arrays, dimensions, is_required, has_default, is_generated, has_domain_items,
            typreceive::text ~ '(^|\\.)(enum_|citext)recv$', typdelim, scale(0::money::numeric)
        FROM wanted w JOIN step s USING (place), LATERAL (SELECT * FROM pg_type WHERE oid = s.type OFFSET 0) AS t
         ORDER BY place, depth DESC"
    )
}

fn resolved(rows: Vec<Vec<Option<String>>>) -> Result<Vec<Attribute>> {
    let attribute = |row: [String; 12]| {
        let [name, mut native, mut unmodified, arrays, dimensions, flags @ .., delimiter, money_scale] = row;
        let [is_required, has_default, is_generated, has_domain_items, is_like_text] = flags.map(|flag| flag == "t");
        let dimensions = dimensions.parse().unwrap_or(0).max(1);
        if arrays == "1" {
            native += &"[]".repeat(dimensions);
            unmodified += "[]";
        }
        let ty = Codec::new(&native, arrays == "1" && dimensions == 1).ty(money_scale.parse().unwrap_or(2));
        let column = SqlColumn { field: Field { name, ty, nullable: !is_required }, native, has_default, is_generated };
        let delimiter = delimiter.bytes().next().unwrap_or(b',');
        Attribute { column, unmodified, is_like_text: is_like_text && arrays == "0", has_domain_items, delimiter }
    };
    Ok(texts(rows)?.into_iter().map(attribute).collect())
}

pub(super) fn missing_grants(
    session: &mut Connection,
    table: &TableName,
    mode: Mode,
    helper_tables: bool,
    deletes: bool,
) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT quote_ident(current_user), quote_ident(current_database()), n.oid IS NOT NULL, t.oid IS NOT NULL,
            has_database_privilege(current_database(), 'TEMPORARY'),
            has_schema_privilege(n.oid, 'USAGE'), has_schema_privilege(n.oid, 'CREATE'),
            has_any_column_privilege(t.oid, 'SELECT'), has_any_column_privilege(t.oid, 'INSERT'),
            has_any_column_privilege(t.oid, 'UPDATE'), has_table_privilege(t.oid, 'DELETE')
        FROM (SELECT) AS one LEFT JOIN pg_namespace n ON nspname = $1 LEFT JOIN ({}) AS t ON true",
        lookup("$1", "$2")
    );
    let [user, database, flags @ ..] =
        texts::<11>(session.query_often(&sql, &parts(table)?)?)?.pop().ok_or_else(malformed)?;
    let [has_schema, exists, temporary, usage, create, select, insert, update, delete] = flags.map(|flag| flag == "t");
    let schema = quote(&table.schema);
    if !has_schema {
        return Ok(vec![format!("CREATE SCHEMA {schema} AUTHORIZATION {user}")]);
    }
    let grant = |lacking: &[(&str, bool)], object: String| {
        let names: Vec<_> = lacking.iter().filter(|(_, lacks)| *lacks).map(|(name, _)| *name).collect();
        (!names.is_empty()).then(|| format!("GRANT {} ON {object} TO {user}", names.join(", ")))
    };
    let on_schema = [("USAGE", !usage), ("CREATE", !create && (helper_tables || !exists))];
    let on_table = [
        ("SELECT", !select && mode != Mode::Insert),
        ("INSERT", !insert),
        ("UPDATE", !update && mode == Mode::Upsert),
        ("DELETE", !delete && (deletes || mode == Mode::Overwrite)),
    ];
    let grants = [
        grant(
            &[("TEMPORARY", !temporary && matches!(mode, Mode::Upsert | Mode::Ignore))],
            format!("DATABASE {database}"),
        ),
        grant(&on_schema, format!("SCHEMA {schema}")),
        grant(&on_table, format!("{schema}.{}", quote(&table.name))).filter(|_| exists),
    ];
    Ok(grants.into_iter().flatten().collect())
}
