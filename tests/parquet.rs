//! The Parquet source and sink.

use crate::every_type;
use crate::project::Project;

#[test]
fn every_type_comes_back() {
    // With few rows the values count as varied and become plain pages; with many they get dictionaries.
    for (rows, compression) in [(0, "snappy"), (2, "snappy"), (3, "gzip"), (5000, "zstd"), (20, "none")] {
        let sink = format!("url: x.parquet, compression: {compression}");
        assert!(every_type::round_trip(rows, &sink, "url: x.parquet") == every_type::json_lines(rows), "{rows} rows");
    }
}

#[test]
fn a_pipe_can_carry_it() {
    let project = Project::new();
    project.write("in.csv", "id,v\n1,\"\"\n2,\n");
    let piped =
        project.command(&["run", "--from", "in.csv", "--to", "-", "--format", "parquet"]).output().unwrap().stdout;
    let read = ["run", "--from", "-", "--from-format", "parquet", "--to", "-", "--to-format", "csv"];
    assert_eq!(project.pipe(&read, &piped).succeeds().stdout, project.read("in.csv"));
    project.pipe(&read, &piped[..piped.len() - 9]).exits(2, &["cannot read standard input as Parquet"]);
}

#[test]
fn the_files_of_a_glob_are_matched_by_name_and_cast_exactly() {
    let project = Project::new();
    for (name, csv) in [("a", "id,v\n1,x\n"), ("b", "v,id\ny,2.0\nz,2.5\n"), ("other/c", "id,w\n3,x\n")] {
        project
            .write("in.csv", csv)
            .cofferdam(&["run", "--from", "in.csv", "--to", &format!("{name}.parquet")])
            .succeeds();
    }
    let read = |glob: &str| {
        project.run(&format!("source: {{ url: '{glob}' }}\nsink: {{ url: '-', format: csv }}\ndirty: {{ limit: 1 }}"))
    };
    assert_eq!(read("*.parquet").succeeds().stdout, "id,v\n1,x\n2,y\n");
    assert_eq!(project.dirty()[0]["place"], "b.parquet row 2");
    project.write("in.csv", "id,v\n007,x\n").cofferdam(&["run", "--from", "in.csv", "--to", "a0.parquet"]).succeeds();
    read("a*.parquet").exits(1, &["`id` is string and not int64"]);
    std::fs::remove_file(project.path("a0.parquet")).unwrap();
    read("**/*.parquet").exits(1, &["other/c.parquet does not have the columns of a.parquet"]);
}

#[cfg(feature = "servers")]
#[test]
fn other_programs_read_ours_and_we_read_theirs() {
    let (project, script) = (Project::new(), crate::project::repository().join("tests/parquet_peers.py"));
    let mut python = std::process::Command::new("python");
    crate::project::Outcome::of(python.arg(script).arg(env!("CARGO_BIN_EXE_cofferdam")).current_dir(project.path("")))
        .succeeds();
}
