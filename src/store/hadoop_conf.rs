//! Reads a Hadoop conf directory as Hadoop's `Configuration` does.
//!
//! hdfs-native's own reader has no `${var}`, `xi:include`, `<final>` or trimming, and takes a
//! missing directory for an empty one, so it is handed the finished properties instead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use roxmltree::{Document, Node, ParsingOptions};

use crate::model::{Access, Error, Result};

pub type Properties = BTreeMap<String, String>;

const SITE_FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "hive-site.xml"];
const FILES_MAX: usize = 200;
/// Hadoop's own limit for one value.
const SUBSTITUTIONS_MAX: usize = 20;

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where the environment says that conf directories are, best first.
pub fn usual_directories() -> Vec<PathBuf> {
    let home = variable("HADOOP_HOME");
    let under_home = home.iter().flat_map(|home| [home.join("etc/hadoop"), home.join("conf")]);
    variable("HADOOP_CONF_DIR").into_iter().chain(under_home).collect()
}

pub fn has_site_files(directory: &Path) -> bool {
    SITE_FILES.iter().any(|name| directory.join(name).exists())
}

/// The properties of the first usual directory, if there is one.
pub fn access_of_this_host() -> Result<Access> {
    let directory = usual_directories().into_iter().find(|directory| has_site_files(directory));
    let properties = load(directory.as_deref(), &Properties::new())?;
    Ok(Access { properties, ..Access::default() })
}

/// The site files of `directory`, then `overrides`, with variables replaced.
pub fn load(directory: Option<&Path>, overrides: &Properties) -> Result<Properties> {
    let mut reader = Reader::default();
    if let Some(directory) = directory {
        let refuse = |cause: String| {
            Error::config(format!("the Hadoop conf directory {} {cause}", directory.display()))
                .hint("name the directory that holds core-site.xml and hdfs-site.xml")
                .key("hadoop_conf")
        };
        fs::read_dir(directory).map_err(|error| refuse(format!("cannot be read: {error}")))?;
        if !has_site_files(directory) {
            return Err(refuse(format!("has none of {}", SITE_FILES.join(", "))));
        }
        for file in SITE_FILES.map(|name| directory.join(name)).iter().filter(|file| file.exists())
        {
            reader.read_file(file)?;
        }
    }
    let mut raw = reader.properties;
    raw.extend(overrides.iter().map(|(name, value)| (name.clone(), value.trim().to_owned())));
    let expanded = raw.iter().map(|(name, value)| (name.clone(), expand(value, &raw)));
    Ok(expanded.filter(|(_, value)| !value.is_empty()).collect())
}

#[derive(Default)]
struct Reader {
    properties: Properties,
    /// Names that later files may not override.
    finals: BTreeSet<String>,
    files_read: usize,
}

impl Reader {
    fn read_file(&mut self, file: &Path) -> Result<()> {
        let refuse = |cause: String| {
            Error::config(format!("cannot read {}: {cause}", file.display()))
                .hint("fix the file, or copy it from the cluster again")
                .key("hadoop_conf")
        };
        self.files_read += 1;
        if self.files_read > FILES_MAX {
            return Err(refuse(format!("its includes loop, or name over {FILES_MAX} files")));
        }
        let bytes = fs::read(file).map_err(|error| refuse(error.to_string()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(text.trim_start(), options)
            .map_err(|error| refuse(error.to_string()))?;
        self.read_children(document.root(), file)
    }

    fn read_children(&mut self, parent: Node, file: &Path) -> Result<()> {
        for node in parent.children() {
            match node.tag_name().name() {
                "configuration" => self.read_children(node, file)?,
                "property" => self.read_property(node),
                "include" => self.read_include(node, file)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_property(&mut self, property: Node) {
        let (Some(name), Some(value)) = (field(property, "name"), field(property, "value")) else {
            return;
        };
        if !self.finals.contains(&name) {
            if field(property, "final").is_some_and(|text| text == "true") {
                self.finals.insert(name.clone());
            }
            self.properties.insert(name, value);
        }
    }

    fn read_include(&mut self, include: Node, file: &Path) -> Result<()> {
        let href = include.attribute("href").unwrap_or_default().trim();
        let included = file.with_file_name("").join(href.strip_prefix("file:").unwrap_or(href));
        match child(include, "fallback") {
            Some(fallback) if !included.is_file() => self.read_children(fallback, file),
            _ => self.read_file(&included),
        }
    }
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.tag_name().name() == name)
}

/// The trimmed text of a child element, which comments may split, or else of an attribute.
fn field(property: Node, name: &str) -> Option<String> {
    let text: String = match child(property, name) {
        Some(element) => {
            element.children().filter(Node::is_text).filter_map(|n| n.text()).collect()
        }
        None => property.attribute(name)?.to_owned(),
    };
    Some(text.trim().to_owned())
}

/// Replaces variables, innermost first. One that is not defined stays as it is written.
fn expand(value: &str, properties: &Properties) -> String {
    let mut value = value.to_owned();
    for _ in 0..SUBSTITUTIONS_MAX {
        let substitution = value.match_indices("${").find_map(|(start, _)| {
            let end = start + value[start..].find('}')?;
            let name = Some(&value[start + 2..end]).filter(|name| !name.contains("${"))?;
            Some((start..=end, look_up(name, properties)?))
        });
        let Some((span, replacement)) = substitution else { break };
        value.replace_range(span, &replacement);
    }
    value
}

fn look_up(name: &str, properties: &Properties) -> Option<String> {
    let Some(name) = name.strip_prefix("env.") else {
        return properties.get(name).cloned().or_else(|| match name {
            "user.name" => env::var("USER").ok(),
            "user.home" => env::var("HOME").ok(),
            _ => None,
        });
    };
    let Some((name, default)) = name.split_once('-') else { return env::var(name).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}
