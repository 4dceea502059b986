use super::Table;

fn sample() -> Table {
    Table::new("level string, n int, ts timestamp", &["a|1|NULL"])
}

#[test]
fn what_needs_more_than_one_record_is_refused_by_name() {
    for (sql, column, name) in [
        ("SELECT * FROM logs a JOIN b ON true", 22, "joins"),
        ("SELECT * FROM logs LEFT JOIN b ON true", 20, "joins"),
        ("SELECT * FROM logs, b", 19, "joins"),
        ("SELECT * FROM logs LATERAL VIEW explode(n) t", 20, "LATERAL VIEW"),
        ("SELECT count(*) FROM logs", 8, "aggregates"),
        ("SELECT 1 + MAX(n) FROM logs", 12, "aggregates"),
        ("SELECT n FROM logs GROUP BY n", 20, "GROUP BY"),
        ("SELECT n FROM logs HAVING n > 1", 20, "HAVING"),
        ("SELECT DISTINCT n FROM logs", 8, "DISTINCT"),
        ("SELECT sum(n) OVER () FROM logs", 8, "window"),
        ("SELECT n FROM logs WHERE true ORDER BY n", 31, "ORDER BY"),
        ("SELECT n FROM logs LIMIT 1", 20, "LIMIT"),
        ("SELECT n FROM logs UNION ALL SELECT 1", 20, "UNION"),
        ("SELECT n FROM (SELECT 1)", 16, "subqueries"),
        ("SELECT n FROM logs WHERE n IN (SELECT 1)", 32, "subqueries"),
        ("WITH a AS (SELECT 1) SELECT * FROM a", 1, "WITH"),
    ] {
        let error = sample().error(sql);
        let start = format!("line 1, column {column} of the query: {name}");
        assert!(error.starts_with(&start) && error.contains("downstream"), "{sql}: {error}");
    }
}

#[test]
fn mistakes_are_pointed_at() {
    for (items, column, cause) in [
        ("levl", 1, "unknown column `levl`; did you mean `level`?"),
        ("n, lowr(level)", 4, "unknown function `lowr`; did you mean `lower`?"),
        ("locate(level)", 1, "`locate` takes 2 to 3 arguments, not 1"),
        ("1 + ts", 5, "expected a number, not timestamp"),
        ("n = ts", 5, "timestamp does not go with int"),
        ("true AND n", 10, "expected a condition, not int"),
        ("n = 'x'", 5, "cannot cast the value"),
        ("CAST(ts AS boolean)", 6, "cannot cast timestamp to boolean"),
        ("CAST(n AS strng)", 6, "did you mean `string`?"),
        ("level RLIKE '(?=a)'", 13, "look-around"),
        ("regexp_extract(level, 'a')", 1, "no such group"),
        ("regexp_replace(level, level, '')", 23, "must be a constant"),
        ("date_format(ts, '%m')", 17, "Java's letters"),
        ("date_format(ts, 'YYYY')", 17, "yyyy"),
        ("\"level\"", 1, "double quotes make a string"),
        ("level = ‘a’", 9, "typographic"),
        ("split_part(level, ' ', 0)", 24, "counted from 1"),
        ("(n + ) ", 6, "expected an expression"),
        ("'a", 1, "not closed"),
        ("n,", 4, "expected a column"),
    ] {
        let error = sample().error(&format!("SELECT -- a note\r\n{items} FROM logs"));
        let place = format!("line 2, column {column} ");
        assert!(error.starts_with(&place) && error.contains(cause), "{items}: {error}");
    }
    for sql in ["", "DELETE FROM logs", "SELECT n", "SELECT n FROM other", "SELECT * FROM logs; x"]
    {
        assert!(sample().error(sql).contains("SELECT ... FROM logs"), "{sql}");
    }
}

#[test]
fn long_lists_run_and_deep_nesting_is_refused() {
    let table = sample();
    let filtered = |filter: String| format!("SELECT n FROM logs WHERE {filter}");
    assert_eq!(table.select(&filtered("n = 2 OR ".repeat(5000) + "n = 1")), ["1"]);
    assert_eq!(table.select(&filtered(format!("n IN ({}1)", "2, ".repeat(20_000)))), ["1"]);
    for (open, close) in [("(", ")"), ("abs(", ")"), ("nullif(", ", 2)"), ("if(n = 1, ", ", 0)")] {
        let nested =
            |depth| filtered(format!("{}n{} = 1", open.repeat(depth), close.repeat(depth)));
        assert_eq!(table.select(&nested(90)), ["1"]);
        assert!(table.error(&nested(5000)).contains("more than 100 deep"), "{open}");
    }
    assert!(table.error(&filtered("n+".repeat(130_000) + "1 = 1")).contains("100 deep"));
    assert!(table.error(&filtered(" ".repeat(300_000))).contains("256 KiB"));
}
