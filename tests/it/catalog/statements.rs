//! Table names and DDL.

use logferry::catalog::{Table, TableName, ddl};
use logferry::model::{Format, Response, Schema};
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{assert_fails, table};

#[test]
fn a_table_name_is_read_as_people_paste_it() {
    for text in ["logs.events", "Logs.EVENTS", " `logs`.`events` "] {
        assert_eq!(text.parse::<TableName>().unwrap().to_string(), "logs.events");
    }
    for text in ["events", "a.b.c", ".b", "a.", "a.b; DROP TABLE c", "a.b`c", "a.../b"] {
        assert_fails(text.parse::<TableName>(), Response::FixConfig, "DATABASE.TABLE");
    }
}

#[test]
fn tsv_ddl_declares_our_escaping() {
    let expected = r"CREATE EXTERNAL TABLE `logs`.`events` (
  `ts` timestamp,
  `price` decimal(10,2)
)
PARTITIONED BY (
  `dt` string,
  `app` string
)
ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
WITH SERDEPROPERTIES (
  'field.delim' = '\t',
  'escape.delim' = '\\',
  'serialization.escape.crlf' = 'true'
)
STORED AS TEXTFILE
LOCATION 'hdfs://ns1/warehouse/events'";
    assert_eq!(ddl(&table(Format::Tsv)), expected);
}

#[test]
fn a_table_without_keys_has_no_partition_clause() {
    let table = Table { partition_keys: Schema::default(), ..table(Format::Parquet) };
    assert!(ddl(&table).contains("decimal(10,2)\n)\nSTORED AS PARQUET\nLOCATION"));
}

#[test]
fn no_location_can_end_its_quotes_or_hold_a_variable() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let pieces = ["'", "\"", "\\", ";", "--", "\n", "${x}", "{{x}}", "`", "é", "0", "\0", " "];
    for _ in 0..2000 {
        let location: String = (0..6).map(|_| random.choice(pieces).unwrap()).collect();
        let sql = ddl(&Table { location, ..table(Format::Parquet) });
        let literal = sql.split_once("LOCATION ").unwrap().1;
        assert!(!literal.contains([';', '{', '\n', '\0']), "{literal}");
        // Hive's lexer, like MySQL's, lets a backslash escape the next character.
        let tokens = Tokenizer::new(&MySqlDialect {}, literal).tokenize().unwrap();
        assert!(matches!(tokens[..], [Token::SingleQuotedString(_)]), "{literal}");
    }
}

#[test]
fn a_column_cannot_also_be_a_partition_key() {
    let table = Table { columns: "app string".parse().unwrap(), ..table(Format::Parquet) };
    assert_fails(table.check(), Response::FixConfig, "`app` is both");
}
