use jiff::tz::TimeZone;
use logferry::sql::Query;

use super::{Table, lines};

fn sample() -> Table {
    Table::new(
        "s string, n int, big bigint, x double, price decimal(6,2), ts timestamp, nothing string",
        &["Zoë 中文|7|9007199254740993|2.5|12.35|2026-03-01 22:04:05.678|NULL"; 3],
    )
}

/// Each line is `expression => value`.
fn check_in(zone: &TimeZone, cases: &str) {
    let (table, mut wrong) = (sample(), Vec::new());
    for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (expression, expected) = case.rsplit_once(" =>").unwrap();
        let sql = format!("SELECT {expression} FROM logs");
        let query = Query::plan(&sql, &table.schema, &table.schema, zone.clone());
        let found = query.map(|query| lines(&query.run(&table.rows).rows));
        if !found.as_ref().is_ok_and(|found| *found == [expected.trim(); 3]) {
            wrong.push(format!("{case}, not {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn check(cases: &str) {
    check_in(&TimeZone::UTC, cases);
}

#[test]
fn arithmetic_is_exact_and_division_by_zero_is_null() {
    check(
        "n + 1, n - 9, n * 1000000000, n / 2, n DIV 2, -n % 4, pmod(-n, 4) => 8|-2|7000000000|3.5|3|-3|1
        n / 0, n % 0, n DIV 0, x % 0, n + NULL => NULL|NULL|NULL|NULL|NULL
        1 + n * 2 DIV 3, 'a' || n + 1, x DIV 1 => 5|a8|2
        big + 1, price * 1.1, price - n, price % 5, 0.1 + 0.2, '3' + n => 9007199254740994|13.585|5.35|2.35|0.3|10.0
        round(x), round(-x), round(price, 1), round(1.005e0, 2), round(1250, -2), round(x * 10, -1) => 3.0|-3.0|12.4|1.01|1300|30.0
        round(1e300, 2), round(price, -38), round(n, 5) => 1e+300|0|7
        floor(-x), ceil(x), floor(-price), ceiling(price), abs(-price) => -3|3|-13|13|12.35
        -9223372036854775808, 10L => -9223372036854775808|10",
    );
}

#[test]
fn logic_has_three_values() {
    check(
        "nothing = 'a', NOT nothing = 'a', nothing = 'a' OR n = 7, nothing = 'a' AND n = 8 => NULL|NULL|true|false
        n IN (1, NULL), n IN (7, NULL), n NOT IN (1, 2), n IN (1, 2, 3, 4, NULL), n IN (1, 2, 3, 4, 7) => NULL|true|true|NULL|true
        s IN ('a', 'b', 'c', 'd', 'Zoë 中文'), nothing IN ('a', 'b', 'c', 'd', 'e'), 7 IN (1, n) => true|NULL|true
        n BETWEEN 7 AND 8, n BETWEEN NULL AND 3, 5 NOT BETWEEN 1 AND n => true|false|false
        nothing <=> NULL, n IS DISTINCT FROM NULL, nothing IS NULL, (nothing > '') IS NOT TRUE => true|true|true|true
        -0e0 = x - x, n == '7', big = '9007199254740992', s > 5, ts > '2026-03-01', n != 7 => true|true|false|NULL|true|false
        coalesce(nothing, NULL, n), nvl(NULL, NULL), nullif(n, 7), nullif(n, 8), if(nothing = '', 1, 2.5) => 7|NULL|NULL|7|2.5
        CASE n WHEN 1 THEN 'a' WHEN 7 THEN 'b' END, CASE WHEN n < 0 THEN 1 END, CASE nothing WHEN NULL THEN 1 ELSE 2 END => b|NULL|2
        CASE n WHEN nullif(n + 1, 9) THEN 'inner' WHEN 7 THEN 'outer' END => outer
        greatest(n, x, 3), least(s, 'a'), greatest(NULL, n), least(n, NULL, 1) => 7.0|Zoë 中文|NULL|NULL",
    );
}

#[test]
fn casts_follow_hive() {
    check(
        "CAST(x AS int), CAST(-price AS bigint), CAST(' 12.9 ' AS int), CAST(price AS decimal(3,1)) => 2|-12|12|12.4
        TRY_CAST(s AS int), TRY_CAST(big AS int), TRY_CAST(price AS decimal(2,1)), TRY_CAST(1e300 AS float) => NULL|NULL|NULL|NULL
        CAST(s AS varchar(3)), n::string, CAST(n AS boolean), CAST('no' AS boolean), CAST(true AS int) => Zoë|7|true|false|1
        CAST(ts AS string), CAST(ts AS date), CAST(ts AS bigint) => 2026-03-01 22:04:05.678|2026-03-01|1772402645
        CAST(x AS timestamp), TIMESTAMP '2026-03-01T08:00:00+08:00' => 1970-01-01 00:00:02.5|2026-03-01 00:00:00
        CAST(CAST(s AS binary) AS string), length(CAST(s AS binary)), TRY_CAST(big AS timestamp) => Zoë 中文|11|NULL",
    );
}

#[test]
fn text_is_counted_in_characters() {
    check(
        r#"lower(s), upper(s), upper('ß'), length(s), octet_length(s) => zoë 中文|ZOË 中文|SS|6|11
        substr(s, 3, 3), substr(s, -2), substr(s, 0, 2), substr(s, -7), substr(s, 9), substr(s, 2, -1) => ë 中|中文|Zo|||
        left(s, 3), right(s, 1), right(s, 99), substring(s FROM 5 FOR 1) => Zoë|文|Zoë 中文|中
        trim('  a '), trim(LEADING 'Zo' FROM s), rtrim(s, '文中 '), trim('xax', 'x') => a|ë 中文|Zoë|a
        concat(s, n), concat(s, nothing), concat_ws('-', nothing, n, NULL, x) => Zoë 中文7|NULL|7-2.5
        replace(s, '中', '..'), replace(s, '', 'x'), replace('aaa', 'aa', 'b') => Zoë ..文|Zoë 中文|ba
        split_part(s, ' ', 2), split_part(s, ' ', -2), split_part(s, ' ', 3), split_part(s, ' ', -3) => 中文|Zoë||
        substring_index('a.b.c', '.', 2), substring_index('a.b.c', '.', -1), substring_index(s, '.', 1) => a.b|c|Zoë 中文
        instr(s, '文'), locate('a', 'abab', 2), position('x' IN s), lpad(n, 3, '0'), rpad(s, 3, '.') => 6|3|0|007|Zoë
        starts_with(s, 'Zo'), ends_with(s, 'x'), contains(s, 'ë ') => true|false|true
        'it''s', 'it\'s', "say ""a""", '\u00e9', length('\n\d\\') => it's|it's|say "a"|é|4"#,
    );
}

#[test]
fn patterns_follow_hive() {
    check(
        r"s LIKE 'Z%', s LIKE 'Zo_ __', s LIKE 'z%', s ILIKE 'zoË%', s NOT LIKE '%中%', s LIKE s => true|true|false|true|false|true
        'a%' LIKE 'a\%', 'ab' LIKE 'a\%', 'a_' LIKE 'a!_' ESCAPE '!', 'a\nb' LIKE 'a_%', 'a.' LIKE '_.' => true|false|true|true|true
        s RLIKE '\p{Han}$', s REGEXP '^o', s NOT RLIKE '\\d' => true|false|true
        regexp_extract(s, '(\w+)'), regexp_extract(s, 'x(y)'), regexp_extract(s, '(x)?Z'), regexp_extract(s, 'o.', 0) => Zo||NULL|oë
        regexp_replace('电话13800138000了', '\b(\d{3})\d{4}(\d{4})\b', '$1****$2') => 电话138****8000了
        regexp_replace('abc', 'b*', '-'), regexp_replace(s, '(?<z>Z)', '${z}\$$11') => -a--c-|Z$Z1oë 中文",
    );
}

#[test]
fn json_urls_and_addresses_are_taken_apart() {
    check(
        r#"get_json_object('{"a": {"b": [1, {"c": "\\u00e9"}]}}', '$.a.b[1].c') => é
        get_json_object('{"a": {"b c": [1.50, " \\" "]}}', '$.a'), get_json_object('{"a.b":true}', "$['a.b']") => {"b c":[1.50," \" "]}|true
        get_json_object('{"a":null}', '$.a'), get_json_object('{"a":1,', '$.a'), get_json_object(s, '$'), get_json_object('[1]', '$[1]') => NULL|NULL|NULL|NULL
        parse_url('https://u:p@example.com:8/a?x=1&xy=2#f', 'HOST'), parse_url('http://[::1]:80', 'HOST') => example.com|[::1]
        parse_url('/a?xy=2&x=1#f', 'QUERY', 'x'), parse_url('/a?x=1#f', 'PATH'), parse_url('/a', 'HOST'), parse_url(s, 'PATH') => 1|/a|NULL|NULL
        parse_url('ftp://u@h/a?b#c', 'USERINFO'), parse_url('ftp://h/a?b#c', 'FILE'), parse_url('ftp://h#c', 'REF') => u|/a?b|c
        url_decode('a+b%2B%E4%B8%AD%zz') => a b+中%zz
        mask_ip('203.0.113.9'), mask_ip('2001:db8:1:2::9'), mask_ip('::ffff:203.0.113.9', 8), mask_ip(s) => 203.0.113.0|2001:db8:1::|203.0.0.0|NULL
        ip_in_range('10.1.2.3', '::1', '10.0.0.0/8'), ip_in_range('11.0.0.0', '10.0.0.0/8') => true|false"#,
    );
}

#[test]
fn hashes_match_their_published_vectors() {
    check(
        "md5('abc'), crc32('123456789'), md5(nothing) => 900150983cd24fb0d6963f7d28e17f72|3421780262|NULL
        sha2('abc', 256) => ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
        left(sha2('abc', 224), 8), left(sha2('abc', 384), 8), left(sha2('abc', 512), 8) => 23097d22|cb00753f|ddaf35a1
        hmac_sha256('what do ya want for nothing?', 'Jefe') => 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
    );
}

#[test]
fn times_are_read_and_written_in_the_zone() {
    check_in(
        &TimeZone::get("Asia/Kolkata").unwrap(),
        r#"date_format(ts, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"), date_format(ts, 'EEE d MMM yy h a') => 2026-03-02T03:34:05.678+05:30|Mon 2 Mar 26 3 AM
        from_unixtime(0), from_unixtime(n, 'yyyyMMdd'), CAST(ts AS string) => 1970-01-01 05:30:00|19700101|2026-03-02 03:34:05.678
        unix_timestamp(ts), unix_timestamp('1970-01-01 05:30:07'), unix_timestamp(s), unix_millis(ts) => 1772402645|7|NULL|1772402645678
        to_timestamp('01/Mar/2026:22:00:00 +0100', 'dd/MMM/yyyy:HH:mm:ss Z'), to_timestamp(s, 'yyyy') => 2026-03-01 21:00:00|NULL
        to_timestamp('2026-03-01 22:00Z', 'yyyy-MM-dd HH:mmXXX'), to_timestamp('2026030108', 'yyyyMMddHH') => 2026-03-01 22:00:00|2026-03-01 02:30:00
        to_date(ts), to_date('20260301', 'yyyyMMdd'), day(ts), extract(HOUR FROM ts), timestamp_millis(n) => 2026-03-02|2026-03-01|2|3|1970-01-01 00:00:00.007
        date_trunc('hour', ts), date_trunc('MONTH', ts) => 2026-03-01 21:30:00|2026-02-28 18:30:00
        ts - INTERVAL '2' HOUR, ts + INTERVAL 1 MONTH => 2026-03-01 20:04:05.678|2026-04-01 22:04:05.678
        current_timestamp > TIMESTAMP '2020-01-01', now() IS NULL => true|false"#,
    );
}

#[test]
fn columns_have_hives_names_and_types() {
    let sql = "select L.S, n + 1, price * 2 `Total Price`, NULL AS 名, n > 0 from LOGS as l;";
    assert_eq!(
        sample().plan(sql).unwrap().schema().to_string(),
        "s string, _c1 bigint, total_price decimal(25,2), 名 string, _c4 boolean"
    );
}

#[test]
fn fields_that_are_keywords_elsewhere_need_no_quotes() {
    let names = "user timestamp time date level method position interval filter host value key \
                 offset path status text version source action result end left size hour";
    for name in names.split(' ') {
        let table = Table::new(&format!("{name} int, http_code int"), &["1|2"]);
        let sql = format!("SELECT {name}, http.code, {name} + 1 AS b FROM logs WHERE {name} = 1");
        assert_eq!(table.select(&sql), ["1|2|2"]);
    }
}

#[test]
fn only_the_fields_that_a_query_needs_are_read() {
    let (stars, available) =
        ("a int, b int".parse().unwrap(), "a int, b int, _file string".parse());
    let read = |sql| Query::fields_read(sql, &stars, available.as_ref().unwrap()).unwrap();
    assert_eq!(read("SELECT b FROM logs WHERE _file <> ''"), ["b", "_file"]);
    assert_eq!(read("SELECT * EXCEPT (b) FROM logs"), ["a"]);
}

#[test]
fn a_comment_ends_with_its_line_however_lines_end() {
    let table = Table::new("n int", &["1", "2"]);
    for end in ["\n", "\r\n", "\r"] {
        let sql = format!("SELECT n, -- kept{end}'a\rb' AS s FROM logs --{end}WHERE n > 1");
        assert_eq!(table.select(&sql), ["2|a\rb"]);
    }
}
