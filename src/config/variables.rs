//! `${VAR}`, `${VAR:-default}` and `$$` in config values.

use crate::model::{Error, Result};

/// Errors name the variable and never show the text, which may hold a secret.
pub fn substitute(text: &str) -> Result<String> {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        rest = match after.strip_prefix('{') {
            Some(inside) => {
                let (variable, after) = inside.split_once('}').ok_or_else(|| {
                    Error::config("a `${` has no `}`").hint("write `$$` for a plain `$`")
                })?;
                result.push_str(&value_of(variable)?);
                after
            }
            None => {
                result.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    Ok(result + rest)
}

fn value_of(variable: &str) -> Result<String> {
    match variable.split_once(":-") {
        Some((name, default)) => Ok(std::env::var(name)
            .ok()
            .filter(|value| !value.is_empty())
            .unwrap_or_else(|| default.to_owned())),
        None => std::env::var(variable).map_err(|_| {
            Error::config(format!("the variable `{variable}` is not set"))
                .hint("export it, or for the service set it in /etc/default/logferry")
        }),
    }
}
