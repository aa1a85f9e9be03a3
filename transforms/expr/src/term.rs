//! Typed expressions and their evaluation.
//!
//! Every term is evaluated for a whole batch, under a mask of *idle* rows: those that a condition
//! has led elsewhere. An idle row raises no error, and its result means nothing.

use std::rc::Rc;

use cofferdam_sdk::{Builder, Type, Value};

use crate::call::Function;
use crate::vector::{Data, Vector, any};

/// The result of planning: a message for the user, or a value.
pub type Planned<T = Term> = Result<T, String>;

#[derive(Clone)]
pub struct Term {
    pub ty: Type,
    /// A quoted literal or NULL. It is a string until its context asks for another type.
    pub untyped: bool,
    /// How deep evaluation recurses.
    pub depth: usize,
    pub form: Rc<Form>,
}

pub enum Form {
    /// One row.
    Constant(Vector),
    /// A constant whose computation failed. That is an error only for rows that reach it.
    Failed(String),
    Slot(usize),
    /// Computes the first term into a slot, which the second may read many times.
    Let(usize, Term, Term),
    Call(Function),
    /// AND if `decisive` is false, OR if it is true.
    Logic {
        decisive: bool,
        operands: Vec<Term>,
    },
    /// The first arm whose condition is true or, if it has none, whose value is not NULL.
    Choice(Vec<(Option<Term>, Term)>),
}

/// The state of one batch.
pub struct Frame {
    pub slots: Vec<Option<Rc<Vector>>>,
    /// Rows that failed, with the reason.
    pub faults: Vec<(usize, String)>,
}

impl Frame {
    pub fn new(slots: usize) -> Self {
        Self { slots: vec![None; slots], faults: Vec::new() }
    }
}

impl Term {
    pub fn new(ty: Type, form: Form) -> Self {
        let below = match &form {
            Form::Constant(_) | Form::Failed(_) | Form::Slot(_) => None,
            Form::Let(_, value, body) => Some(value.depth.max(body.depth)),
            Form::Call(Function { args: terms, .. }) | Form::Logic { operands: terms, .. } => {
                terms.iter().map(|term| term.depth).max()
            }
            Form::Choice(arms) => {
                arms.iter().flat_map(|(when, then)| when.iter().chain([then])).map(|term| term.depth).max()
            }
        };
        Self { ty, untyped: false, depth: below.map_or(0, |depth| depth + 1), form: Rc::new(form) }
    }

    pub fn literal<'a>(ty: Type, value: impl Into<Value<'a>>) -> Planned {
        let mut builder = Builder::new(&ty);
        builder.push(value).map_err(|misfit| misfit.to_string())?;
        Ok(Self::new(ty, Form::Constant(Vector::load(builder.finish()))))
    }

    pub fn quoted(text: Option<&str>) -> Planned {
        Ok(Self { untyped: true, ..Self::literal(Type::String, text)? })
    }

    /// The same stored values, read as another type.
    pub fn retyped(self, ty: Type) -> Self {
        Self { ty, untyped: false, ..self }
    }

    pub fn constant(&self) -> Option<&Vector> {
        if let Form::Constant(vector) = &*self.form { Some(vector) } else { None }
    }

    /// The value of a constant that is not NULL.
    pub fn known(&self) -> Option<&Vector> {
        self.constant().filter(|vector| !vector.nulls[0])
    }

    /// The text of a constant string that is not NULL.
    pub fn known_text(&self) -> Option<&str> {
        self.known().filter(|_| self.ty == Type::String).map(|vector| vector.texts().str(0))
    }

    /// Refuses a term that would fail for every row.
    pub fn sound(self) -> Planned {
        if let Form::Failed(reason) = &*self.form { Err(reason.clone()) } else { Ok(self) }
    }

    /// Joins conditions with OR if `decisive`, else with AND. A chain of them stays flat.
    pub fn logic(decisive: bool, terms: impl IntoIterator<Item = Self>) -> Self {
        let operands = terms.into_iter().flat_map(|term| term.operands(decisive)).collect();
        Self::new(Type::Bool, Form::Logic { decisive, operands })
    }

    pub fn conjuncts(self) -> Vec<Self> {
        self.operands(false)
    }

    fn operands(self, wanted: bool) -> Vec<Self> {
        match &*self.form {
            Form::Logic { decisive, operands } if *decisive == wanted => operands.clone(),
            _ => vec![self],
        }
    }

    pub fn evaluate(&self, frame: &mut Frame, idle: &[bool]) -> Rc<Vector> {
        Rc::new(match &*self.form {
            Form::Constant(vector) => vector.repeat(idle.len()),
            Form::Failed(reason) => {
                frame.faults.extend((0..idle.len()).filter(|row| !idle[*row]).map(|row| (row, reason.clone())));
                crate::typing::null(&self.ty).repeat(idle.len())
            }
            Form::Slot(slot) => return frame.slots[*slot].clone().expect("a slot is filled before it is read"),
            Form::Let(slot, value, body) => {
                frame.slots[*slot] = Some(value.evaluate(frame, idle));
                let result = body.evaluate(frame, idle);
                frame.slots[*slot] = None;
                return result;
            }
            Form::Call(function) => function.evaluate(frame, idle),
            Form::Logic { decisive, operands } => logic(*decisive, operands, frame, idle),
            Form::Choice(arms) => choice(&self.ty, arms, frame, idle),
        })
    }
}

fn logic(decisive: bool, operands: &[Term], frame: &mut Frame, idle: &[bool]) -> Vector {
    let mut decided = idle.to_vec();
    let mut unknown = vec![false; idle.len()];
    for operand in operands {
        let vector = operand.evaluate(frame, &decided);
        let rows = decided.iter_mut().zip(&mut unknown).zip(vector.bools().iter().zip(&vector.nulls));
        for ((decided, unknown), (value, null)) in rows {
            *decided |= !null & (*value == decisive);
            *unknown |= null;
        }
    }
    Vector {
        nulls: unknown.iter().zip(&decided).map(|(unknown, decided)| unknown & !decided).collect(),
        data: Data::Bool(decided.iter().map(|decided| *decided == decisive).collect()),
    }
}

fn choice(ty: &Type, arms: &[(Option<Term>, Term)], frame: &mut Frame, idle: &[bool]) -> Vector {
    let mut settled = idle.to_vec();
    let mut picks = vec![0; idle.len()];
    let mut sources = vec![Rc::new(crate::typing::null(ty).repeat(idle.len()))];
    for (condition, value) in arms {
        let mut passed = match condition {
            Some(condition) => condition.evaluate(frame, &settled).idle_unless(true, &settled),
            None => settled.clone(),
        };
        if !any(&passed.iter().map(|passed| !passed).collect::<Vec<_>>()) {
            continue;
        }
        let values = value.evaluate(frame, &passed);
        if condition.is_none() {
            passed.iter_mut().zip(&values.nulls).for_each(|(passed, null)| *passed |= null);
        }
        for ((pick, settled), passed) in picks.iter_mut().zip(&mut settled).zip(passed) {
            *pick |= u32::from(!passed) * sources.len() as u32;
            *settled |= !passed;
        }
        sources.push(values);
    }
    Vector::choose(ty, &sources, &picks)
}
