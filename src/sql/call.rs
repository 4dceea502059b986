//! What a kernel is handed, and the loops that build its result without allocating per row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Datum, PrimitiveArray,
    StringArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;

use super::place::Place;
use crate::model::{ColumnType, Micros, RECORD_BYTES_MAX};

/// Bounds the memory that one expression can take for one batch.
const COLUMN_BYTES_MAX: usize = 4 * RECORD_BYTES_MAX;
const TOO_LONG: &str = "the result is too long";

pub type Computed = Result<ArrayRef, ArrowError>;
pub type Kernel = Box<dyn Fn(&mut Call) -> Computed + Send + Sync>;

/// Why a row has no value.
#[derive(Clone, Copy)]
pub enum Miss {
    Null,
    /// The reason is static, so that it cannot hold a value that the query masks.
    Fail(&'static str),
}

pub type Outcome<T = ()> = Result<T, Miss>;

pub struct Failure {
    pub row: u32,
    pub place: Place,
    pub reason: &'static str,
}

/// A value for each row, or one constant for all.
#[derive(Clone)]
pub struct Values {
    pub array: ArrayRef,
    pub constant: bool,
}

impl Values {
    pub fn index(&self, row: usize) -> usize {
        if self.constant { 0 } else { row }
    }

    /// Spreads bits that describe `array` over all the rows.
    pub fn spread(&self, bits: &BooleanBuffer, rows: usize) -> BooleanBuffer {
        if self.constant { filled(bits.value(0), rows) } else { bits.clone() }
    }

    pub fn valid(&self, rows: usize) -> BooleanBuffer {
        match self.array.nulls() {
            Some(nulls) => self.spread(nulls.inner(), rows),
            None => filled(true, rows),
        }
    }

    /// The rows in which a boolean is `wanted`, and so not null.
    pub fn rows_that_are(&self, wanted: bool, rows: usize) -> BooleanBuffer {
        let bits = self.spread(self.array.as_boolean().values(), rows);
        &(if wanted { bits } else { !&bits }) & &self.valid(rows)
    }

    pub fn text<'a>(&'a self) -> impl Fn(usize) -> &'a str + Copy {
        let array = self.array.as_string::<i32>();
        move |row| array.value(self.index(row))
    }

    /// Of a string or a binary.
    pub fn bytes<'a>(&'a self) -> impl Fn(usize) -> &'a [u8] + Copy {
        let text = self.array.as_string_opt::<i32>();
        move |row| match text {
            Some(text) => text.value(self.index(row)).as_bytes(),
            None => self.array.as_binary::<i32>().value(self.index(row)),
        }
    }

    pub fn primitive<T: ArrowPrimitiveType>(&self) -> impl Fn(usize) -> T::Native + Copy {
        let values: &[T::Native] = self.array.as_primitive::<T>().values();
        move |row| values[self.index(row)]
    }

    pub fn integer(&self) -> impl Fn(usize) -> i64 + Copy {
        self.primitive::<Int64Type>()
    }

    pub fn double(&self) -> impl Fn(usize) -> f64 + Copy {
        self.primitive::<Float64Type>()
    }

    pub fn time(&self) -> impl Fn(usize) -> Micros + Copy {
        self.primitive::<TimestampMicrosecondType>()
    }
}

impl Datum for Values {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.constant)
    }
}

pub fn filled(bit: bool, rows: usize) -> BooleanBuffer {
    if bit { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

/// The string that is being built for one row.
pub struct Out {
    pub bytes: Vec<u8>,
    end_max: usize,
}

impl Out {
    pub fn push(&mut self, text: impl AsRef<[u8]>) -> Outcome {
        let text = text.as_ref();
        if self.bytes.len() + text.len() > self.end_max {
            return Err(Miss::Fail(TOO_LONG));
        }
        self.bytes.extend_from_slice(text);
        Ok(())
    }

    pub fn push_char(&mut self, c: char) -> Outcome {
        self.push(c.encode_utf8(&mut [0; 4]))
    }
}

pub struct Call<'a> {
    pub arguments: &'a [Values],
    /// The rows whose result matters. The others may get any value, but must not fail.
    pub wanted: BooleanBuffer,
    pub kind: ColumnType,
    pub place: Place,
    pub failures: &'a mut Vec<Failure>,
}

impl Call<'_> {
    pub fn rows(&self) -> usize {
        self.wanted.len()
    }

    /// Makes the result null wherever one of the first `count` arguments is.
    pub fn skip_nulls_of(&mut self, count: usize) {
        for argument in self.arguments.iter().take(count).filter(|it| it.array.null_count() > 0) {
            self.wanted = &self.wanted & &argument.valid(self.rows());
        }
    }

    pub fn fail(&mut self, row: usize, reason: &'static str) {
        self.failures.push(Failure { row: row as u32, place: self.place, reason });
    }

    /// Visits the wanted rows, and returns which of them got a value.
    fn each(&mut self, mut visit: impl FnMut(usize) -> Outcome) -> Option<NullBuffer> {
        let wanted = self.wanted.clone();
        let mut valid = BooleanBufferBuilder::new(wanted.len());
        valid.append_buffer(&wanted);
        for row in wanted.set_indices() {
            if let Err(miss) = visit(row) {
                valid.set_bit(row, false);
                if let Miss::Fail(reason) = miss {
                    self.fail(row, reason);
                }
            }
        }
        Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0)
    }

    /// Builds numbers, dates or timestamps. This and the next two give null for a null argument.
    pub fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        mut value: impl FnMut(usize) -> Outcome<T::Native>,
    ) -> Computed {
        self.skip_nulls_of(usize::MAX);
        let mut values = vec![T::Native::default(); self.rows()];
        let nulls = self.each(|row| value(row).map(|value| values[row] = value));
        let array = PrimitiveArray::<T>::try_new(values.into(), nulls)?;
        Ok(Arc::new(array.with_data_type(self.kind.arrow())))
    }

    pub fn booleans(&mut self, mut value: impl FnMut(usize) -> Outcome<bool>) -> Computed {
        self.skip_nulls_of(usize::MAX);
        let mut values = BooleanBufferBuilder::new(self.rows());
        values.append_n(self.rows(), false);
        let nulls = self.each(|row| value(row).map(|value| values.set_bit(row, value)));
        Ok(Arc::new(BooleanArray::new(values.finish(), nulls)))
    }

    pub fn strings(&mut self, write: impl FnMut(usize, &mut Out) -> Outcome) -> Computed {
        self.skip_nulls_of(usize::MAX);
        self.strings_despite_nulls(write)
    }

    pub fn strings_despite_nulls(
        &mut self,
        mut write: impl FnMut(usize, &mut Out) -> Outcome,
    ) -> Computed {
        let mut out = Out { bytes: Vec::with_capacity(self.rows() * 8), end_max: 0 };
        let mut offsets = Vec::with_capacity(self.rows() + 1);
        let nulls = self.each(|row| {
            let start = out.bytes.len();
            offsets.resize(row + 1, start as i32);
            out.end_max = COLUMN_BYTES_MAX.min(start + RECORD_BYTES_MAX);
            // The empty push checks the bound for kernels that write to `bytes` directly.
            write(row, &mut out).and_then(|()| out.push("")).inspect_err(|_| {
                out.bytes.truncate(start);
            })
        });
        offsets.resize(self.rows() + 1, out.bytes.len() as i32);
        let (offsets, bytes) = (OffsetBuffer::new(offsets.into()), out.bytes.into());
        Ok(match self.kind {
            ColumnType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
            _ => Arc::new(StringArray::try_new(offsets, bytes, nulls)?),
        })
    }
}
