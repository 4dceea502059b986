//! The metastore's structs, by the field numbers of `hive_metastore.thrift`.

use std::collections::BTreeMap;

use thrift::protocol::TType;

use super::wire::Value;
use crate::catalog::storage::{Declared, Storage};
use crate::catalog::table::{Resolved, Table, TableName, schema_of, unsuitable, url_of};
use crate::model::{Error, Result, Schema, printable};

mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const STORAGE: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const TYPE: i16 = 12;
    pub const CATALOG: i16 = 17;
}

mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKET_COUNT: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
    pub const IN_SUBDIRECTORIES: i16 = 12;
}

mod serde {
    pub const CLASS: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

mod column {
    pub const NAME: i16 = 1;
    pub const TYPE: i16 = 2;
}

mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
    pub const CATALOG: i16 = 9;
}

/// A `GetTableRequest`.
pub fn table_request(name: &TableName, catalog: Option<&str>) -> Value {
    // Without this capability Hive 3 hides such a table behind an error that looks like an outage.
    let insert_only_tables = Value::List(TType::I32, vec![Value::I32(2)]);
    let capabilities = Value::record([(1, insert_only_tables)]);
    let (database, table) = (name.database.as_str().into(), name.table.as_str().into());
    Value::record((1..).zip([database, table, capabilities, catalog.into()]))
}

pub fn read_table(name: &TableName, object: &Value) -> Result<Table> {
    let descriptor = object.field(table::STORAGE);
    let serde = descriptor.field(storage::SERDE);
    let mut properties = serde.field(serde::PARAMETERS).text_pairs();
    properties.extend(object.field(table::PARAMETERS).text_pairs());
    if let Some(reason) = obstacle(object, &properties) {
        return Err(unsuitable(printable(&reason)));
    }
    let columns = read_columns(descriptor.field(storage::COLUMNS))?;
    let declared = Declared {
        serde: serde.field(serde::CLASS).text(),
        input_format: descriptor.field(storage::INPUT_FORMAT).text(),
        properties,
    };
    Ok(Table {
        name: name.clone(),
        location: url_of(descriptor.field(storage::LOCATION).text()),
        format: declared.format(&columns)?,
        columns,
        partition_keys: read_columns(object.field(table::PARTITION_KEYS))?,
    })
}

/// What would make readers miss or misread a file that is dropped into the table's directory.
fn obstacle(object: &Value, properties: &BTreeMap<&str, &str>) -> Option<String> {
    let descriptor = object.field(table::STORAGE);
    let property = |name| properties.get(name).map(|value| value.to_lowercase());
    let provider = property("spark.sql.sources.provider").filter(|provider| provider != "hive");
    let is_bucketed = !descriptor.field(storage::BUCKET_COLUMNS).items().is_empty()
        || property("spark.sql.sources.schema.numBuckets").is_some();
    if object.field(table::TYPE).text().ends_with("VIEW") {
        Some("is a view".to_owned())
    } else if property("transactional").is_some_and(|value| value == "true") {
        Some("is transactional (ACID)".to_owned())
    } else if is_bucketed {
        Some("is bucketed (CLUSTERED BY)".to_owned())
    } else if matches!(descriptor.field(storage::IN_SUBDIRECTORIES), Value::Bool(true)) {
        Some("is skewed and STORED AS DIRECTORIES".to_owned())
    } else if let Some(owner) = property("table_type").or_else(|| property("storage_handler")) {
        Some(format!("is managed by {owner}"))
    } else {
        // Spark leaves a placeholder in the descriptor when Hive could not read the table.
        let input_format = descriptor.field(storage::INPUT_FORMAT).text();
        match provider?.as_str() {
            "parquet" if input_format.contains("Parquet") => None,
            "parquet" => Some("has a column type that only Spark knows".to_owned()),
            "orc" => Some("is stored as ORC".to_owned()),
            other => Some(format!("is a Spark table USING {other}")),
        }
    }
}

fn read_columns(list: &Value) -> Result<Schema> {
    let pairs = list.items().iter();
    schema_of(pairs.map(|c| (c.field(column::NAME).text(), c.field(column::TYPE).text())))
}

fn write_columns(schema: &Schema) -> Value {
    Value::records(schema.columns.iter().map(|c| {
        let (name, kind) = (c.name.as_str().into(), Value::Text(c.kind.to_string()));
        Value::record([(column::NAME, name), (column::TYPE, kind)])
    }))
}

pub fn new_table(table: &Table, owner: Option<&str>, catalog: Option<&str>) -> Value {
    let classes = Storage::of(table.format);
    let serde = Value::record([
        (serde::CLASS, classes.serde.into()),
        (serde::PARAMETERS, Value::text_map(classes.properties)),
    ]);
    let descriptor = Value::record([
        (storage::COLUMNS, write_columns(&table.columns)),
        (storage::LOCATION, table.location.as_str().into()),
        (storage::INPUT_FORMAT, classes.input_format.into()),
        (storage::OUTPUT_FORMAT, classes.output_format.into()),
        (storage::BUCKET_COUNT, Value::I32(-1)),
        (storage::SERDE, serde),
        (storage::BUCKET_COLUMNS, Value::texts([])),
        (storage::SORT_COLUMNS, Value::records([])),
        (storage::PARAMETERS, Value::text_map(&[])),
    ]);
    Value::record([
        (table::NAME, table.name.table.as_str().into()),
        (table::DATABASE, table.name.database.as_str().into()),
        (table::OWNER, owner.into()),
        (table::STORAGE, descriptor),
        (table::PARTITION_KEYS, write_columns(&table.partition_keys)),
        // Without the parameter the table silently becomes managed, and DROP deletes its files.
        (table::PARAMETERS, Value::text_map(&[("EXTERNAL", "TRUE")])),
        (table::TYPE, "EXTERNAL_TABLE".into()),
        (table::CATALOG, catalog.into()),
    ])
}

/// An `AddPartitionsRequest` for the table that the metastore now describes as `current`.
pub fn partitions_request(table: &Table, current: &Value, batch: &[Resolved]) -> Result<Value> {
    let keys = read_columns(current.field(table::PARTITION_KEYS))?;
    if !keys.names().eq(table.partition_keys.names()) {
        let keys = printable(&keys.to_string());
        return Err(Error::config(format!("its partition keys are now ({keys})")).key("table"));
    }
    let [database, name, catalog] =
        [table::DATABASE, table::NAME, table::CATALOG].map(|id| current.field(id).clone());
    let partitions = Value::records(batch.iter().map(|resolved| {
        let location = resolved.location.as_str().into();
        let descriptor = current.field(table::STORAGE).with_field(storage::LOCATION, location);
        Value::record([
            (partition::VALUES, Value::texts(resolved.values.iter().map(String::as_str))),
            (partition::DATABASE, database.clone()),
            (partition::TABLE, name.clone()),
            (partition::STORAGE, descriptor),
            (partition::PARAMETERS, Value::text_map(&[])),
            (partition::CATALOG, catalog.clone()),
        ])
    }));
    let (if_not_exists, need_result) = (Value::Bool(true), Value::Bool(false));
    Ok(Value::record((1..).zip([database, name, partitions, if_not_exists, need_result, catalog])))
}
