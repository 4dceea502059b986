use super::Table;

fn sample(extra: &str) -> Table {
    Table::new(
        "n int, client_ip int, record string, _extra string",
        &[&format!("1|NULL|from SECRET|{extra}")],
    )
}

#[test]
fn a_star_that_hides_a_field_leaves_out_what_could_repeat_it() {
    let table = sample(r#"{"client_ip":"SECRET"}"#);
    for (star, row) in [("EXCEPT (client_ip)", "1"), ("REPLACE (0 AS client_ip)", "1|0")] {
        let sql = format!("SELECT * {star} FROM logs");
        let query = table.plan(&sql).unwrap();
        assert_eq!(table.select(&sql), [row]);
        assert_eq!(query.withheld(), ["record", "_extra"]);
        assert!(!query.only_filters());
    }
}

#[test]
fn a_star_takes_a_hidden_member_out_of_the_object_that_holds_it() {
    let table = Table::new(
        "client string, client_ip string",
        &[r#"{"ip":"SECRET","os":"bsd"}|SECRET"#, "curl|SECRET"],
    );
    assert_eq!(table.select("SELECT * EXCEPT (client_ip) FROM logs"), [r#"{"os":"bsd"}"#, "curl"]);
}

#[test]
fn a_plain_star_keeps_everything() {
    let (table, sql) = (sample(r#"{"client_ip": "x"}"#), "SELECT * FROM logs WHERE n = 1");
    assert_eq!(table.select(sql), [r#"1|NULL|from SECRET|{"client_ip": "x"}"#]);
    assert!(table.plan(sql).unwrap().only_filters());
}

#[test]
fn extra_by_name_comes_without_hidden_fields_however_they_are_spelt() {
    for (extra, left) in [
        (r#"{"client_ip":"SECRET","a":[1]}"#, r#"{"a":[1]}"#),
        (r#"{"n":"x","Client-IP":{"v4":"SECRET"},"b":1}"#, r#"{"n":"x","b":1}"#),
        (r#"{"client":{"ip":"SECRET","os":"bsd"}}"#, r#"{"client":{"os":"bsd"}}"#),
        (r#"{"client":[{"ip":"SECRET"}],"client.ip.v4":"SECRET"}"#, "NULL"),
        (r#"{"\u0063lient_ip":"SECRET","@client.ip":"SECRET"}"#, "NULL"),
        (r#"{"client_ip":"SECRET""#, "NULL"),
        ("SECRET", "NULL"),
    ] {
        for items in [
            "n, _extra",
            "* EXCEPT (client_ip), _extra",
            "n, trim(_extra)",
            "n, get_json_object(_extra, '$')",
        ] {
            let rows = sample(extra).select(&format!("SELECT {items} FROM logs"));
            assert_eq!(rows, [format!("1|{left}")], "{items} on {extra}");
        }
    }
}

#[test]
fn a_field_that_is_masked_out_of_extra_does_not_stay_in_it() {
    let sql = "SELECT length(get_json_object(_extra, '$.user.email')) AS digest, _extra FROM logs";
    let table = sample(r#"{"user":{"email":"SECRET","id":4}}"#);
    assert_eq!(table.select(sql), [r#"6|{"user":{"id":4}}"#]);
}

#[test]
fn an_object_from_extra_comes_without_its_hidden_members() {
    let table = sample(r#"{"client":{"ip":"SECRET","os":"bsd"}}"#);
    let rows = table.select("SELECT get_json_object(_extra, '$.client') FROM logs");
    assert_eq!(rows, [r#"{"os":"bsd"}"#]);
}

#[test]
fn a_misspelt_or_forgotten_mask_is_an_error() {
    let table = sample("NULL");
    assert!(table.error("SELECT * EXCEPT (clientip) FROM logs").contains("mean `client_ip`"));
    assert!(table.error("SELECT *, md5(n) AS n FROM logs").contains("* REPLACE (... AS n)"));
}
