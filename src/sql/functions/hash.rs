//! Digests, in lower-case hex.

use arrow_array::types::Int64Type;
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Call, Computed, Miss};
use crate::sql::expr::Expr;

fn in_hex<D: AsRef<[u8]>>(call: &mut Call, hash: impl Fn(&[u8]) -> D) -> Computed {
    let bytes = call.arguments[0].bytes();
    call.strings(|row, out| {
        let (digest, start) = (hash(bytes(row)), out.bytes.len());
        out.bytes.resize(start + 2 * digest.as_ref().len(), 0);
        hex::encode_to_slice(digest, &mut out.bytes[start..]).map_err(|_| Miss::Null)
    })
}

fn digest<D: Digest>(call: &mut Call) -> Computed {
    in_hex(call, |bytes| D::digest(bytes))
}

pub fn md5(call: &mut Call) -> Computed {
    digest::<Md5>(call)
}

pub fn sha2(site: Site) -> Result<Expr> {
    let kernel = match site.constant_integer_or(1, 0)? {
        224 => digest::<Sha224>,
        0 | 256 => digest::<Sha256>,
        384 => digest::<Sha384>,
        512 => digest::<Sha512>,
        _ => return Err(site.error_at(1, "expected 224, 256, 384 or 512 bits")),
    };
    site.call(ColumnType::String, kernel)
}

pub fn hmac_sha256(site: Site) -> Result<Expr> {
    let key = site.constant_text(1).map_err(|it| it.hint("write hmac_sha256(value, 'key')"))?;
    let keyed = Hmac::<Sha256>::new_from_slice(key.as_bytes()).ok().filter(|_| !key.is_empty());
    let keyed = keyed.ok_or_else(|| site.error_at(1, "the key is empty"))?;
    site.call(ColumnType::String, move |call| {
        in_hex(call, |bytes| keyed.clone().chain_update(bytes).finalize().into_bytes())
    })
}

pub fn crc32(call: &mut Call) -> Computed {
    let bytes = call.arguments[0].bytes();
    call.primitives::<Int64Type>(|row| Ok(crc32fast::hash(bytes(row)).into()))
}
