//! Hadoop conf directories as distributions write them.

use std::collections::BTreeMap;
use std::fs;

use logferry::model::Result;
use logferry::store::StoreOptions;

use super::{assert_says, check, properties, stores};

const CLUSTER: &str = "
    <property><name>dfs.nameservices</name><value>ha, single</value></property>
    <property><name>dfs.ha.namenodes.ha</name><value>one,
        two</value></property>
    <property><name>dfs.namenode.rpc-address.ha.one</name><value>127.0.0.1:1</value></property>
    <property><name>dfs.namenode.rpc-address.ha.two</name><value>127.0.0.1:2</value></property>
    <property><name>dfs.namenode.rpc-address.single</name><value>127.0.0.1:3</value></property>
    <property><name>fs.defaultFS</name><value>hdfs://ha/</value></property>";

fn site(body: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<?xml-stylesheet type=\"text/xsl\" href=\"configuration.xsl\"?>\n\
         <configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">{body}</configuration>\n"
    )
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

fn read(url: &str, files: &[(&str, &[u8])]) -> Result<BTreeMap<String, String>> {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("more")).unwrap();
    for (name, bytes) in files {
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    let options = StoreOptions {
        hadoop_conf: Some(directory.path().to_owned()),
        properties: properties(&[("ours", " set here ")]),
        ..StoreOptions::default()
    };
    let (stores, root) = stores(url, options);
    Ok(stores.access(&root)?.properties)
}

fn read_body(url: &str, body: &str) -> Result<BTreeMap<String, String>> {
    read(url, &[("hdfs-site.xml", site(&format!("{CLUSTER}{body}")).as_bytes())])
}

#[test]
fn each_nameservice_and_the_default_resolve() {
    for url in ["hdfs://ha/a", "hdfs://ha:8020/a", "hdfs://single/a", "hdfs:///a", "hdfs://h:1/a"] {
        read_body(url, "").unwrap();
    }
    let error = read_body("hdfs://HA/a", "").unwrap_err();
    assert_says(&error, &["unknown nameservice `HA`", "found: ha, single", "[stores.HA]"]);
}

#[test]
fn variables_are_replaced_as_hadoop_does() {
    let path = std::env::var("PATH").unwrap();
    let defined = property("which", "b") + &property("a.b", "${ours}!") + &property("v.", "");
    for (value, expected) in [
        ("${a.${which}}/${which}", "set here!/b"),
        ("${env.PATH}", &path),
        ("${env.LOGFERRY_UNSET:-x-y} ${env.LOGFERRY_UNSET-z}", "x-y z"),
        ("${unknown} ${which} ${", "${unknown} b ${"),
        ("${v}", "${v}"),
        ("\n\t a<!-- note --><![CDATA[<b>]]>&amp; \n", "a<b>&"),
    ] {
        let found = read_body("hdfs://ha", &(defined.clone() + &property("v", value))).unwrap();
        assert_eq!(found["v"], expected);
        assert!(!found.contains_key("v."), "an empty value is no value");
    }
}

#[test]
fn includes_and_later_files_override_all_but_final_values() {
    let core = site(
        "<property><name>kept</name><value>core</value><final>true</final></property>
         <property name='changed' value='core'/>
         <xi:include href='more/cluster.xml'/>
         <xi:include href='absent.xml'>
           <xi:fallback><property name='fell' value='back'/></xi:fallback>
         </xi:include>",
    );
    let cluster = site(&format!("{CLUSTER}<xi:include href='beside.xml'/>"));
    let hive = site(&["kept", "changed", "ours"].map(|name| property(name, "hive")).concat());
    let beside = property("nested", "yes");
    let files = [
        ("core-site.xml", &core),
        ("more/cluster.xml", &cluster),
        ("more/beside.xml", &beside),
        ("hive-site.xml", &hive),
    ];
    let found = read("hdfs://ha", &files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
    let values = ["kept", "changed", "fell", "nested", "ours"].map(|name| &found[name]);
    assert_eq!(values, ["core", "hive", "back", "yes", "set here"]);
}

#[test]
fn a_file_as_an_editor_saved_it_reads_like_a_clean_one() {
    let clean = site(CLUSTER);
    let expected = read("hdfs://ha", &[("hdfs-site.xml", clean.as_bytes())]).unwrap();
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{clean}").into_bytes(),
        format!("\n\n{}", clean.replace('\n', "\r\n")).into_bytes(),
        [clean.as_bytes(), b"<!-- \xd7\xa2\xca\xcd -->"].concat(),
        utf16,
    ] {
        assert_eq!(read("hdfs://ha", &[("hdfs-site.xml", &saved)]).unwrap(), expected);
    }
}

#[test]
fn a_broken_conf_is_refused_with_its_cause() {
    let address = "dfs.namenode.rpc-address.ha.two";
    for (body, cause) in [
        ("<property>".to_owned(), "hdfs-site.xml: expected 'property' tag"),
        ("<xi:include href='absent.xml'/>".to_owned(), "absent.xml: No such file"),
        ("<xi:include href='hdfs-site.xml'/>".to_owned(), "includes loop"),
        (property(address, ""), "set dfs.namenode.rpc-address.ha.two"),
        (property(address, "${nn2}:8020"), "define the variable"),
        (property("fs.permissions.umask-mode", "999"), "umask-mode with value 999"),
        (property("dfs.blocksize", "big"), "dfs.blocksize with value big"),
    ] {
        assert_says(&read_body("hdfs://ha", &body).unwrap_err(), &[cause]);
    }
    assert_says(&read("hdfs://ha", &[]).unwrap_err(), &["has none of core-site.xml"]);
    let missing = StoreOptions { hadoop_conf: Some("/no/such/conf".into()), ..Default::default() };
    assert_says(&check("hdfs://ha", missing).unwrap_err(), &["/no/such/conf cannot be read"]);
}
