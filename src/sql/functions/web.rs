//! URLs and IP addresses.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Call, Computed, Miss};
use crate::sql::expr::Expr;

struct Url<'a> {
    protocol: Option<&'a str>,
    authority: Option<&'a str>,
    /// The path and the query.
    file: &'a str,
    fragment: Option<&'a str>,
}

/// What stands before the first `mark`, and what after it.
fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    /// Also takes a request's target, such as `/search?q=1`.
    fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = cut(text, '#');
        if rest.starts_with('/') {
            return Some(Self { protocol: None, authority: None, file: rest, fragment });
        }
        let (protocol, rest) = rest.split_once(':')?;
        let rest = rest.strip_prefix("//")?;
        let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let valid = protocol.starts_with(|c: char| c.is_ascii_alphabetic())
            && protocol.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it));
        valid.then_some(Self {
            protocol: Some(protocol),
            authority: Some(authority),
            file,
            fragment,
        })
    }

    fn host(&self) -> Option<&'a str> {
        let address = self.authority?.rsplit('@').next()?;
        Some(address.find(']').map_or(cut(address, ':').0, |end| &address[..=end]))
    }
}

pub fn parse_url(site: Site) -> Result<Expr> {
    let name = site.constant_text(1)?.to_uppercase();
    let part: for<'a> fn(&Url<'a>) -> Option<&'a str> = match name.as_str() {
        "PROTOCOL" => |url| url.protocol,
        "AUTHORITY" => |url| url.authority,
        "USERINFO" => |url| Some(url.authority?.rsplit_once('@')?.0),
        "HOST" => |url| url.host(),
        "FILE" => |url| Some(url.file),
        "PATH" => |url| Some(cut(url.file, '?').0),
        "QUERY" => |url| cut(url.file, '?').1,
        "REF" => |url| url.fragment,
        _ => {
            let hint = "use PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF";
            return Err(site.error_at(1, "a URL has no such part").hint(hint));
        }
    };
    if site.arguments.len() == 3 && name != "QUERY" {
        return Err(site.error_at(2, "only the QUERY part has keys"));
    }
    site.call(ColumnType::String, move |call| {
        let (url, key) = (call.arguments[0].text(), call.arguments.get(2).map(|key| key.text()));
        let find = |row| {
            let part = part(&Url::parse(url(row))?)?;
            let Some(key) = key else { return Some(part) };
            part.split('&').find_map(|pair| pair.strip_prefix(key(row))?.strip_prefix('='))
        };
        call.strings(|row, out| out.push(find(row).ok_or(Miss::Null)?))
    })
}

pub fn url_decode(call: &mut Call) -> Computed {
    let (text, mut decoded) = (call.arguments[0].text(), Vec::new());
    call.strings(|row, out| {
        decoded.clear();
        for (index, word) in text(row).split('+').enumerate() {
            decoded.extend((index > 0).then_some(b' '));
            decoded.extend(percent_encoding::percent_decode_str(word));
        }
        out.push(&*String::from_utf8_lossy(&decoded))
    })
}

/// An IPv4 address in IPv6 form counts as IPv4.
fn address(text: &str) -> Option<IpAddr> {
    text.trim_ascii().parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// Keeps the first `bits` of an address.
fn network(address: IpAddr, bits: u32) -> IpAddr {
    match address {
        IpAddr::V4(it) => Ipv4Addr::from(it.to_bits() & !u32::MAX.unbounded_shr(bits)).into(),
        IpAddr::V6(it) => Ipv6Addr::from(it.to_bits() & !u128::MAX.unbounded_shr(bits)).into(),
    }
}

/// What is no address is null, so that it is not passed on unmasked.
pub fn mask_ip(site: Site) -> Result<Expr> {
    let bits = |index, default, most: u32| {
        let bits = u32::try_from(site.constant_integer_or(index, default)?).ok();
        bits.filter(|it| *it <= most)
            .ok_or_else(|| site.error_at(index, format!("expected 0 to {most} bits")))
    };
    let (v4, v6) = (bits(1, 24, Ipv4Addr::BITS)?, bits(2, 48, Ipv6Addr::BITS)?);
    site.call(ColumnType::String, move |call| {
        let text = call.arguments[0].text();
        call.strings(|row, out| {
            let address = address(text(row)).ok_or(Miss::Null)?;
            let masked = network(address, if address.is_ipv4() { v4 } else { v6 });
            write!(out.bytes, "{masked}").map_err(|_| Miss::Null)
        })
    })
}

fn range(text: &str) -> Option<(IpAddr, u32)> {
    let (start, bits) = cut(text, '/');
    let start = address(start)?;
    let most = if start.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS };
    let bits = bits.map_or(Some(most), |bits| bits.parse().ok()).filter(|bits| *bits <= most)?;
    Some((network(start, bits), bits))
}

pub fn ip_in_range(site: Site) -> Result<Expr> {
    let read = |index| {
        range(&site.constant_text(index)?)
            .ok_or_else(|| site.error_at(index, "expected a range like 10.0.0.0/8"))
    };
    let ranges = (1..site.arguments.len()).map(read).collect::<Result<Vec<_>>>()?;
    site.call(ColumnType::Boolean, move |call| {
        let text = call.arguments[0].text();
        call.booleans(|row| {
            let address = address(text(row)).ok_or(Miss::Null)?;
            Ok(ranges.iter().any(|&(start, bits)| network(address, bits) == start))
        })
    })
}
