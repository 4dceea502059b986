use super::{Table, lines};

fn sample() -> Table {
    Table::new("kind string, v string", &["n|1", "word|abc", "n|oops", "NULL|x", "n|5"])
}

#[test]
fn a_row_fails_alone_and_is_named_by_its_place_in_the_input() {
    let selected = sample().run("SELECT kind,\n  CAST(v AS int) FROM logs WHERE kind = 'n'");
    assert_eq!(lines(&selected.rows), ["n|1", "n|5"]);
    assert_eq!(selected.kept, Some(vec![0, 4]));
    let reason = "line 2, column 8 of the query: cannot cast the value to int";
    assert_eq!(selected.failed, [(2, reason.to_owned())]);
}

#[test]
fn a_row_that_where_drops_cannot_fail_whatever_the_order() {
    for filter in ["kind = 'n' AND CAST(v AS int) > 1", "CAST(v AS int) > 1 AND kind = 'n'"] {
        let selected = sample().run(&format!("SELECT v FROM logs WHERE {filter}"));
        assert_eq!(lines(&selected.rows), ["5"]);
        assert_eq!(selected.failed.iter().map(|it| it.0).collect::<Vec<_>>(), [2], "{filter}");
    }
}

#[test]
fn a_failure_is_not_mistaken_for_null() {
    for test in ["CAST(v AS int) IS NULL", "coalesce(CAST(v AS int), 0) = 0 OR kind = 'none'"] {
        let selected = sample().run(&format!("SELECT v FROM logs WHERE {test}"));
        assert_eq!((selected.rows.num_rows(), selected.failed.len()), (0, 3), "{test}");
    }
}

#[test]
fn a_branch_that_is_not_taken_cannot_fail() {
    let guarded = [
        "CASE WHEN v RLIKE '^[0-9]' THEN CAST(v AS int) ELSE 0 END",
        "if(v > '9', 0, CAST(v AS int))",
        "coalesce(if(v > '9', 0, NULL), CAST(v AS int))",
        "CASE WHEN CAST(v AS int) < 0 OR v > '9' THEN 0 ELSE CAST(v AS int) END",
    ];
    for value in guarded {
        assert_eq!(
            sample().select(&format!("SELECT {value} FROM logs")),
            ["1", "0", "0", "0", "5"]
        );
    }
}

#[test]
fn overflow_and_runaway_strings_fail_their_row() {
    let table = Table::new("n bigint", &["1", "-9223372036854775808"]);
    let filler = "x".repeat(4096);
    let growing = format!("replace(lpad('', if(n = 1, 1, 5000), 'x'), 'x', '{filler}')");
    for value in ["n * 2", "-n", "abs(n)", "n DIV -1", "n - 1", "from_unixtime(n)", &growing] {
        let selected = table.run(&format!("SELECT {value} FROM logs"));
        assert_eq!((selected.kept, selected.failed.len()), (Some(vec![0]), 1), "{value}");
    }
}

#[test]
fn batches_of_any_size_and_slices_of_batches_run() {
    let table = sample();
    let sql = "SELECT 1, 'c', upper(v), nvl(kind, v), 1 < length(v), now() IS NULL FROM logs \
               WHERE v <> 'x' OR kind IN ('a', 'b')";
    let (query, all) = (table.plan(sql).unwrap(), table.select(sql));
    for (start, count) in [(0, 0), (1, 1), (1, 2)] {
        assert_eq!(lines(&query.run(&table.rows.slice(start, count)).rows), all[start..][..count]);
    }
    assert_eq!(query.run(&table.rows.slice(3, 1)).kept, Some(vec![]));
    assert_eq!(table.run("SELECT * FROM logs WHERE true").kept, None);
}
