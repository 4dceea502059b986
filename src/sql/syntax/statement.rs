//! `SELECT items FROM logs WHERE filter`, and a name for each clause that we refuse.

use sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::expression::{Lowering, plain_name};
use super::tokens::{Logs, keyword, set_operation, syntax_error, tokenize};
use super::{Item, NESTING_MAX, Name, Star, Statement};
use crate::model::{Column, Error, Result};
use crate::sql::place::Place;

const TABLE: &str = "logs";
const SHAPE: &str = "write SELECT ... FROM logs WHERE ...";

struct Reader<'a> {
    parser: Parser<'a>,
    end: Place,
    /// What stood before each `.*`.
    qualifiers: Vec<Name>,
}

pub fn parse(sql: &str) -> Result<(Statement, Vec<String>)> {
    let tokens = tokenize(sql)?;
    let end = tokens.last().map_or(Place::START, |last| last.span.end.into());
    let parser =
        Parser::new(&Logs).with_recursion_limit(NESTING_MAX + 1).with_tokens_with_locations(tokens);
    Reader { parser, end, qualifiers: Vec::new() }.statement()
}

impl<'a> Reader<'a> {
    fn place(&self) -> Place {
        let next = self.parser.peek_token_ref();
        if next.token == Token::EOF { self.end } else { next.span.start.into() }
    }

    fn read<T>(
        &mut self,
        part: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
    ) -> Result<T> {
        part(&mut self.parser).map_err(|error| syntax_error(&error, &self.parser, self.end))
    }

    fn statement(mut self) -> Result<(Statement, Vec<String>)> {
        if !self.parser.parse_keyword(Keyword::SELECT) {
            return Err(self.place().error("expected SELECT").hint(SHAPE));
        }
        if self.parser.peek_keyword(Keyword::DISTINCT) {
            return Err(self.place().refuse("DISTINCT is"));
        }
        let _ = self.parser.parse_keyword(Keyword::ALL);
        let mut items = vec![self.item()?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(self.item()?);
        }
        if !self.parser.parse_keyword(Keyword::FROM) {
            return Err(self.unexpected("a comma or FROM"));
        }
        let tables = self.table()?;
        if let Some(other) = self.qualifiers.iter().find(|name| !tables.contains(&name.text)) {
            return Err(other.place.error("no such table").hint("write * alone"));
        }
        let mut filter = None;
        if self.parser.parse_keyword(Keyword::WHERE) {
            let mut lowering = Lowering::at(self.place());
            filter = Some(lowering.node(&self.read(Parser::parse_expr)?)?);
        }
        while self.parser.consume_token(&Token::SemiColon) {}
        if self.parser.peek_token_ref().token != Token::EOF {
            return Err(self.unexpected("the end of the query"));
        }
        Ok((Statement { items, filter }, tables))
    }

    fn table(&mut self) -> Result<Vec<String>> {
        let place = self.place();
        let name = self.read(Parser::parse_identifier)?;
        if !name.value.eq_ignore_ascii_case(TABLE) {
            return Err(place.error("the only table is `logs`").hint(SHAPE));
        }
        let alias = self.read(|parser| parser.parse_optional_alias(RESERVED_FOR_TABLE_ALIAS))?;
        if self.parser.peek_token_ref().token == Token::Comma {
            return Err(self.place().refuse("joins are"));
        }
        let alias = alias.map(|alias| Column::name_for(&alias.value));
        Ok([TABLE.to_owned()].into_iter().chain(alias).collect())
    }

    fn unexpected(&self, expected: &str) -> Error {
        use Keyword as K;
        let token = &self.parser.peek_token_ref().token;
        let refused = match keyword(token) {
            K::JOIN | K::INNER | K::LEFT | K::RIGHT | K::FULL | K::CROSS | K::NATURAL => {
                Some("joins are")
            }
            K::LATERAL => Some("LATERAL VIEW (a join) is"),
            K::GROUP => Some("GROUP BY and aggregates are"),
            K::HAVING => Some("HAVING and aggregates are"),
            K::WINDOW | K::QUALIFY => Some("windows are"),
            K::ORDER => Some("ORDER BY is"),
            K::SORT | K::CLUSTER | K::DISTRIBUTE => Some("SORT, CLUSTER and DISTRIBUTE BY are"),
            K::LIMIT => Some("LIMIT is"),
            K::OFFSET | K::FETCH => Some("LIMIT, OFFSET and FETCH are"),
            _ => set_operation(token),
        };
        match refused {
            Some(what) => self.place().refuse(what),
            None => self.place().error(format_args!("expected {expected}")).hint(SHAPE),
        }
    }

    fn item(&mut self) -> Result<Item> {
        let place = self.place();
        if self.parser.peek_keyword(Keyword::FROM) {
            return Err(place.error("expected a column or an expression"));
        }
        let (value, alias) = match self.read(Parser::parse_select_item)? {
            SelectItem::UnnamedExpr(value) => (value, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(plain_name(&alias, place)?)),
            SelectItem::Wildcard(options) => return star(&options, place),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                self.qualifiers.push(plain_name(single(&table, place)?, place)?);
                return star(&options, place);
            }
            _ => return Err(place.error("this kind of column is not supported")),
        };
        Ok(Item::Value { node: Lowering::at(place).node(&value)?, alias })
    }
}

fn single(name: &ObjectName, place: Place) -> Result<&Ident> {
    match name.0.as_slice() {
        [only] => only.as_ident(),
        _ => None,
    }
    .ok_or_else(|| place.error("expected a name without dots"))
}

fn star(options: &WildcardAdditionalOptions, place: Place) -> Result<Item> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let mut star = Star { place, except: Vec::new(), replace: Vec::new() };
    for name in excluded {
        star.except.push(plain_name(single(name, place)?, place)?);
    }
    if let Some(list) = &options.opt_except {
        for name in [&list.first_element].into_iter().chain(&list.additional_elements) {
            star.except.push(plain_name(name, place)?);
        }
    }
    for item in options.opt_replace.iter().flat_map(|list| &list.items) {
        let node = Lowering::at(place).node(&item.expr)?;
        star.replace.push((plain_name(&item.column_name, place)?, node));
    }
    Ok(Item::Star(star))
}
