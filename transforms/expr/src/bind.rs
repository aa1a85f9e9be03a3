//! Turns parsed SQL into typed terms: resolves names, and spells SQL's special forms as calls.

use cofferdam_sdk::types::{excerpt, no_such};
use cofferdam_sdk::{Input, Plan, Type, Unit, Value};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, InTarget, Subscript, TrimWhereField, UnaryOperator,
};

use crate::calendar::interval;
use crate::functions::{self, call, compare};
use crate::syntax::{self, MAX_NESTING, cast_to_named, too_deep};
use crate::term::{Form, Planned, Term};
use crate::typing;

/// How deep evaluation may recurse. Each link of a chain such as `a + b + c` adds a level.
const MAX_DEPTH: usize = 400;

pub struct Binder<'a> {
    pub plan: &'a mut Plan,
    pub inputs: Vec<(Input, usize)>,
    pub slots: usize,
    columns: Vec<Visible>,
    now: i64,
    nesting: usize,
}

/// An input column or an earlier entry. An input column gets its slot when it is first mentioned.
struct Visible {
    name: String,
    ty: Type,
    slot: Option<usize>,
}

/// The position of the name that `ident` stands for: the same, or unquoted and alike but for case.
pub fn resolve<'a>(what: &str, ident: &Ident, names: impl Iterator<Item = &'a str> + Clone) -> Planned<usize> {
    let wanted = &ident.value;
    if let Some(at) = names.clone().position(|name| name == wanted) {
        return Ok(at);
    }
    if ident.quote_style.is_some() {
        return Err(format!("text takes single quotes, as in '{wanted}', and {}", no_such(what, wanted, names)));
    }
    let mut alike = names.clone().enumerate().filter(|(_, name)| name.to_lowercase() == wanted.to_lowercase());
    match (alike.next(), alike.next()) {
        (Some((at, _)), None) => Ok(at),
        (Some((_, one)), Some((_, other))) => {
            Err(format!("`{wanted}` could be `{one}` or `{other}`; write it exactly"))
        }
        _ => Err(no_such(what, wanted, names)),
    }
}

fn unsupported(what: impl std::fmt::Display) -> String {
    format!("{} is not supported", excerpt(&what.to_string()))
}

fn negated_if(negated: bool, term: Term) -> Planned {
    if negated { call("not", vec![term]) } else { Ok(term) }
}

fn literal(value: &ast::Value) -> Planned {
    use ast::Value as Sql;
    match value {
        Sql::Number(digits, false) => Term::number(digits),
        Sql::SingleQuotedString(text) | Sql::EscapedStringLiteral(text) | Sql::UnicodeStringLiteral(text) => {
            Term::quoted(Some(text))
        }
        Sql::DollarQuotedString(text) => Term::quoted(Some(&text.value)),
        Sql::Boolean(value) => Term::literal(Type::Bool, *value),
        Sql::Null => Term::quoted(None),
        other => Err(unsupported(other)),
    }
}

impl<'a> Binder<'a> {
    pub fn new(plan: &'a mut Plan, now: i64) -> Self {
        let columns = plan.input().iter().map(|it| Visible { name: it.name.clone(), ty: it.ty.clone(), slot: None });
        Self { columns: columns.collect(), plan, inputs: Vec::new(), slots: 0, now, nesting: 0 }
    }

    pub fn expression(&mut self, source: &str) -> Planned {
        self.bind(&syntax::parse(source)?)?.sound()
    }

    /// Makes an entry visible to later ones, and returns the slot for its values.
    pub fn define(&mut self, name: &str, ty: &Type) -> usize {
        let slot = self.new_slot();
        self.columns.retain(|column| column.name != name);
        self.columns.push(Visible { name: name.to_owned(), ty: ty.clone(), slot: Some(slot) });
        slot
    }

    fn new_slot(&mut self) -> usize {
        self.slots += 1;
        self.slots - 1
    }

    fn column(&mut self, ident: &Ident) -> Planned {
        let at = resolve("column", ident, self.columns.iter().map(|column| column.name.as_str()))?;
        let slot = match self.columns[at].slot {
            Some(slot) => slot,
            None => {
                let input = self.plan.read(&self.columns[at].name).map_err(|error| error.message().to_owned())?;
                let slot = self.new_slot();
                self.inputs.push((input, slot));
                *self.columns[at].slot.insert(slot)
            }
        };
        Ok(Term::new(self.columns[at].ty.clone(), Form::Slot(slot)))
    }

    /// Lets `body` use the value of `expr` many times while it is computed once.
    fn sharing(&mut self, expr: &Expr, body: &dyn Fn(&mut Self, Term) -> Planned) -> Planned {
        let value = self.bind(expr)?;
        if value.depth == 0 {
            return body(self, value);
        }
        let slot = self.new_slot();
        let body = body(self, Term::new(value.ty.clone(), Form::Slot(slot)))?;
        Ok(Term::new(body.ty.clone(), Form::Let(slot, value, body)))
    }

    fn bind(&mut self, expr: &Expr) -> Planned {
        self.nesting += 1;
        let term = if self.nesting > 2 * MAX_NESTING { Err(too_deep()) } else { self.translate(expr) }?;
        self.nesting -= 1;
        if term.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(term) }
    }

    fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Planned<Vec<Term>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    /// Calls a function with the arguments that are present.
    fn apply(&mut self, negated: bool, name: &str, args: &[&Expr], optional: Option<&Expr>) -> Planned {
        negated_if(negated, call(name, self.bind_all(args.iter().copied().chain(optional))?)?)
    }

    fn translate(&mut self, expr: &Expr) -> Planned {
        match expr {
            Expr::Identifier(ident) => self.column(ident),
            Expr::Nested(inner) => self.bind(inner),
            Expr::Value(value) => literal(&value.value),
            Expr::BinaryOp { .. } => self.chain(expr, false),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.chain(expr, true),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => self.apply(false, "+", &[expr], None),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => negated_if(true, self.bind(expr)?.condition("NOT")?),
            Expr::Function(function) => self.function(function),
            Expr::Cast { kind, expr, data_type, format: None } => {
                cast_to_named(self.bind(expr)?, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            Expr::Case { operand: None, conditions, else_result, .. } => {
                self.case(None, conditions, else_result.as_deref())
            }
            Expr::Case { operand: Some(operand), conditions, else_result, .. } => {
                self.sharing(operand, &|binder, operand| binder.case(Some(operand), conditions, else_result.as_deref()))
            }
            _ => self.predicate(expr),
        }
    }

    fn predicate(&mut self, expr: &Expr) -> Planned {
        let (negated, name, args, escape): (bool, _, &[&Expr], _) = match expr {
            Expr::IsNull(it) | Expr::IsUnknown(it) => (false, "is null", &[it], &None),
            Expr::IsNotNull(it) | Expr::IsNotUnknown(it) => (true, "is null", &[it], &None),
            Expr::IsTrue(it) => (false, "is true", &[it], &None),
            Expr::IsNotTrue(it) => (true, "is true", &[it], &None),
            Expr::IsFalse(it) => (false, "is false", &[it], &None),
            Expr::IsNotFalse(it) => (true, "is false", &[it], &None),
            Expr::IsDistinctFrom(left, right) => (false, "is distinct from", &[left, right], &None),
            Expr::IsNotDistinctFrom(left, right) => (true, "is distinct from", &[left, right], &None),
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                (*negated, "like", &[expr, pattern], escape_char)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                (*negated, "ilike", &[expr, pattern], escape_char)
            }
            Expr::Between { expr, negated, low, high } => {
                return self.sharing(expr, &|binder, value| {
                    let above = call(">=", vec![value.clone(), binder.bind(low)?])?;
                    negated_if(*negated, Term::logic(false, [above, call("<=", vec![value, binder.bind(high)?])?]))
                });
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                return self.sharing(expr, &|binder, value| {
                    negated_if(*negated, compare::among(value, binder.bind_all(list)?)?)
                });
            }
            _ => return self.special_form(expr),
        };
        self.apply(negated, name, args, escape.as_deref())
    }

    /// Functions and literals that SQL gives a syntax of their own.
    fn special_form(&mut self, expr: &Expr) -> Planned {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Expr::TypedString(typed) => cast_to_named(literal(&typed.value.value)?, &typed.data_type, false),
            Expr::Interval(ast::Interval {
                value, leading_field, last_field: None, leading_precision: None, ..
            }) => {
                let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
                let value = self.bind(value)?;
                let text =
                    value.known_text().ok_or("write an interval as `interval '3 days'` or `n * interval '1 day'`")?;
                interval::literal(format!("{text} {unit}").trim_end())
            }
            Expr::AtTimeZone { timestamp, time_zone } => self.apply(false, "timezone", &[time_zone, timestamp], None),
            Expr::Extract { field, expr, .. } => {
                call("extract", vec![Term::quoted(Some(field.to_string().trim_matches('\'')))?, self.bind(expr)?])
            }
            Expr::Ceil { expr, field } if *field == PLAIN => self.apply(false, "ceil", &[expr], None),
            Expr::Floor { expr, field } if *field == PLAIN => self.apply(false, "floor", &[expr], None),
            Expr::Position { expr, r#in } => self.apply(false, "strpos", &[r#in, expr], None),
            Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let start = substring_from.as_ref().map_or_else(|| Term::number("1"), |start| self.bind(start))?;
                let args = [vec![self.bind(expr)?, start], self.bind_all(substring_for.as_deref())?].concat();
                call(if *shorthand { "substr" } else { "substring" }, args)
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.apply(false, "overlay", &[expr, overlay_what, overlay_from], overlay_for.as_deref())
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                call(name, self.bind_all([&**expr].into_iter().chain(characters))?)
            }
            Expr::CompoundIdentifier(names) if names.len() <= MAX_NESTING => {
                names[1..].iter().try_fold(self.column(&names[0])?, functions::nested::member)
            }
            Expr::CompoundFieldAccess { root, access_chain } if access_chain.len() <= MAX_NESTING => {
                access_chain.iter().try_fold(self.bind(root)?, |term, access| match access {
                    AccessExpr::Dot(Expr::Identifier(name)) => functions::nested::member(term, name),
                    AccessExpr::Subscript(Subscript::Index { index }) => call("[]", vec![term, self.bind(index)?]),
                    _ => Err(unsupported(access)),
                })
            }
            _ => Err(unsupported(expr)),
        }
    }

    /// Binds `a + b + c`, or its negation, in a loop, so that a long chain needs no deep stack.
    fn chain(&mut self, mut first: &Expr, negative: bool) -> Planned {
        let mut links = Vec::new();
        while let Expr::BinaryOp { left, op, right } = first {
            links.push((op, right));
            first = left;
        }
        // The parser reads `-a ^ b` as `-(a ^ b)`, and PostgreSQL as `(-a) ^ b`.
        let mut term = match first {
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }) if negative => {
                Term::number(&format!("-{digits}"))?
            }
            _ if negative => call("-", vec![self.bind(first)?])?,
            _ => self.bind(first)?,
        };
        for (op, right) in links.into_iter().rev() {
            let (name, right) = (op.to_string(), self.bind(right)?);
            term = match (op, name.as_str()) {
                (BinaryOperator::And | BinaryOperator::Or, _) => {
                    Term::logic(*op == BinaryOperator::Or, [term.condition(&name)?, right.condition(&name)?])
                }
                (_, "!~" | "!~*") => negated_if(true, call(&name[1..], vec![term, right])?)?,
                _ if functions::exists(&name) => call(&name, vec![term, right])?,
                _ => return Err(format!("the operator `{name}` is not supported")),
            };
            if term.depth > MAX_DEPTH {
                return Err(too_deep());
            }
        }
        Ok(term)
    }

    fn case(&mut self, operand: Option<Term>, arms: &[CaseWhen], otherwise: Option<&Expr>) -> Planned {
        let mut conditions = Vec::new();
        for arm in arms {
            let when = self.bind(&arm.condition)?;
            conditions.push(Some(match &operand {
                Some(operand) => call("=", vec![operand.clone(), when])?,
                None => when.condition("WHEN")?,
            }));
        }
        let results = typing::unify("mix", self.bind_all(arms.iter().map(|arm| &arm.result).chain(otherwise))?)?;
        let ty = results.first().ok_or("CASE needs a WHEN")?.ty.clone();
        Ok(Term::new(ty, Form::Choice(conditions.into_iter().chain([None]).zip(results).collect())))
    }

    fn function(&mut self, function: &ast::Function) -> Planned {
        let name = function.name.to_string().to_lowercase();
        let plain = function.over.is_none() && function.filter.is_none() && function.within_group.is_empty();
        let args = match &function.args {
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list) if plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() => {
                &list.args
            }
            _ => return Err(unsupported(function)),
        };
        let args = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(unsupported(function)),
        });
        match (name.as_str(), args.collect::<Planned<Vec<_>>>()?.as_slice()) {
            ("now" | "current_timestamp", []) => self.now(),
            ("localtimestamp", []) => self.now()?.to(&Type::Timestamp(Unit::Micros)),
            ("current_date", []) => self.now()?.to(&Type::Date),
            // The parser takes words such as `user` for functions without brackets.
            _ if matches!(function.args, FunctionArguments::None) => {
                self.column(&Ident::new(function.name.to_string()))
            }
            ("nullif", [value, unwanted]) => self.sharing(value, &|binder, value| {
                let unwanted = binder.bind(unwanted)?;
                let value = if value.untyped && !unwanted.untyped { value.to(&unwanted.ty)? } else { value };
                let differs = call("is distinct from", vec![value.clone(), unwanted])?;
                Ok(Term::new(value.ty.clone(), Form::Choice(vec![(Some(differs), value)])))
            }),
            ("nullif", _) => Err("`nullif` takes two arguments".into()),
            (_, args) => self.apply(false, &name, args, None),
        }
    }

    fn now(&mut self) -> Planned {
        self.plan.nondeterministic();
        Term::literal(Type::TimestampTz(Unit::Micros), Value::TimestampTz(self.now, Unit::Micros))
    }
}
