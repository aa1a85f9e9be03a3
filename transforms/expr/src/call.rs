//! One call of a function or operator: how it is planned, and the loops that its kernel runs in.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use cofferdam_sdk::types::{I256, Misfit, excerpt};
use cofferdam_sdk::{Builder, Type, Value};

use crate::calendar::interval;
use crate::exact;
use crate::term::{Form, Frame, Planned, Term};
use crate::vector::{Data, Texts, Vector};

/// Why a row has no value.
pub enum Fault {
    Null,
    Error(Cow<'static, str>),
}

impl From<&'static str> for Fault {
    fn from(reason: &'static str) -> Self {
        Self::Error(reason.into())
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Error(reason.into())
    }
}

impl From<Misfit> for Fault {
    fn from(misfit: Misfit) -> Self {
        misfit.to_string().into()
    }
}

pub type Outcome<T> = Result<T, Fault>;

#[cold]
pub fn out_of_range(ty: &Type) -> Fault {
    format!("the result is out of range for {}", crate::typing::name(ty)).into()
}

/// A call in the making.
pub struct Site {
    pub name: &'static str,
    pub args: Vec<Term>,
    /// Whether a NULL argument makes the result NULL without asking the kernel.
    pub strict: bool,
}

/// A planned call.
pub struct Function {
    pub name: &'static str,
    pub args: Vec<Term>,
    strict: bool,
    ty: Type,
    kernel: Box<dyn Fn(&mut Call) -> Data>,
}

impl Site {
    pub fn new(name: &'static str, args: impl Into<Vec<Term>>) -> Self {
        Self { name, args: args.into(), strict: true }
    }

    pub fn seeing_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn types(&self) -> Vec<Type> {
        self.args.iter().map(|arg| arg.ty.clone()).collect()
    }

    /// Completes the call. If its arguments are constant, it is computed now.
    pub fn call(self, ty: Type, kernel: impl Fn(&mut Call) -> Data + 'static) -> Planned {
        Ok(self.complete(ty, Box::new(kernel)))
    }

    fn complete(self, ty: Type, kernel: Box<dyn Fn(&mut Call) -> Data>) -> Term {
        if let Some(failed) = self.args.iter().find(|arg| matches!(*arg.form, Form::Failed(_))) {
            return failed.clone().retyped(ty);
        }
        let function = Function { name: self.name, args: self.args, strict: self.strict, ty: ty.clone(), kernel };
        if function.args.iter().any(|arg| arg.constant().is_none()) {
            return Term::new(ty, Form::Call(function));
        }
        let mut frame = Frame::new(0);
        let vector = function.evaluate(&mut frame, &[false]);
        Term::new(ty, frame.faults.pop().map_or(Form::Constant(vector), |(_, reason)| Form::Failed(reason)))
    }

    /// Compiles the string arguments at `positions`, leaving out those that were not given.
    pub fn setting<T>(&self, positions: &[usize], compile: fn(&[&str]) -> Planned<T>) -> Planned<Setting<T>> {
        let positions: Vec<usize> = positions.iter().copied().filter(|at| *at < self.args.len()).collect();
        let texts: Option<Vec<_>> = positions.iter().map(|at| self.args[*at].known_text()).collect();
        let fixed = texts.map(|texts| compile(&texts)).transpose()?.map(Rc::new);
        Ok(Setting { positions, compile, fixed, recent: RefCell::default() })
    }
}

/// A pattern, path or zone: compiled at plan time if it is constant, else when a row brings it.
pub struct Setting<T> {
    positions: Vec<usize>,
    compile: fn(&[&str]) -> Planned<T>,
    pub fixed: Option<Rc<T>>,
    recent: RefCell<BTreeMap<Vec<String>, Rc<T>>>,
}

impl<T> Setting<T> {
    const KEPT: usize = 128;

    #[inline(always)]
    pub fn get(&self, row: Row) -> Outcome<Rc<T>> {
        self.fixed.clone().map_or_else(|| self.look_up(row), Ok)
    }

    fn look_up(&self, row: Row) -> Outcome<Rc<T>> {
        let texts: Vec<_> = self.positions.iter().map(|at| row.str(*at)).collect();
        let key: Vec<_> = texts.iter().map(|text| (*text).to_owned()).collect();
        let mut recent = self.recent.borrow_mut();
        if let Some(found) = recent.get(&key) {
            return Ok(found.clone());
        }
        if recent.len() >= Self::KEPT {
            recent.clear();
        }
        Ok(recent.entry(key).or_insert(Rc::new((self.compile)(&texts)?)).clone())
    }
}

impl Function {
    pub fn evaluate(&self, frame: &mut Frame, idle: &[bool]) -> Vector {
        let args: Vec<_> = self.args.iter().map(|arg| arg.evaluate(frame, idle)).collect();
        let mut call = Call { args: &args, ty: &self.ty, nulls: idle.to_vec(), faults: Vec::new() };
        for arg in args.iter().filter(|_| self.strict) {
            call.nulls.iter_mut().zip(&arg.nulls).for_each(|(null, arg)| *null |= arg);
        }
        let data = (self.kernel)(&mut call);
        for (row, reason) in call.faults {
            frame.faults.push((row, format!("{}: {reason}", self.describe(&args, row))));
        }
        Vector { data, nulls: call.nulls }
    }

    /// The call with the values of one row in place of its arguments.
    #[cold]
    fn describe(&self, args: &[Rc<Vector>], row: usize) -> String {
        let values = self.args.iter().zip(args).map(|(term, vector)| match vector.value(&term.ty, row) {
            Value::Null => "NULL".into(),
            _ if interval::has_months(&term.ty) => interval::describe(vector.exact(row)),
            value if term.ty.is_number() => value.to_string(),
            value => excerpt(&value.to_string()),
        });
        match values.collect::<Vec<_>>().as_slice() {
            [left, right] if !self.name.starts_with(char::is_alphabetic) => format!("{left} {} {right}", self.name),
            values => format!("{}({})", self.name, values.join(", ")),
        }
    }
}

/// What a kernel is given for one batch.
pub struct Call<'a> {
    pub args: &'a [Rc<Vector>],
    pub ty: &'a Type,
    /// The rows that need no value. A kernel may add to them.
    pub nulls: Vec<bool>,
    pub faults: Vec<(usize, Cow<'static, str>)>,
}

/// The arguments of one row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub args: &'a [Rc<Vector>],
    pub at: usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn int(self, arg: usize) -> i64 {
        self.args[arg].ints()[self.at]
    }

    #[inline(always)]
    pub fn exact(self, arg: usize) -> I256 {
        self.args[arg].exact(self.at)
    }

    #[inline(always)]
    pub fn float(self, arg: usize) -> f64 {
        self.args[arg].floats()[self.at]
    }

    #[inline(always)]
    pub fn str(self, arg: usize) -> &'a str {
        self.args[arg].texts().str(self.at)
    }

    #[inline(always)]
    pub fn bytes(self, arg: usize) -> &'a [u8] {
        self.args[arg].texts().bytes(self.at)
    }

    #[inline(always)]
    pub fn is_null(self, arg: usize) -> bool {
        self.args[arg].nulls[self.at]
    }

    /// `arg` itself, if the call has that many arguments.
    #[inline(always)]
    pub fn given(self, arg: usize) -> Option<usize> {
        (arg < self.args.len()).then_some(arg)
    }
}

impl<'a> Call<'a> {
    #[inline(never)]
    fn fail(&mut self, row: usize, fault: Fault) {
        self.nulls[row] = true;
        if let Fault::Error(reason) = fault {
            self.faults.push((row, reason));
        }
    }

    /// Computes each row that needs a value.
    #[inline(always)]
    pub fn each<T: Copy + Default>(&mut self, mut compute: impl FnMut(Row<'a>) -> Outcome<T>) -> Vec<T> {
        let mut values = vec![T::default(); self.nulls.len()];
        for (at, value) in values.iter_mut().enumerate() {
            if !self.nulls[at] {
                match compute(Row { args: self.args, at }) {
                    Ok(computed) => *value = computed,
                    Err(fault) => self.fail(at, fault),
                }
            }
        }
        values
    }

    pub fn bools(&mut self, compute: impl FnMut(Row<'a>) -> Outcome<bool>) -> Data {
        Data::Bool(self.each(compute))
    }

    pub fn floats(&mut self, compute: impl FnMut(Row<'a>) -> Outcome<f64>) -> Data {
        Data::Float(self.each(compute))
    }

    pub fn ints(&mut self, compute: impl FnMut(Row<'a>) -> Outcome<i64>) -> Data {
        let values = self.each(compute);
        self.in_range(values)
    }

    /// Fails the rows whose value the result's type cannot hold.
    pub fn in_range(&mut self, values: Vec<i64>) -> Data {
        let (min, max) = exact::limits(self.ty);
        let (min, max) = (exact::narrow(min).unwrap_or(i64::MIN), exact::narrow(max).unwrap_or(i64::MAX));
        if values.iter().fold(true, |fits, value| fits & (min <= *value) & (*value <= max)) {
            return Data::Int(values);
        }
        self.exacts(&|row| Ok(values[row.at].into()))
    }

    /// The slow path of exact numbers, which is why it is compiled only once.
    pub fn exacts(&mut self, compute: &dyn Fn(Row<'a>) -> Outcome<I256>) -> Data {
        let (ty, (min, max)) = (self.ty, exact::limits(self.ty));
        Data::exact(self.each(|row| {
            Some(compute(row)?).filter(|value| (min..=max).contains(value)).ok_or_else(|| out_of_range(ty))
        }))
    }

    /// Text that is cut out of the first argument.
    pub fn slices(&mut self, mut cut: impl FnMut(Row<'a>) -> Outcome<&'a str>) -> Data {
        let source = self.args[0].texts();
        let base = source.all().as_ptr().addr();
        let spans = self.each(|row| {
            let piece = cut(row)?;
            let start = if piece.is_empty() { 0 } else { piece.as_ptr().addr() - base };
            Ok([start as u32, (start + piece.len()) as u32])
        });
        Data::Text(Texts { buffer: source.buffer.clone(), spans })
    }

    /// Text or bytes that are written anew.
    pub fn texts(&mut self, mut write: impl FnMut(Row<'a>, &mut Vec<u8>) -> Outcome<()>) -> Data {
        let mut bytes = Vec::with_capacity(self.nulls.len() * 32);
        let mut spans = Vec::with_capacity(self.nulls.len());
        for at in 0..self.nulls.len() {
            let start = bytes.len();
            if !self.nulls[at]
                && let Err(fault) = write(Row { args: self.args, at }, &mut bytes)
            {
                bytes.truncate(start);
                self.fail(at, fault);
            }
            spans.push([start as u32, bytes.len() as u32]);
        }
        Data::Text(Texts::new(self.ty, bytes, spans))
    }

    /// Values of any type, each pushed to a builder.
    pub fn values(&mut self, push: &dyn Fn(Row<'a>, &mut Builder) -> Outcome<()>) -> Data {
        let mut builder = Builder::with_capacity(self.ty, self.nulls.len(), 0);
        for at in 0..self.nulls.len() {
            if self.nulls[at] {
                builder.push_null();
            } else if let Err(fault) = push(Row { args: self.args, at }, &mut builder) {
                builder.push_null();
                self.fail(at, fault);
            }
        }
        let Vector { data, nulls } = Vector::load(builder.finish());
        self.nulls = nulls;
        data
    }
}
