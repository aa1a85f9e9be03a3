use super::all;
use crate::project::Project;

#[test]
fn columns_map_by_position_by_rule_and_by_hand() {
    for database in all() {
        database.execute("CREATE TABLE t (a int, b varchar(9), file varchar(20))");
        let project = Project::new();
        for (csv, mapping) in [
            ("x,y\n1,one\n", "by: position"),
            ("SRC_B_X,SRC_A_X\none,1\n", "rules: [{ strip_prefix: SRC_, case: lower }, { find: _x }]"),
            ("b,number\none,1\n", "columns: { number: a }"),
        ] {
            let rest = format!(
                "params: {{ tag: v1 }}\nmapping: {{ {mapping}, add: {{ file: '${{tag}}:${{source_file_name}}' }} }}"
            );
            database.load(&project, csv, "mode: overwrite", &rest).succeeds();
            assert_eq!(database.query("SELECT * FROM t"), "1,one,v1:in.csv");
        }
        let plan = project.cofferdam(&["check", "job.yaml"]).succeeds().stdout;
        assert!(plan.contains("from number") && plan.contains("is \"v1:${source_file_name}\""), "{plan}");
        database.load(&project, "a,c\n1,2\n", "", "").exits(2, &["no column `c`", "drop it in a `select` node"]);
        database.load(&project, "w,x,y,z\n1,2,3,4\n", "", "mapping: { by: position }").exits(2, &["no place for `z`"]);
        database.load(&project, "b\nx\n", "", "mapping: { add: { a: many } }").exits(2, &["does not fit"]);
    }
}
