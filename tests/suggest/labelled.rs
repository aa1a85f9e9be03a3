//! How many model-labelled pairs are found. `--nocapture` shows the figures of docs/performance.md.

use super::pairs;
use crate::postgres::database::Database;
use crate::project::{Outcome, Project};

/// The statements that make one side of some rows. Its columns are in the order of their names, which tells nothing.
fn create(table: &str, rows: &[(&str, &str)], side: usize) -> String {
    let mut columns: Vec<_> = rows.iter().map(|row| [row.0, row.1][side].trim()).filter(|it| !it.is_empty()).collect();
    columns.sort();
    let add = |column: &str| {
        let parts: Vec<_> = column.split(':').chain(["", ""]).collect();
        let (name, ty, comment) = (parts[0], if parts[1].is_empty() { "text" } else { parts[1] }, parts[2]);
        format!("ALTER TABLE \"{table}\" ADD \"{name}\" {ty}; COMMENT ON COLUMN \"{table}\".\"{name}\" IS '{comment}';")
    };
    format!("CREATE TABLE \"{table}\" ();{}", columns.into_iter().map(add).collect::<String>())
}

/// The precision and recall without the embedding model, then with it.
fn measure(name: &str, blocks: &str) -> [(f64, f64); 2] {
    let (database, project) = (Database::new(), Project::new());
    let (mut labelled, mut counts) = (0, [(0, 0); 2]);
    for block in blocks.split("\n\n").skip(1) {
        let (source, target) = block.lines().next().unwrap().split_once(" > ").unwrap();
        let rows: Vec<_> = block.lines().filter_map(|line| line.split_once('=')).collect();
        database.execute(&(create(source, &rows, 0) + &create(target, &rows, 1)));
        let name = |column: &str| column.trim().split(':').next().unwrap().to_owned();
        let both = rows.iter().filter(|(from, to)| !from.is_empty() && !to.is_empty());
        let wanted: Vec<_> = both.map(|(from, to)| format!("{}>{}", name(from), name(to))).collect();
        labelled += wanted.len();
        let url = &database.url;
        project.write(
            "job.yaml",
            format!("source: {{ url: '{url}', table: {source} }}\nsink: {{ url: '{url}', table: {target} }}"),
        );
        let without = Outcome::of(project.command(&["map", "job.yaml", "--json"]).env("HF_HUB_CACHE", "empty"));
        let with = project.cofferdam(&["map", "job.yaml", "--json", "--download"]);
        for (outcome, (right, proposed)) in [without.exits(0, &["--download"]), with.succeeds()].iter().zip(&mut counts)
        {
            let found = pairs(outcome);
            *right += found.iter().filter(|pair| wanted.contains(pair)).count();
            *proposed += found.len();
        }
    }
    println!("{name}: {labelled} pairs; (right, proposed) without the model and with it: {counts:?}");
    counts.map(|(right, proposed)| (right as f64 / proposed as f64, right as f64 / labelled as f64))
}

#[test]
fn most_labelled_pairs_are_found_and_few_others() {
    for (name, blocks) in [("tuning", include_str!("tuning.txt")), ("held out", include_str!("held_out.txt"))] {
        let [without, with] = measure(name, blocks);
        assert!(without.0 >= 0.9 && with.0 >= 0.9 && without.1 >= 0.6 && with.1 > without.1, "{without:?} {with:?}");
    }
}
