//! Builds one column of a batch from the cells of a text file.

use arrow_array::ArrayRef;
use cofferdam_core::types::{Cell, Layout, excerpt};
use cofferdam_core::{Builder, Column, Field, Type, to_arrow};

use super::block::Misfits;
use super::guess::Guess;
use super::sparse::spread;
use crate::files::hint::types_setting;

#[derive(Clone, Debug)]
pub(super) struct TextColumn {
    pub field: Field,
    /// Which of the table's columns it holds. Two may hold the same, one of them as text.
    pub origin: usize,
    /// What the sample showed, if the type rests on that.
    pub guess: Option<Guess>,
    /// It is a string for want of any sampled value, and a number must not pass for text.
    pub refuses_numbers: bool,
}

/// One column's cells in a block.
pub(super) trait Cells: Copy {
    fn get(&self, row: usize) -> Cell;

    /// At least the length of the cell's value.
    fn length(&self, row: usize) -> usize;

    /// Appends any cell, however it is spelled, or says why it cannot.
    fn push(self, row: usize, builder: &mut Builder, scratch: &mut String) -> Result<(), String>;
}

impl TextColumn {
    /// A cell that cannot be read is NULL here, and its row is among `misfits`.
    #[inline(never)]
    pub fn build(&self, text: &str, rows: usize, cells: impl Cells, misfits: &mut Misfits) -> ArrayRef {
        let ty = &self.field.ty;
        // Adding up every length would cost more than an estimate does when it falls short.
        let measured = (0..rows).step_by(rows / 128 + 1);
        let bytes = match ty.layout() {
            Layout::Bytes => measured.map(|row| cells.length(row)).sum::<usize>() * (rows / 128 + 1),
            _ => 0,
        };
        let bytes = (bytes + bytes / 8 + 64).min(text.len() + 32);
        let mut builder = Builder::with_capacity(ty, rows, bytes);
        let mut scratch = String::new();
        loop {
            builder.extend_plain(
                text,
                rows,
                #[inline(always)]
                move |row| cells.get(row),
            );
            let row = builder.len();
            if row == rows {
                let column = builder.finish();
                if self.refuses_numbers {
                    self.refuse_numbers(&column, misfits);
                }
                return to_arrow(column);
            }
            if let Err(reason) = cells.push(row, &mut builder, &mut scratch) {
                misfits.add(row, format!("column `{}`: {reason}", self.field.name));
                builder.push_null();
            }
        }
    }

    /// Like [`build`](Self::build), where only the rows at `places` have cells.
    pub fn build_sparse(
        &self,
        text: &str,
        rows: usize,
        places: &[u32],
        cells: impl Cells,
        misfits: &mut Misfits,
    ) -> ArrayRef {
        let mut own = Misfits::default();
        let values = self.build(text, places.len(), cells, &mut own);
        own.reasons().for_each(|(at, reason)| misfits.add(places[at] as usize, std::mem::take(reason)));
        spread(values, places, rows)
    }

    fn refuse_numbers(&self, column: &Column, misfits: &mut Misfits) {
        for row in (0..column.len()).filter(|row| !column.is_null(*row)) {
            if let late @ Guess::Number(_) = Guess::of_text(column.str(row))
                && let Some(ty) = late.ty()
            {
                let (name, value) = (&self.field.name, excerpt(column.str(row)));
                let (number, text) = (types_setting(name, &ty), types_setting(name, &Type::String));
                let why =
                    format!("{value} may be a number or text, as the first rows have no value; set {number} or {text}");
                misfits.add(row, format!("column `{name}`: {why}"));
            }
        }
    }

    /// Says that `value` breaks the guess, and which type would hold both it and the sample.
    pub fn broken_guess(&self, value: &str, both: Guess, widest: Type) -> String {
        let Field { name, ty, .. } = &self.field;
        let wider = both.ty().filter(|wider| wider != ty).unwrap_or(widest);
        let (value, setting) = (excerpt(value), types_setting(name, &wider));
        format!("{value} does not fit {ty}, the type guessed from the first rows; set {setting}")
    }
}
