use super::{all, job, mysql, postgres};
use crate::project::{Outcome, Project};

#[test]
fn one_table_can_stop_while_the_others_finish() {
    for source in all() {
        for name in ["log_a", "log_b", "log_c", "other"] {
            source.execute(&format!("CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1), (2)"));
        }
        source.execute("INSERT INTO log_b VALUES (0)");
        let (target, project) = (postgres(), Project::new());
        let run = |dirty| {
            let rest = format!("transforms: [set: {{ half: 2 / id }}]\ndirty: {{ limit: {dirty} }}");
            project.run(&job(&source.url(), "tables: [log_*]", &target.url(), "table: 'ods_${table_name}'", &rest))
        };
        let report = run(0).exits(1, &["1 of 3 tables failed", "ods_log_b: "]).report();
        assert_eq!(
            [0, 1, 2].map(|at| report["tables"][at]["status"].as_str().unwrap()),
            ["succeeded", "failed", "succeeded"]
        );
        assert_eq!(run(1).succeeds().counts(), [7, 0, 6, 0, 1, 0]);
        assert_eq!(target.tables(), "ods_log_a ods_log_b ods_log_c");
        assert_eq!(target.query("SELECT count(*) FROM ods_log_a UNION ALL SELECT count(*) FROM ods_log_b"), "2 2");

        project.run(&job(&source.url(), "tables: [log_a, other]", "out/${table_name}.csv", "", "")).succeeds();
        assert_eq!(project.read("out/other.csv"), "id\n1\n2\n");
        project.run(&job(&source.url(), "tables: [lg_a]", "x.csv", "", "")).exits(2, &["did you mean `log_a`?"]);
    }
}

#[test]
fn shards_on_several_servers_merge_into_one_table() {
    let [_, first, second] = super::servers();
    let (target, project) = (postgres(), Project::new());
    for shard in [&first, &second] {
        shard.execute("CREATE TABLE ord_0 (id int PRIMARY KEY); CREATE TABLE ord_1 LIKE ord_0; INSERT INTO ord_0 VALUES (5); INSERT INTO ord_1 VALUES (5)");
    }
    project.write(
        "connections.yaml",
        format!("east: {}\nwest: {}\nwarehouse: {}", first.url(), second.url(), target.url()),
    );
    let run = |sink: &str| {
        project.run(&format!(
            "source: {{ connection: east, shards: [west], tables: [ord_?] }}\nsink: {{ connection: warehouse, table: orders, {sink} }}\n\
             mapping: {{ add: {{ shard: '${{source_datasource_name}}.${{table_name}}' }} }}"
        ))
    };
    run("mode: upsert").succeeds();
    assert_eq!(target.query("SELECT count(DISTINCT _source_table) FROM orders"), "4");
    target.execute("DROP TABLE orders");
    run("mode: upsert, key: [shard, id]").succeeds();
    assert_eq!(
        target.query("SELECT shard, id FROM orders ORDER BY 1"),
        "east.ord_0,5 east.ord_1,5 west.ord_0,5 west.ord_1,5"
    );
    second.execute("ALTER TABLE ord_1 ADD extra int");
    run("mode: upsert").exits(2, &["`extra`", "cannot go to one target"]);
}

#[test]
fn targets_that_differ_only_in_a_url_option_are_not_merged() {
    let (source, targets, project) = (postgres(), [postgres(), postgres()], Project::new());
    let names = targets.each_ref().map(|target| target.url().rsplit('/').next().unwrap().to_owned());
    for (at, name) in names.iter().enumerate() {
        source.execute(&format!("CREATE TABLE {name} AS SELECT {at} AS id"));
    }
    let run = |option: &str| {
        let url = format!("{}?{option}=${{table_name}}", source.url());
        project.run(&job(&source.url(), &format!("tables: [{}]", names.join(", ")), &url, "table: t", ""))
    };
    run("dbname").succeeds();
    assert_eq!(targets.each_ref().map(|target| target.query("SELECT id FROM t")), ["0", "1"]);
    run("application_name").exits(2, &["two sets of url options"]);
}

#[test]
fn a_parameter_in_a_password_option_is_a_secret() {
    const PASSWORD: &str = "a&b%41@Zq9";
    let (database, project) = (postgres(), Project::new());
    let user = database.url().rsplit('/').next().unwrap().to_owned();
    database.execute(&format!("CREATE TABLE a AS SELECT 1 AS id; CREATE USER {user} SUPERUSER PASSWORD '{PASSWORD}'"));
    let url = format!("{}?user={user}&password=${{word}}", database.url());
    let rest = "params: { word: }\ntransforms: [js: { code: 'export default row => ({ seen: String(params.word) })', adds: { seen: string } }]";
    project.write("job.yaml", job(&url, "table: a", "out.csv", "", rest));
    Outcome::of(&mut project.command(&["run", "job.yaml", "-p", &format!("word={PASSWORD}")])).succeeds();
    assert!(project.read("out.csv").ends_with(",undefined\n"));
    for file in std::fs::read_dir(project.path(".cofferdam")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("Zq9"));
    }
}

#[test]
fn no_password_reaches_a_message_or_the_state() {
    const PASSWORD: &str = "p@ss/w0rd:Zq9";
    let (database, project) = (mysql(), Project::new());
    let user = database.url().rsplit('/').next().unwrap().to_owned();
    database.execute(&format!("CREATE TABLE a (id int); INSERT INTO a VALUES (0); CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {user}.* TO {user}"));
    let url = |password: &str| database.url().replace("root@", &format!("{user}:{password}@"));
    project.write("secret.txt", format!("{PASSWORD}\n"));
    let mut said = String::new();
    for password in ["${env:PASSWORD}", "${file:secret.txt}", "${given}", "p%40ss%2Fw0rd%3AZq9", "wrongZq9"] {
        for (table, value) in [("a", "1"), ("a", "1 / id"), ("missing", "1")] {
            let rest = format!("params: {{ given: }}\nlog: debug\ntransforms: [set: {{ v: {value} }}]");
            project
                .write("job.yaml", job(&url(password), &format!("table: {table}"), &url(password), "table: b", &rest));
            let given = format!("given={}", if password == "${given}" { PASSWORD } else { "unused" });
            let outcome =
                Outcome::of(project.command(&["run", "job.yaml", "--json", "-p", &given]).env("PASSWORD", PASSWORD));
            assert_eq!(outcome.code == 0, (table, value) == ("a", "1") && password != "wrongZq9", "{outcome:?}");
            said += &(outcome.stdout + &outcome.stderr);
        }
    }
    for file in std::fs::read_dir(project.path(".cofferdam")).unwrap() {
        said += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(!said.contains("Zq9"));
}

#[test]
fn many_small_tables_share_a_ledger_and_outlast_a_kill() {
    const TABLES: u64 = 30;
    let source = postgres();
    // With no key, nothing would hide a doubled row.
    let create = |at| format!("CREATE TABLE t{at} AS SELECT generate_series(1, 10) AS id;");
    source.execute(&(0..TABLES).map(create).collect::<String>());
    let all_rows: Vec<_> = (0..TABLES).map(|at| format!("SELECT id FROM t{at}")).collect();
    let count = format!("SELECT count(*), sum(id) FROM ({}) AS t", all_rows.join(" UNION ALL "));
    for (target, mode) in ["", "mode: overwrite"].into_iter().flat_map(|mode| all().map(move |target| (target, mode))) {
        if !mode.is_empty() {
            target
                .execute(&(0..TABLES).map(|at| format!("CREATE TABLE t{at} AS SELECT 99 AS id;")).collect::<String>());
        }
        let project = Project::new();
        let write = |rest| project.write("job.yaml", job(&source.url(), "tables: ['*']", &target.url(), mode, rest));
        write("concurrency: 3\nthrottle: { rows: 50 }");
        let mut child = project.command(&["run", "job.yaml"]).spawn().unwrap();
        let published = || {
            let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE;
            let state = rusqlite::Connection::open_with_flags(project.path(".cofferdam/state.db"), flags)?;
            state.query_row("SELECT count(*) FROM units WHERE published", [], |row| row.get(0))
        };
        while published().unwrap_or(0) < 5 && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(target.tables().matches("_cofferdam_").count() <= 1);

        let resumed = write("concurrency: 3").cofferdam(&["run", "job.yaml", "--json"]).exits(0, &["resuming"]);
        assert_eq!(resumed.counts(), [TABLES * 10, 0, TABLES * 10, 0, 0, 0]);
        assert_eq!(target.query(&count), "300,1650");
        assert_eq!(target.tables().split(' ').count() as u64, TABLES);
    }
}

#[test]
fn a_small_table_that_fails_midway_leaves_no_row_in_the_commit_of_the_others() {
    let source = postgres();
    for at in 0..6 {
        source.execute(&format!(
            "CREATE TABLE t{at} AS SELECT id, repeat('x', 500) AS pad FROM generate_series(1, 80) id"
        ));
    }
    source.execute("INSERT INTO t2 VALUES (0, '')");
    let counts: Vec<_> = (0..6).map(|at| format!("(SELECT count(*) FROM t{at})")).collect();
    for target in all() {
        let project = Project::new();
        // With so little memory a table is several batches, and the first are written before the last fails.
        let run = |dirty| {
            let rest = format!(
                "transforms: [set: {{ half: 2 / id }}]\ndirty: {{ limit: {dirty} }}\nconcurrency: 16\nmemory: 1MB"
            );
            project.run(&job(&source.url(), "tables: ['*']", &target.url(), "", &rest))
        };
        assert_eq!(run(0).exits(1, &["1 of 6 tables failed", "t2: "]).counts()[2], 400);
        assert_eq!(run(1).succeeds().counts(), [481, 0, 480, 0, 1, 0]);
        assert_eq!(target.query(&format!("SELECT {}", counts.join(", "))), "80,80,80,80,80,80");
        assert_eq!(target.tables(), "t0 t1 t2 t3 t4 t5");
    }
}

#[test]
fn small_tables_are_each_overwritten_whole_or_not_at_all() {
    let source = postgres();
    source.execute("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS VALUES (1), (1); CREATE TABLE c (id int)");
    source.execute("ALTER TABLE b RENAME column1 TO id");
    for target in all() {
        for name in ["a", "b", "c"] {
            target.execute(&format!("CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (7)"));
        }
        let (project, sums) =
            (Project::new(), "SELECT (SELECT sum(id) FROM a), (SELECT sum(id) FROM b), (SELECT count(*) FROM c)");
        let run = |rest| project.run(&job(&source.url(), "tables: ['*']", &target.url(), "mode: overwrite", rest));
        run("").exits(1, &["1 of 3 tables failed", "b: "]);
        assert_eq!(target.query(sums), "1,7,0");
        assert_eq!(run("dirty: { limit: 1 }").succeeds().counts(), [3, 0, 2, 0, 1, 0]);
        assert_eq!((target.query(sums), target.tables()), ("1,1,0".into(), "a b c".into()));
    }
}

#[test]
fn tables_that_exist_are_written_in_the_order_of_the_job() {
    let (source, target) = (postgres(), postgres());
    for database in [&source, &target] {
        database.execute(
            "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY REFERENCES parent)",
        );
    }
    source.fill("parent", 9000, "i").fill("child", 1, "9000");
    let tables = job(&source.url(), "tables: [parent, child]", &target.url(), "", "concurrency: 2");
    assert_eq!(Project::new().run(&tables).succeeds().counts()[2], 9001);
}
