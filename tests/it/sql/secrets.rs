use super::Table;

const KEY: &str = "zqxjkv";

fn sample() -> Table {
    Table::new("s string, n int, ts timestamp", &["a|1|2026-03-01", "NULL|NULL|NULL"])
}

/// All that a query lets out besides its values.
fn told(table: &Table, sql: &str) -> String {
    match table.plan(sql) {
        Ok(query) => format!("{query:?} {:?}", query.run(&table.rows).failed),
        Err(error) => format!("{error:?}"),
    }
    .to_lowercase()
}

#[test]
fn no_message_or_name_shows_a_literal() {
    for items in [
        "hmac_sha256(s, 'KEY')",
        "hmac_sha256('KEY', s)",
        "hmac_sha256(s 'KEY')",
        "hmac_sha256(s, KEY)",
        "sha2(concat(KEY, s), 256)",
        "hmac_sha256(s, 'KEY)",
        "hmac_sha256(s, 'a'KEY')",
        "CAST(s || 'KEY' AS int)",
        "CAST('KEY' AS int)",
        "CAST(s AS ENUM('KEY'))",
        "s 'KEY'",
        "s AS \"KEY\"",
        "'KEY'.s",
        "* EXCEPT ('KEY')",
        "s RLIKE '(KEY'",
        "s RLIKE '\\p{KEY}'",
        "regexp_replace(s, 'a', '${KEY}')",
        "date_format(ts, 'KEY')",
        "get_json_object(s, 'KEY')",
    ] {
        let told = told(&sample(), &format!("SELECT {} FROM logs", items.replace("KEY", KEY)));
        assert!(!told.contains(KEY), "{items}: {told}");
    }
}

#[test]
fn mangled_queries_neither_panic_nor_show_a_literal() {
    let seed = 20_260_301;
    println!("seed {seed}");
    let (mut random, table) = (fastrand::Rng::with_seed(seed), sample());
    let whole =
        "SELECT * EXCEPT ( s ) REPLACE ( - n % 3 AS n ) , hmac_sha256 ( s , 'KEY' ) AS h , \
        CASE n WHEN 1 THEN CAST ( n AS decimal ( 38 , 37 ) ) ELSE round ( 1.5 , 2 ) END , ts + \
        INTERVAL 9223372036854775807 DAY , trim ( BOTH \"KEY\" FROM substr ( s , n , NULL ) ) \
        FROM logs WHERE s NOT LIKE 'KEY' OR n BETWEEN 1e308 AND 0 AND s || 'KEY' IN ( 'KEY' , s )"
            .replace("KEY", KEY);
    let words: Vec<_> = whole.split(' ').collect();
    assert!(table.plan(&whole).is_ok());
    for _ in 0..3000 {
        let mut mangled = words.clone();
        for _ in 0..random.usize(1..3) {
            let (at, word) = (random.usize(..mangled.len()), words[random.usize(..words.len())]);
            mangled.splice(at..at + random.usize(..2), random.bool().then_some(word));
        }
        let sql = mangled.join(" ");
        assert!(!told(&table, &sql).contains(KEY), "{sql}: {}", told(&table, &sql));
    }
}
