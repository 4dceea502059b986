//! Typed expressions, and how they run on a batch.
//!
//! Every expression gives a value for each row of the batch, but is told which rows are wanted.
//! Kernels that work row by row skip the others, so a branch that is not taken neither fails nor
//! costs time, and no column is copied to get that.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_select::interleave::interleave;

use super::call::{Call, Computed, Failure, Kernel, Miss, Values, filled};
use super::place::Place;
use crate::model::{ColumnType, Result};

pub struct Expr {
    pub place: Place,
    /// `None` for a bare NULL, until its use gives it a type.
    pub kind: Option<ColumnType>,
    pub form: Form,
}

pub enum Form {
    Column(usize),
    Constant(ArrayRef),
    Call(Kernel, Vec<Expr>),
    /// AND is decided by a false operand, OR by a true one.
    Logic {
        decided_by: bool,
        operands: Vec<Expr>,
    },
    /// The result of the first arm that holds, else null.
    Choice {
        subject: Option<Box<Expr>>,
        arms: Vec<Arm>,
    },
    /// The subject of the nearest `Choice` that has one.
    Subject,
}

pub struct Arm {
    /// Without one, the arm holds where its result is not null.
    pub condition: Option<Expr>,
    pub result: Expr,
}

impl Expr {
    pub fn constant(place: Place, kind: ColumnType, value: ArrayRef) -> Self {
        Self { place, kind: Some(kind), form: Form::Constant(value) }
    }

    pub fn null(place: Place, kind: Option<ColumnType>) -> Self {
        let value = new_null_array(&kind.unwrap_or(ColumnType::String).arrow(), 1);
        Self { place, kind, form: Form::Constant(value) }
    }

    /// Runs the kernel now if its arguments are constants.
    pub fn call(
        place: Place,
        kind: ColumnType,
        arguments: Vec<Self>,
        kernel: impl Fn(&mut Call) -> Computed + Send + Sync + 'static,
    ) -> Result<Self> {
        Self { place, kind: Some(kind), form: Form::Call(Box::new(kernel), arguments) }.folded()
    }

    pub fn folded(self) -> Result<Self> {
        let operands = self.operands();
        if operands.is_empty() || operands.iter().any(|operand| operand.as_constant().is_none()) {
            return Ok(self);
        }
        let mut batch = Batch::new(&[], 1);
        let value = batch.evaluate(&self, &filled(true, 1)).array;
        match batch.failures.first() {
            Some(failure) => Err(failure.place.error(failure.reason)),
            None => Ok(Self { form: Form::Constant(value), ..self }),
        }
    }

    /// A bare NULL that nothing has typed is a string.
    pub fn kind(&self) -> ColumnType {
        self.kind.unwrap_or(ColumnType::String)
    }

    pub fn as_constant(&self) -> Option<Values> {
        match &self.form {
            Form::Constant(value) => Some(Values { array: value.clone(), constant: true }),
            _ => None,
        }
    }

    fn operands(&self) -> Vec<&Self> {
        match &self.form {
            Form::Column(_) | Form::Constant(_) | Form::Subject => Vec::new(),
            Form::Call(_, operands) | Form::Logic { operands, .. } => operands.iter().collect(),
            Form::Choice { subject, arms } => {
                let arms = arms.iter().flat_map(|arm| arm.condition.iter().chain([&arm.result]));
                subject.as_deref().into_iter().chain(arms).collect()
            }
        }
    }

    pub fn mark_columns(&self, read: &mut [bool]) {
        if let Form::Column(index) = self.form {
            read[index] = true;
        }
        self.operands().iter().for_each(|operand| operand.mark_columns(read));
    }
}

pub struct Batch<'a> {
    columns: &'a [ArrayRef],
    rows: usize,
    subjects: Vec<Values>,
    pub failures: Vec<Failure>,
}

impl<'a> Batch<'a> {
    pub fn new(columns: &'a [ArrayRef], rows: usize) -> Self {
        Self { columns, rows, subjects: Vec::new(), failures: Vec::new() }
    }

    /// Like `evaluate`, with a constant repeated for each row.
    pub fn column(&mut self, expr: &Expr) -> ArrayRef {
        let all = filled(true, self.rows);
        let values = self.evaluate(expr, &all);
        if !values.constant {
            return values.array;
        }
        self.run(expr, &[values], &all, &|call| pick(call, &vec![0; call.rows()])).array
    }

    pub fn evaluate(&mut self, expr: &Expr, wanted: &BooleanBuffer) -> Values {
        match &expr.form {
            Form::Column(index) => Values { array: self.columns[*index].clone(), constant: false },
            Form::Constant(value) => Values { array: value.clone(), constant: true },
            Form::Subject => self.subjects[self.subjects.len() - 1].clone(),
            Form::Call(kernel, arguments) => {
                let values: Vec<_> = arguments.iter().map(|it| self.evaluate(it, wanted)).collect();
                self.run(expr, &values, wanted, kernel)
            }
            Form::Logic { decided_by, operands } => self.logic(*decided_by, operands, wanted),
            Form::Choice { subject: None, arms } => self.choose(expr, arms, wanted),
            Form::Choice { subject: Some(subject), arms } => {
                let subject = self.evaluate(subject, wanted);
                self.subjects.push(subject);
                let chosen = self.choose(expr, arms, wanted);
                self.subjects.pop();
                chosen
            }
        }
    }

    /// The rows that are not among the failures from `first` on.
    pub fn sound_since(&self, first: usize) -> BooleanBuffer {
        let mut sound = BooleanBufferBuilder::new(self.rows);
        sound.append_n(self.rows, true);
        self.failures[first..].iter().for_each(|it| sound.set_bit(it.row as usize, false));
        sound.finish()
    }

    fn run(
        &mut self,
        expr: &Expr,
        arguments: &[Values],
        wanted: &BooleanBuffer,
        kernel: &dyn Fn(&mut Call) -> Computed,
    ) -> Values {
        let (kind, failures) = (expr.kind(), &mut self.failures);
        let mut call =
            Call { arguments, wanted: wanted.clone(), kind, place: expr.place, failures };
        // Arrow's own message may quote an operand.
        let array = kernel(&mut call).unwrap_or_else(|_| {
            wanted.set_indices().for_each(|row| call.fail(row, "the value cannot be computed"));
            new_null_array(&kind.arrow(), wanted.len())
        });
        // Arrow's kernels give one value for operands that are all constant.
        Values { constant: array.len() != self.rows, array }
    }

    /// A row that one operand decides does not fail in another, whatever their order.
    fn logic(&mut self, decided_by: bool, operands: &[Expr], wanted: &BooleanBuffer) -> Values {
        let first_failure = self.failures.len();
        let (mut open, mut known) = (wanted.clone(), filled(true, self.rows));
        for operand in operands {
            let before = self.failures.len();
            let values = self.evaluate(operand, &open);
            let mut decided = values.rows_that_are(decided_by, self.rows);
            if self.failures.len() > before {
                decided = &decided & &self.sound_since(before);
            }
            known = &known & &values.valid(self.rows);
            open = &open & &!&decided;
        }
        let failures = self.failures.split_off(first_failure);
        self.failures.extend(failures.into_iter().filter(|it| open.value(it.row as usize)));
        let decided = !&open;
        let nulls = NullBuffer::new(&decided | &known);
        let array = BooleanArray::new(if decided_by { decided } else { open }, Some(nulls));
        Values { array: Arc::new(array), constant: false }
    }

    fn choose(&mut self, expr: &Expr, arms: &[Arm], wanted: &BooleanBuffer) -> Values {
        let null = new_null_array(&expr.kind().arrow(), 1);
        let mut results = vec![Values { array: null, constant: true }];
        let (mut open, mut choices) = (wanted.clone(), vec![0; self.rows]);
        for arm in arms {
            let mut taken = open.clone();
            if let Some(condition) = &arm.condition {
                taken = &taken & &self.evaluate(condition, &open).rows_that_are(true, self.rows);
            }
            if taken.count_set_bits() == 0 {
                continue;
            }
            let result = self.evaluate(&arm.result, &taken);
            if arm.condition.is_none() {
                taken = &taken & &result.valid(self.rows);
            }
            taken.set_indices().for_each(|row| choices[row] = results.len());
            results.push(result);
            open = &open & &!&taken;
        }
        self.run(expr, &results, wanted, &|call| pick(call, &choices))
    }
}

/// Takes each row's value from the argument that `choices` names.
pub fn pick(call: &mut Call, choices: &[usize]) -> Computed {
    let sources = call.arguments;
    if call.kind.arrow().is_primitive() || call.kind == ColumnType::Boolean {
        let arrays: Vec<_> = sources.iter().map(|source| source.array.as_ref()).collect();
        let cell = |(row, &choice): (usize, &usize)| (choice, sources[choice].index(row));
        return interleave(&arrays, &choices.iter().enumerate().map(cell).collect::<Vec<_>>());
    }
    let readers: Vec<_> = sources.iter().map(|it| (it.array.nulls(), it.bytes())).collect();
    call.strings_despite_nulls(|row, out| {
        let (nulls, bytes) = readers[choices[row]];
        if nulls.is_some_and(|nulls| nulls.is_null(sources[choices[row]].index(row))) {
            return Err(Miss::Null);
        }
        out.push(bytes(row))
    })
}
