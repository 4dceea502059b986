//! `sqlparser`'s expressions to ours. Operators and special forms become calls.

use sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, InTarget, TrimWhereField, UnaryOperator, Value,
    ValueWithSpan,
};

use super::tokens::unescape;
use super::{Form, NESTING_MAX, Name, Node, too_deep};
use crate::model::{Column, ColumnType, Error, Result};
use crate::sql::place::Place;

const AGGREGATES: &str = "count sum avg min max stddev stddev_pop stddev_samp variance var_pop \
    var_samp corr covar_pop covar_samp median percentile percentile_approx approx_count_distinct \
    collect_list collect_set array_agg string_agg listagg group_concat any_value count_if first \
    last max_by min_by bool_and bool_or";
const WINDOWS: &str = "row_number rank dense_rank percent_rank cume_dist ntile lag lead \
    first_value last_value nth_value tumble hop session";

pub struct Lowering {
    /// The last place seen. `sqlparser` knows the places of names and literals only.
    near: Place,
    depth: usize,
}

/// Refuses a string in the place of a name: names are shown, and strings may be secrets.
pub fn plain_name(name: &Ident, near: Place) -> Result<Name> {
    let place = if name.span.start.line == 0 { near } else { name.span.start.into() };
    if matches!(name.quote_style, Some('\'' | '"')) {
        return Err(place.error("a string cannot be a name").hint("quote names with `backticks`"));
    }
    let text = Column::name_for(&name.value);
    if text.is_empty() {
        return Err(place.error("a name needs a letter or a digit"));
    }
    Ok(Name { place, text })
}

fn call(place: Place, name: &str, arguments: Vec<Node>) -> Node {
    Node { place, form: Form::Call { name: name.to_owned(), arguments } }
}

fn negate(negated: bool, node: Node) -> Node {
    if negated { call(node.place, "not", vec![node]) } else { node }
}

impl Lowering {
    pub fn at(near: Place) -> Self {
        Self { near, depth: 0 }
    }

    pub fn node(&mut self, expr: &Expr) -> Result<Node> {
        if self.depth == NESTING_MAX {
            return Err(too_deep(self.near));
        }
        self.depth += 1;
        let node = self.value(expr);
        self.depth -= 1;
        node
    }

    fn nodes<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Node>> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    fn boxed(&mut self, expr: Option<&Expr>) -> Result<Option<Box<Node>>> {
        expr.map(|expr| self.node(expr).map(Box::new)).transpose()
    }

    fn call<'a>(&mut self, name: &str, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Node> {
        let arguments = self.nodes(exprs)?;
        Ok(call(arguments.first().map_or(self.near, |first| first.place), name, arguments))
    }

    fn unsupported(&self, what: &str) -> Error {
        self.near.error(format_args!("{what} is not supported"))
    }

    fn value(&mut self, expr: &Expr) -> Result<Node> {
        match expr {
            Expr::Nested(inner) => self.node(inner),
            Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(parts) => self.column(parts),
            Expr::Value(value) => self.literal(value),
            Expr::TypedString(typed) => cast(self.literal(&typed.value)?, &typed.data_type, false),
            Expr::Cast { kind, expr, data_type, format: None } => {
                let or_null = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                cast(self.node(expr)?, data_type, or_null)
            }
            Expr::Function(function) => self.function(function),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::UnaryOp { op, expr } => match op {
                UnaryOperator::Not | UnaryOperator::BangNot => self.call("not", [&**expr]),
                UnaryOperator::Minus => self.call("negative", [&**expr]),
                UnaryOperator::Plus => self.node(expr),
                _ => Err(self.unsupported("this operator")),
            },
            Expr::Case { case_token, operand, conditions, else_result, .. } => {
                let subject = self.boxed(operand.as_deref())?;
                let arms = conditions
                    .iter()
                    .map(|arm| Ok((self.node(&arm.condition)?, self.node(&arm.result)?)))
                    .collect::<Result<_>>()?;
                let otherwise = self.boxed(else_result.as_deref())?;
                let place = case_token.0.span.start.into();
                Ok(Node { place, form: Form::Case { subject, arms, otherwise } })
            }
            Expr::Substring { expr, substring_from: None, substring_for: Some(length), .. } => {
                self.call("left", [&**expr, length])
            }
            Expr::Substring { expr, substring_from: from, substring_for: length, .. } => self.call(
                "substr",
                [&**expr].into_iter().chain(from.as_deref()).chain(length.as_deref()),
            ),
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let what = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, [&**expr].into_iter().chain(what))
            }
            Expr::Position { expr, r#in } => self.call("locate", [&**expr, r#in]),
            Expr::Extract { field, expr, .. } => self.call(self.unit(field)?, [&**expr]),
            Expr::Ceil { expr, field } if is_plain(field) => self.call("ceil", [&**expr]),
            Expr::Floor { expr, field } if is_plain(field) => self.call("floor", [&**expr]),
            Expr::Interval(_) => Err(self.unsupported("an INTERVAL that is not added to a time")),
            Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } | Expr::Array(_) => {
                Err(self.unsupported("an array or map").hint("use split_part or get_json_object"))
            }
            predicate => self.predicate(predicate),
        }
    }

    fn predicate(&mut self, expr: &Expr) -> Result<Node> {
        let (name, negated, operands): (_, _, Vec<&Expr>) = match expr {
            Expr::IsNull(it) | Expr::IsUnknown(it) => ("isnull", false, vec![it]),
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => ("isnotnull", false, vec![it]),
            Expr::IsTrue(it) => ("is_true", false, vec![it]),
            Expr::IsNotTrue(it) => ("is_true", true, vec![it]),
            Expr::IsFalse(it) => ("is_false", false, vec![it]),
            Expr::IsNotFalse(it) => ("is_false", true, vec![it]),
            Expr::IsDistinctFrom(left, right) => ("<=>", true, vec![left, right]),
            Expr::IsNotDistinctFrom(left, right) => ("<=>", false, vec![left, right]),
            Expr::Between { expr, negated, low, high } => {
                ("between", *negated, vec![expr, low, high])
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                ("in", *negated, [&**expr].into_iter().chain(list).collect())
            }
            Expr::RLike { negated, expr, pattern, .. } => ("rlike", *negated, vec![expr, pattern]),
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let name = if matches!(expr, Expr::Like { .. }) { "like" } else { "ilike" };
                let operands = [&**text, pattern].into_iter().chain(escape_char.as_deref());
                (name, *negated, operands.collect())
            }
            _ => return Err(self.unsupported("this kind of expression")),
        };
        Ok(negate(negated, self.call(name, operands)?))
    }

    fn column(&mut self, parts: &[Ident]) -> Result<Node> {
        let names = parts.iter().map(|part| plain_name(part, self.near));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        self.near = names.first().map_or(self.near, |first| first.place);
        let table = (names.len() > 1).then(|| names.remove(0).text);
        let name = names.into_iter().map(|name| name.text).collect::<Vec<_>>().join("_");
        Ok(Node { place: self.near, form: Form::Column { table, name } })
    }

    fn literal(&mut self, literal: &ValueWithSpan) -> Result<Node> {
        self.near = literal.span.start.into();
        let text = |written, quote| Form::Text {
            text: unescape(written, quote),
            double_quoted: quote == '"',
        };
        let form = match &literal.value {
            Value::Null => Form::Null,
            Value::Boolean(value) => Form::Boolean(*value),
            Value::Number(digits, long) => Form::Number { digits: digits.clone(), long: *long },
            Value::SingleQuotedString(written) => text(written, '\''),
            Value::DoubleQuotedString(written) => text(written, '"'),
            _ => return Err(self.unsupported("this kind of literal")),
        };
        Ok(Node { place: self.near, form })
    }

    fn binary(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Node> {
        use BinaryOperator as Op;
        match (operator, left, right) {
            (Op::And | Op::Or | Op::StringConcat, ..) => self.chain(left, operator, right),
            (Op::Plus, time, Expr::Interval(span)) | (Op::Plus, Expr::Interval(span), time) => {
                self.shifted(time, span, false)
            }
            (Op::Minus, time, Expr::Interval(span)) => self.shifted(time, span, true),
            (Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::Custom(_), ..)
            | (Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::Spaceship, ..) => {
                self.call(&operator.to_string(), [left, right])
            }
            _ => {
                self.node(left)?;
                Err(self.unsupported("the operator that follows"))
            }
        }
    }

    /// `a OR b OR c` is one level deep, however long.
    fn chain(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Node> {
        let (mut first, mut others) = (left, vec![right]);
        while let Expr::BinaryOp { left, op, right } = first
            && op == operator
        {
            others.push(right);
            first = left;
        }
        let operands = self.nodes([first].into_iter().chain(others.into_iter().rev()))?;
        let place = operands[0].place;
        Ok(match operator {
            BinaryOperator::And => Node { place, form: Form::And(operands) },
            BinaryOperator::Or => Node { place, form: Form::Or(operands) },
            _ => call(place, "concat", operands),
        })
    }

    fn shifted(&mut self, time: &Expr, span: &ast::Interval, back: bool) -> Result<Node> {
        let (time, mut amount) = (self.node(time)?, self.node(&span.value)?);
        let (Some(field), None) = (&span.leading_field, &span.last_field) else {
            return Err(self.unsupported("an INTERVAL of several units"));
        };
        let form = Form::Text { text: self.unit(field)?.to_owned(), double_quoted: false };
        if back {
            amount = call(amount.place, "negative", vec![amount]);
        }
        Ok(call(time.place, "interval", vec![time, amount, Node { place: self.near, form }]))
    }

    fn unit(&self, field: &DateTimeField) -> Result<&'static str> {
        use DateTimeField as Unit;
        Ok(match field {
            Unit::Year | Unit::Years => "year",
            Unit::Month | Unit::Months => "month",
            Unit::Day | Unit::Days => "day",
            Unit::Hour | Unit::Hours => "hour",
            Unit::Minute | Unit::Minutes => "minute",
            Unit::Second | Unit::Seconds => "second",
            _ => {
                let hint = "use YEAR, MONTH, DAY, HOUR, MINUTE or SECOND";
                return Err(self.unsupported("this unit").hint(hint));
            }
        })
    }

    fn function(&mut self, function: &ast::Function) -> Result<Node> {
        let [ast::ObjectNamePart::Identifier(name)] = function.name.0.as_slice() else {
            return Err(self.unsupported("a function with a dot in its name"));
        };
        let Name { place, text: name } = plain_name(name, self.near)?;
        self.near = place;
        let among = |names: &str| names.split(' ').any(|known| known == name);
        if function.over.is_some() || among(WINDOWS) {
            return Err(place.refuse("window functions are"));
        }
        if among(AGGREGATES) {
            return Err(place.refuse(format_args!("aggregates, such as `{name}`, are")));
        }
        let plain = function.filter.is_none()
            && function.within_group.is_empty()
            && function.null_treatment.is_none()
            && matches!(function.parameters, FunctionArguments::None);
        let arguments = match &function.args {
            FunctionArguments::None if plain => &[][..],
            FunctionArguments::List(list)
                if plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
            {
                &list.args
            }
            _ => return Err(place.refuse("aggregates are")),
        };
        let arguments = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.node(expr),
            _ => Err(self.unsupported("a named argument, or * as an argument,")),
        });
        Ok(call(place, &name, arguments.collect::<Result<_>>()?))
    }
}

fn is_plain(field: &CeilFloorKind) -> bool {
    matches!(field, CeilFloorKind::DateTimeField(DateTimeField::NoDateTime))
}

fn cast(value: Node, to: &DataType, or_null: bool) -> Result<Node> {
    let place = value.place;
    let to = match to {
        DataType::Varchar(None) | DataType::Text => ColumnType::String,
        DataType::Bool => ColumnType::Boolean,
        DataType::Real => ColumnType::Float,
        other => other.to_string().parse().map_err(|error: Error| Error {
            hint: error.hint,
            ..place.error("this value is cast to an unknown type")
        })?,
    };
    Ok(Node { place, form: Form::Cast { value: Box::new(value), to, or_null } })
}
