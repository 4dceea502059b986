//! AND, OR, CASE and their kin: all that leaves some of its operands unevaluated.

use std::sync::Arc;

use arrow_array::BooleanArray;
use jiff::tz::TimeZone;

use super::{Parameter, Site, compare};
use crate::model::{ColumnType, Result};
use crate::sql::cast::coerce;
use crate::sql::expr::{Arm, Expr, Form};
use crate::sql::place::Place;
use crate::sql::types::common;

pub fn boolean(place: Place, value: bool) -> Expr {
    Expr::constant(place, ColumnType::Boolean, Arc::new(BooleanArray::from(vec![value])))
}

pub fn logic(place: Place, decided_by: bool, operands: Vec<Expr>, zone: &TimeZone) -> Result<Expr> {
    let operands = operands.into_iter().map(|operand| Parameter::Condition.accept(operand, zone));
    let form = Form::Logic { decided_by, operands: operands.collect::<Result<_>>()? };
    Expr { place, kind: Some(ColumnType::Boolean), form }.folded()
}

/// For WHERE and WHEN, where null counts as false: then a null operand decides an AND too.
pub fn condition(test: Expr, zone: &TimeZone) -> Result<Expr> {
    let test = Parameter::Condition.accept(test, zone)?;
    let Form::Logic { decided_by, operands } = test.form else {
        return Expr::call(test.place, ColumnType::Boolean, vec![test], compare::is::<true>);
    };
    let operands = operands.into_iter().map(|operand| condition(operand, zone));
    logic(test.place, decided_by, operands.collect::<Result<_>>()?, zone)
}

pub fn case(
    place: Place,
    subject: Option<Expr>,
    tests_and_results: Vec<(Expr, Expr)>,
    otherwise: Option<Expr>,
    zone: &TimeZone,
) -> Result<Expr> {
    let mut arms = Vec::new();
    for (mut test, result) in tests_and_results {
        if let Some(subject) = &subject {
            let place = test.place;
            let arguments = vec![reference(subject), test];
            test = compare::comparison(Site { place, name: "=", arguments, zone })?;
        }
        arms.push(Arm { condition: Some(condition(test, zone)?), result });
    }
    arms.extend(otherwise.map(|result| Arm { condition: None, result }));
    choice(place, subject, arms, zone)
}

/// Uses a subject again without evaluating it again.
fn reference(subject: &Expr) -> Expr {
    let form = subject.as_constant().map_or(Form::Subject, |value| Form::Constant(value.array));
    Expr { place: subject.place, kind: subject.kind, form }
}

fn choice(place: Place, subject: Option<Expr>, arms: Vec<Arm>, zone: &TimeZone) -> Result<Expr> {
    let Some(kind) = compare::meeting_type(arms.iter().map(|arm| &arm.result), common)? else {
        return Ok(Expr::null(place, None));
    };
    let convert = |arm: Arm| Ok(Arm { result: coerce(arm.result, kind, zone)?, ..arm });
    let arms = arms.into_iter().map(convert).collect::<Result<_>>()?;
    Expr { place, kind: Some(kind), form: Form::Choice { subject: subject.map(Box::new), arms } }
        .folded()
}

pub(super) fn coalesce(site: Site) -> Result<Expr> {
    let arms = site.arguments.into_iter().map(|result| Arm { condition: None, result });
    choice(site.place, None, arms.collect(), site.zone)
}

pub(super) fn if_else(mut site: Site) -> Result<Expr> {
    let arm = (site.arguments.remove(0), site.arguments.remove(0));
    case(site.place, None, vec![arm], site.arguments.pop(), site.zone)
}

pub(super) fn nullif(mut site: Site) -> Result<Expr> {
    let (value, unwanted) = (site.arguments.remove(0), site.arguments.remove(0));
    let (arm, otherwise) = ((unwanted, Expr::null(site.place, None)), reference(&value));
    case(site.place, Some(value), vec![arm], Some(otherwise), site.zone)
}
