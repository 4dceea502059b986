use logferry::sql::{check_conform, conform};

use super::{Table, lines};

#[test]
fn columns_are_matched_by_name_and_a_changed_value_fails_its_row() {
    let table = Table::new(
        "n bigint, x double, s string, unused int",
        &["1|0.1|é中|0", "3000000000|1|a|0", "NULL|NULL|NULL|0", "1|0.125|a|0", "1|1|abc|0"],
    );
    let to = "s varchar(2), missing date, x decimal(4,2), n int".parse().unwrap();
    check_conform(&table.schema, &to).unwrap();
    let fitted = conform(&table.rows, &table.schema, &to);
    assert_eq!(fitted.rows.schema(), to.arrow());
    assert_eq!(lines(&fitted.rows), ["é中|NULL|0.10|1", "NULL|NULL|NULL|NULL"]);
    assert_eq!(fitted.kept, Some(vec![0, 2]));
    let failed: Vec<_> = fitted.failed.iter().map(|(row, why)| (*row, &why[..10])).collect();
    assert_eq!(failed, [(1, "column `n`"), (3, "column `x`"), (4, "column `s`")]);
}

#[test]
fn types_that_need_a_cast_are_refused_with_the_cast_to_write() {
    for (from, to) in [("string", "int"), ("timestamp", "date"), ("double", "float")] {
        let [from_schema, to_schema] = [from, to].map(|kind| format!("a {kind}").parse().unwrap());
        let error = check_conform(&from_schema, &to_schema).unwrap_err().to_string();
        assert!(error.contains(&format!("CAST(... AS {to}) AS a")), "{error}");
    }
}
