//! Every function and operator. A new one is one entry here, and its kernel.

use super::Parameter::{Any, Bytes, Condition, Double, Integer, Number, Text, Time};
use super::{Function, choice, compare, hash, json, number, pattern, text, time, web};
use crate::model::ColumnType::{BigInt, Boolean, Double as DoubleType, Int, String, Timestamp};

/// `plain` takes the names, the parameters, the result's type and the kernel. `planned` takes a
/// function that picks the type and the kernel, to prepare a constant or to follow its arguments.
pub static FUNCTIONS: &[Function] = &[
    Function::planned("coalesce nvl ifnull", &[Any], choice::coalesce).repeating(),
    Function::planned("nullif", &[Any, Any], choice::nullif),
    Function::planned("if", &[Condition, Any, Any], choice::if_else),
    Function::planned("greatest least", &[Any, Any], compare::extreme).repeating(),
    Function::plain("isnull", &[Any], Boolean, compare::is_null),
    Function::plain("isnotnull", &[Any], Boolean, compare::is_not_null),
    // Text
    Function::plain("lower lcase", &[Text], String, text::lower),
    Function::plain("upper ucase", &[Text], String, text::upper),
    Function::plain("trim btrim", &[Text, Text], String, text::trim::<true, true>).optional(1),
    Function::plain("ltrim", &[Text, Text], String, text::trim::<true, false>).optional(1),
    Function::plain("rtrim", &[Text, Text], String, text::trim::<false, true>).optional(1),
    Function::plain("substr substring", &[Text, Integer, Integer], String, text::substr)
        .optional(1),
    Function::plain("left", &[Text, Integer], String, text::left),
    Function::plain("right", &[Text, Integer], String, text::right),
    Function::plain("length char_length character_length", &[Bytes], Int, text::length),
    Function::plain("octet_length", &[Bytes], Int, text::octet_length),
    Function::plain("concat", &[Text], String, text::concat).repeating(),
    Function::plain("concat_ws", &[Text, Text], String, text::concat_ws).repeating(),
    Function::plain("replace", &[Text, Text, Text], String, text::replace),
    Function::planned("split_part", &[Text, Text, Integer], text::split_part),
    Function::plain("substring_index", &[Text, Text, Integer], String, text::substring_index),
    Function::plain("instr", &[Text, Text], Int, text::position::<0, 1>),
    Function::plain("locate", &[Text, Text, Integer], Int, text::position::<1, 0>).optional(1),
    Function::plain("lpad", &[Text, Integer, Text], String, text::pad::<true>),
    Function::plain("rpad", &[Text, Integer, Text], String, text::pad::<false>),
    Function::plain("starts_with startswith", &[Text, Text], Boolean, pattern::starts_with),
    Function::plain("ends_with endswith", &[Text, Text], Boolean, pattern::ends_with),
    Function::plain("contains", &[Text, Text], Boolean, pattern::contains),
    Function::planned("rlike regexp_like", &[Text, Text], pattern::rlike),
    Function::planned("regexp_extract", &[Text, Text, Integer], pattern::extract).optional(1),
    Function::planned("regexp_replace", &[Text, Text, Text], pattern::replace),
    // JSON, URLs and addresses
    Function::planned("get_json_object", &[Text, Text], json::get_json_object),
    Function::planned("parse_url", &[Text, Text, Text], web::parse_url).optional(1),
    Function::plain("url_decode", &[Text], String, web::url_decode),
    Function::planned("mask_ip", &[Text, Integer, Integer], web::mask_ip).optional(2),
    Function::planned("ip_in_range", &[Text, Text], web::ip_in_range).repeating(),
    // Time
    Function::planned("date_format", &[Time, Text], time::date_format),
    Function::planned("from_unixtime", &[Integer, Text], time::from_unixtime).optional(1),
    Function::planned("unix_timestamp", &[Any, Text], time::unix_timestamp).optional(1),
    Function::planned("to_timestamp", &[Any, Text], time::to_timestamp).optional(1),
    Function::planned("to_date", &[Any, Text], time::to_date).optional(1),
    Function::plain("timestamp_millis", &[Integer], Timestamp, time::timestamp_millis),
    Function::plain("unix_millis", &[Time], BigInt, time::unix_millis),
    Function::planned("year month day hour minute second", &[Time], time::part),
    Function::planned("date_trunc", &[Text, Time], time::date_trunc),
    Function::plain("current_timestamp now", &[], Timestamp, time::current),
    // Hashes
    Function::plain("md5", &[Bytes], String, hash::md5).taking_secrets(),
    Function::planned("sha2", &[Bytes, Integer], hash::sha2).taking_secrets(),
    Function::planned("hmac_sha256", &[Bytes, Text], hash::hmac_sha256).taking_secrets(),
    Function::plain("crc32", &[Bytes], BigInt, hash::crc32).taking_secrets(),
    // Numbers
    Function::planned("abs", &[Number], number::abs),
    Function::planned("negative", &[Number], number::negative),
    Function::planned("round", &[Number, Integer], number::round).optional(1),
    Function::planned("floor ceil ceiling", &[Number], number::whole),
    Function::planned("pmod mod", &[Number, Number], number::arithmetic),
];

/// What `syntax` calls the operators.
pub static OPERATORS: &[Function] = &[
    Function::planned("+ - * %", &[Number, Number], number::arithmetic),
    Function::plain("/", &[Double, Double], DoubleType, number::divide),
    Function::planned("div", &[Number, Number], number::div),
    Function::planned("= <> < <= > >= <=>", &[Any, Any], compare::comparison),
    Function::planned("between", &[Any, Any, Any], compare::between),
    Function::planned("in", &[Any, Any], compare::among).repeating(),
    Function::plain("not", &[Condition], Boolean, compare::not),
    Function::plain("is_true", &[Condition], Boolean, compare::is::<true>),
    Function::plain("is_false", &[Condition], Boolean, compare::is::<false>),
    Function::planned("like ilike", &[Text, Text, Text], pattern::like).optional(1),
    Function::planned("interval", &[Time, Integer, Text], time::shift),
];
